//! SCRAM (RFC 5802) on the `sasl` crate, with the checks that it leaves out.
//!
//! The password is used as it is. Kafka applies no SASLprep either.

use std::ops::RangeInclusive;

use ::sasl::client::{Mechanism, mechanisms};
pub use ::sasl::common::scram::Sha256;
use ::sasl::common::scram::{DeriveError, ScramProvider};
use ::sasl::common::{ChannelBinding, Password, parse_frame};
use hmac::digest::InvalidLength;
use hmac::{Hmac, Mac};
use sha2::Digest;

use super::Conversation;

/// Fewer would make our proof cheap to crack, and more would let a server stall us. Kafka itself
/// allows 4,096 to 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=100_000;

pub struct Scram<Hash: ScramProvider> {
    inner: mechanisms::Scram<Hash>,
    step: Step,
}

enum Step {
    Start,
    AwaitingChallenge { nonce: String },
    AwaitingSignature,
}

impl<Hash: ScramProvider> Scram<Hash> {
    pub fn new(username: &str, password: &str) -> Result<Self, ::sasl::Error> {
        let username = username.replace('=', "=3D").replace(',', "=2C");
        // The crate's default says that we could bind to the channel, which Kafka refuses.
        Ok(Self {
            inner: mechanisms::Scram::new(username, password, ChannelBinding::None)?,
            step: Step::Start,
        })
    }
}

impl<Hash: ScramProvider + Send> Conversation for Scram<Hash> {
    fn next(&mut self, heard: Option<&[u8]>) -> Result<Option<Vec<u8>>, String> {
        let heard = heard.unwrap_or_default();
        match &self.step {
            Step::Start => {
                let first = self.inner.initial();
                self.step =
                    Step::AwaitingChallenge { nonce: attribute(&first, "r").unwrap_or_default() };
                Ok(Some(first))
            }
            Step::AwaitingChallenge { nonce } => {
                check_challenge(heard, nonce)?;
                self.step = Step::AwaitingSignature;
                self.inner
                    .response(heard)
                    .map(Some)
                    .map_err(|error| format!("its SCRAM challenge is bad: {error}"))
            }
            // The crate's comparison is not constant in time. That tells nothing here, as each
            // signature is for one nonce and gets one guess.
            Step::AwaitingSignature => match self.inner.success(heard) {
                Ok(()) => Ok(None),
                Err(_) => Err("its SCRAM signature is wrong, so it may be an impostor".into()),
            },
        }
    }
}

fn check_challenge(challenge: &[u8], our_nonce: &str) -> Result<(), String> {
    if !attribute(challenge, "r")
        .is_some_and(|it| it.len() > our_nonce.len() && it.starts_with(our_nonce))
    {
        return Err("its SCRAM nonce does not extend ours, so it may be an impostor".into());
    }
    if attribute(challenge, "m").is_some() {
        return Err("it demands a SCRAM extension".into());
    }
    match attribute(challenge, "i").and_then(|count| count.parse().ok()) {
        Some(count) if ITERATIONS.contains(&count) => Ok(()),
        _ => Err(format!(
            "its SCRAM iteration count is not from {} to {}",
            ITERATIONS.start(),
            ITERATIONS.end()
        )),
    }
}

fn attribute(message: &[u8], name: &str) -> Option<String> {
    parse_frame(message).ok()?.remove(name)
}

/// The crate stops at SHA-256.
pub struct Sha512;

impl ScramProvider for Sha512 {
    type Secret = ::sasl::secret::Plain;

    fn name() -> &'static str {
        "SHA-512"
    }

    fn hash(data: &[u8]) -> Vec<u8> {
        sha2::Sha512::digest(data).to_vec()
    }

    fn hmac(data: &[u8], key: &[u8]) -> Result<Vec<u8>, InvalidLength> {
        Ok(Hmac::<sha2::Sha512>::new_from_slice(key)?
            .chain_update(data)
            .finalize()
            .into_bytes()
            .to_vec())
    }

    fn derive(password: &Password, salt: &[u8], iterations: u32) -> Result<Vec<u8>, DeriveError> {
        let Password::Plain(password) = password else { return Err(DeriveError::InvalidLength) };
        Ok(pbkdf2::pbkdf2_hmac_array::<sha2::Sha512, 64>(password.as_bytes(), salt, iterations)
            .to_vec())
    }
}
