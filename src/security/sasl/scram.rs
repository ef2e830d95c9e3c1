//! SCRAM (RFC 5802), without channel binding, which Kafka refuses.
//!
//! The password is used as it is. Kafka applies no SASLprep either.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::digest::KeyInit;
use hmac::{Hmac, Mac};
use pbkdf2::pbkdf2_hmac_array;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::Conversation;

/// The iteration counts that are accepted. Fewer would make our proof cheap to crack, and more
/// would let a server stall us. Kafka itself allows 4,096 to 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=100_000;
/// The header that says that the client uses no channel binding and no authorization identity.
const GS2_HEADER: &str = "n,,";

pub struct Scram {
    hash: Hash,
    username: String,
    password: String,
    nonce: String,
    step: Step,
}

#[derive(Clone, Copy)]
pub enum Hash {
    Sha256,
    Sha512,
}

enum Step {
    Start,
    AwaitingChallenge,
    AwaitingSignature { expected: Vec<u8> },
}

impl Scram {
    pub fn new(hash: Hash, username: &str, password: &str) -> Result<Self, getrandom::Error> {
        let mut nonce = [0; 24];
        getrandom::fill(&mut nonce)?;
        Ok(Self {
            hash,
            username: username.replace('=', "=3D").replace(',', "=2C"),
            password: password.into(),
            nonce: STANDARD.encode(nonce),
            step: Step::Start,
        })
    }

    /// Our first message, without its GS2 header.
    fn introduction(&self) -> String {
        format!("n={},r={}", self.username, self.nonce)
    }

    /// Gives the client-final message, and the signature that the server must send in return.
    fn answer(&self, challenge: &str) -> Result<(String, Vec<u8>), String> {
        let nonce = attribute(challenge, "r=")
            .filter(|it| it.len() > self.nonce.len() && it.starts_with(&self.nonce))
            .ok_or("its SCRAM nonce does not extend ours, so it may be an impostor")?;
        if attribute(challenge, "m=").is_some() {
            return Err("it demands a SCRAM extension".into());
        }
        let (fewest, most) = ITERATIONS.into_inner();
        let iterations = attribute(challenge, "i=")
            .and_then(|count| count.parse().ok())
            .filter(|count| ITERATIONS.contains(count))
            .ok_or_else(|| format!("its SCRAM iteration count is not from {fewest} to {most}"))?;
        let salt = attribute(challenge, "s=")
            .and_then(|salt| STANDARD.decode(salt).ok())
            .ok_or("its SCRAM challenge has no salt")?;

        let hash = self.hash;
        let answer = format!("c={},r={nonce}", STANDARD.encode(GS2_HEADER));
        let transcript = format!("{},{challenge},{answer}", self.introduction());
        let salted = hash.salt(self.password.as_bytes(), &salt, iterations);
        let client_key = hash.hmac(&salted, "Client Key");
        let signature = hash.hmac(&hash.digest(&client_key), &transcript);
        let proof = Vec::from_iter(client_key.iter().zip(signature).map(|(key, sign)| key ^ sign));
        let expected = hash.hmac(&hash.hmac(&salted, "Server Key"), &transcript);
        Ok((format!("{answer},p={}", STANDARD.encode(proof)), expected))
    }
}

impl Conversation for Scram {
    fn next(&mut self, heard: Option<&[u8]>) -> Result<Option<Vec<u8>>, String> {
        let heard = str::from_utf8(heard.unwrap_or_default())
            .map_err(|_| "its SCRAM message is not UTF-8")?;
        match &self.step {
            Step::Start => {
                self.step = Step::AwaitingChallenge;
                Ok(Some(format!("{GS2_HEADER}{}", self.introduction()).into()))
            }
            Step::AwaitingChallenge => {
                let (answer, expected) = self.answer(heard)?;
                self.step = Step::AwaitingSignature { expected };
                Ok(Some(answer.into()))
            }
            Step::AwaitingSignature { expected } => {
                let given = attribute(heard, "v=").and_then(|it| STANDARD.decode(it).ok());
                if given.is_some_and(|given| given.ct_eq(expected).into()) {
                    return Ok(None);
                }
                Err("its SCRAM signature is wrong, so it may be an impostor".into())
            }
        }
    }
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|field| field.strip_prefix(prefix))
}

impl Hash {
    fn digest(self, data: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(data).to_vec(),
            Self::Sha512 => Sha512::digest(data).to_vec(),
        }
    }

    fn hmac(self, key: &[u8], text: &str) -> Vec<u8> {
        fn sign<M: Mac + KeyInit>(key: &[u8], text: &str) -> Vec<u8> {
            let mac = <M as Mac>::new_from_slice(key).expect("HMAC takes a key of any length");
            mac.chain_update(text).finalize().into_bytes().to_vec()
        }
        match self {
            Self::Sha256 => sign::<Hmac<Sha256>>(key, text),
            Self::Sha512 => sign::<Hmac<Sha512>>(key, text),
        }
    }

    fn salt(self, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
        match self {
            Self::Sha256 => pbkdf2_hmac_array::<Sha256, 32>(password, salt, iterations).into(),
            Self::Sha512 => pbkdf2_hmac_array::<Sha512, 64>(password, salt, iterations).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exchange is the example of RFC 7677.
    #[test]
    fn only_the_whole_and_right_signature_passes() {
        let finish = |signature: &str| {
            let scram = Scram::new(Hash::Sha256, "user", "pencil").unwrap();
            let mut scram = Scram { nonce: "rOprNGfwEbeRWgbNEkqO".into(), ..scram };
            let nonce = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
            scram.next(None).unwrap();
            let challenge = format!("{nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
            let answer = format!("c=biws,{nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
            assert_eq!(scram.next(Some(challenge.as_bytes())), Ok(Some(answer.into())));
            scram.next(Some(signature.as_bytes()))
        };
        assert_eq!(finish("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), Ok(None));
        for wrong in ["v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G8=", "v=6rri", "v=", ""] {
            assert!(finish(wrong).is_err(), "{wrong}");
        }
    }
}
