//! Presenting a ticket to a broker, and checking that the broker can read it.

use krb5_gss::gss::wrap_gss_initial_token;

use super::key::Key;
use super::messages::{Ticket, present, random_number, read_key, usage};
use crate::security::der::Der;
use crate::security::sasl::Conversation;

const GSS_CHECKSUM: i32 = 0x8003;
/// The GSS flags that request mutual authentication, sequence numbers and integrity.
const CONTEXT_FLAGS: u32 = 2 | 8 | 32;
const AP_REP_TOKEN: &[u8] = &[2, 0];

const FROM_ACCEPTOR: u8 = 1;
const UNDER_ACCEPTOR_SUBKEY: u8 = 4;
const NO_SECURITY_LAYER: u8 = 1;

pub struct Gss {
    ticket: Ticket,
    sequence: u32,
    step: Step,
}

enum Step {
    Start,
    /// Waits for the broker's AP-REP, which must repeat this time (seconds and microseconds).
    AwaitingReply(String, i32),
    AwaitingOffer {
        subkey: Option<Key>,
    },
    Done,
}

impl Gss {
    pub fn new(ticket: Ticket) -> Self {
        Self { ticket, sequence: 0, step: Step::Start }
    }

    /// Verifies the broker's AP-REP. Gives `None` if it is invalid, and otherwise the broker's
    /// subkey if the reply has one.
    pub fn check_reply(&self, token: &[u8], time: &str, micros: i32) -> Option<Option<Key>> {
        let framing = Der::parse(token)?;
        let reply = framing.content[framing.inner()?.whole.len()..].strip_prefix(AP_REP_TOKEN)?;
        let cipher = Der::parse(reply)?.inner()?.field(2)?.field(2)?.content;
        let plain = self.ticket.key.decrypt(usage::AP_REP, cipher)?;
        let fields = Der::parse(&plain)?.inner()?;
        let is_ours = fields.field(0)?.content == time.as_bytes()
            && fields.field(1)?.integer()? == i64::from(micros);
        is_ours.then(|| fields.field(2).and_then(read_key))
    }

    /// Checks the broker's signed offer of SASL security layers, and declines them all, since
    /// protecting the traffic is left to TLS.
    pub fn answer_offer(&self, token: &[u8], subkey: Option<&Key>) -> Option<Vec<u8>> {
        let (&[5, 4, flags, 0xff, _, _, high, low, ref sequence @ ..], body) =
            token.split_first_chunk::<16>()?
        else {
            return None;
        };
        let key = if flags & UNDER_ACCEPTOR_SUBKEY == 0 { &self.ticket.key } else { subkey? };
        let mut body = body.to_vec();
        let rotation = usize::from(u16::from_be_bytes([high, low])).checked_rem(body.len())?;
        body.rotate_left(rotation);
        let (offer, checksum) = body.split_first_chunk::<4>()?;
        let signed = [&offer[..], &header(flags, 0, sequence)].concat();
        if flags & FROM_ACCEPTOR == 0
            || key.checksum(usage::ACCEPTOR_SEAL, &signed) != checksum
            || offer[0] & NO_SECURITY_LAYER == 0
        {
            return None;
        }

        let (choice, flags) = ([NO_SECURITY_LAYER, 0, 0, 0], flags & UNDER_ACCEPTOR_SUBKEY);
        let sequence = u64::from(self.sequence).to_be_bytes();
        let checksum = key
            .checksum(usage::INITIATOR_SEAL, &[&choice[..], &header(flags, 0, &sequence)].concat());
        Some([header(flags, checksum.len() as u8, &sequence), choice.into(), checksum].concat())
    }
}

/// The header of a wrap token (RFC 4121, 4.2.6.2).
fn header(flags: u8, checksum_len: u8, sequence: &[u8; 8]) -> Vec<u8> {
    [&[5, 4, flags, 0xff, 0, checksum_len, 0, 0][..], sequence].concat()
}

impl Conversation for Gss {
    fn next(&mut self, heard: Option<&[u8]>) -> Result<Option<Vec<u8>>, String> {
        let heard = heard.unwrap_or_default();
        let impostor = || {
            "it has not proved that it holds the service's key, so it may be an impostor".to_owned()
        };
        match std::mem::replace(&mut self.step, Step::Done) {
            Step::Start => {
                self.sequence = random_number()?;
                let no_channel_binding = [&16u32.to_le_bytes()[..], &[0; 16]].concat();
                let checksum = (
                    GSS_CHECKSUM,
                    [no_channel_binding, CONTEXT_FLAGS.to_le_bytes().into()].concat(),
                );
                let (request, (time, micros)) =
                    present(&self.ticket, usage::AUTHENTICATOR, checksum, Some(self.sequence))?;
                self.step = Step::AwaitingReply(time, micros);
                Ok(Some(wrap_gss_initial_token(&request)))
            }
            Step::AwaitingReply(time, micros) => {
                self.step = Step::AwaitingOffer {
                    subkey: self.check_reply(heard, &time, micros).ok_or_else(impostor)?,
                };
                Ok(Some(Vec::new()))
            }
            Step::AwaitingOffer { subkey } => {
                self.answer_offer(heard, subkey.as_ref()).ok_or_else(impostor).map(Some)
            }
            Step::Done => Ok(None),
        }
    }
}
