//! Requests to a KDC and its replies. No I/O.

use std::time::Duration;

use chrono::NaiveDateTime;
use krb5_gss::kerberos::asn1::{
    Authenticator, KdcReqBody, PaData, ctx_int, encode_authenticator, encode_enc_data,
    encode_kdc_req, encode_kdc_req_body, encode_pa_data, tlv, tlv_app, tlv_ctx, tlv_seq,
};
use krb5_gss::kerberos::util::{utc_add_days, utc_now_with_micros};

use super::key::{Key, Principal};
use crate::security::der::Der;

const VERSION: i32 = 5;
const AS_REQ: u8 = 10;
const TGS_REQ: u8 = 12;
const AP_REQ: u8 = 14;
const KRB_ERROR_TAG: u8 = 0x7e;

const PA_TGS_REQ: i32 = 1;
const PA_ENC_TIMESTAMP: i32 = 2;
const PA_ETYPE_INFO2: i64 = 19;

/// The key usage numbers, which keep one kind of message from passing for another (RFC 4120,
/// 7.5.1).
pub mod usage {
    pub const TIMESTAMP: u32 = 1;
    pub const AS_REP: u32 = 3;
    pub const TGS_CHECKSUM: u32 = 6;
    pub const TGS_AUTHENTICATOR: u32 = 7;
    pub const TGS_REP: u32 = 8;
    pub const AUTHENTICATOR: u32 = 11;
    pub const AP_REP: u32 = 12;
    pub const ACCEPTOR_SEAL: u32 = 22;
    pub const INITIATOR_SEAL: u32 = 24;
}

#[derive(Clone)]
pub struct Ticket {
    pub bytes: Vec<u8>,
    pub key: Key,
    /// The client's principal, as the KDC spells it.
    pub client: Principal,
    pub lifetime: Duration,
}

/// A request's body, and the nonce that its reply must repeat.
pub struct Request {
    body: Vec<u8>,
    pub nonce: i32,
}

impl Request {
    pub fn new(
        client: Option<&Principal>,
        server: &Principal,
        etypes: Vec<i32>,
    ) -> Result<Self, String> {
        let nonce = random_number()? as i32;
        let body = encode_kdc_req_body(&KdcReqBody {
            kdc_options: [0; 4],
            cname: client.map(Principal::name),
            realm: server.realm.clone(),
            sname: Some(server.name()),
            from: None,
            till: utc_add_days(1),
            rtime: None,
            nonce,
            etype: etypes,
            addresses: None,
        });
        Ok(Self { body, nonce })
    }

    /// Encodes an AS-REQ for a ticket-granting ticket. If there is a `key`, the request
    /// pre-authenticates with a timestamp that is encrypted with it.
    pub fn initial(&self, key: Option<&Key>) -> Result<Vec<u8>, String> {
        let (time, micros) = utc_now_with_micros();
        let timestamp =
            tlv_seq(&[tlv_ctx(0, &tlv(0x18, time.as_bytes())), ctx_int(1, micros)].concat());
        let proof = key.map(|key| key.encrypt(usage::TIMESTAMP, &timestamp)).transpose()?;
        Ok(self.encode(AS_REQ, proof.map(|proof| (PA_ENC_TIMESTAMP, encode_enc_data(&proof)))))
    }

    /// Encodes a TGS-REQ, which uses a ticket-granting `ticket` to ask for another ticket.
    pub fn granted_by(&self, ticket: &Ticket) -> Result<Vec<u8>, String> {
        let checksum =
            (ticket.key.checksum_type(), ticket.key.checksum(usage::TGS_CHECKSUM, &self.body));
        let (proof, _) = present(ticket, usage::TGS_AUTHENTICATOR, checksum, None)?;
        Ok(self.encode(TGS_REQ, Some((PA_TGS_REQ, proof))))
    }

    fn encode(&self, kind: u8, proof: Option<(i32, Vec<u8>)>) -> Vec<u8> {
        let proof = proof.map(|(padata_type, padata_value)| {
            tlv_seq(&encode_pa_data(&PaData { padata_type, padata_value }))
        });
        encode_kdc_req(VERSION, kind.into(), 0x60 | kind, proof.as_deref(), &self.body)
    }
}

/// Makes an AP-REQ, and gives it with the time in its authenticator. With a sequence number, the
/// AP-REQ asks for mutual authentication.
pub fn present(
    ticket: &Ticket,
    usage: u32,
    (checksum_type, checksum): (i32, Vec<u8>),
    seq_number: Option<u32>,
) -> Result<(Vec<u8>, (String, i32)), String> {
    let (ctime, cusec) = utc_now_with_micros();
    let authenticator = encode_authenticator(&Authenticator {
        authenticator_vno: VERSION,
        crealm: ticket.client.realm.clone(),
        cname: ticket.client.name(),
        cksum: Some(tlv_seq(
            &[ctx_int(0, checksum_type), tlv_ctx(1, &tlv(0x04, &checksum))].concat(),
        )),
        cusec,
        ctime: ctime.clone(),
        subkey: None,
        seq_number,
    });
    let mutual_required = if seq_number.is_some() { 0x20 } else { 0 };
    let fields = [
        ctx_int(0, VERSION),
        ctx_int(1, AP_REQ.into()),
        tlv_ctx(2, &tlv(0x03, &[0, mutual_required, 0, 0, 0])),
        tlv_ctx(3, &ticket.bytes),
        tlv_ctx(4, &encode_enc_data(&ticket.key.encrypt(usage, &authenticator)?)),
    ];
    Ok((tlv_app(AP_REQ, &tlv_seq(&fields.concat())), (ctime, cusec)))
}

/// Gives a random number below 2^30, as some implementations read larger ones as negative.
pub fn random_number() -> Result<u32, String> {
    getrandom::u32().map(|number| number >> 2).map_err(|error| error.to_string())
}

/// A KDC's reply, not yet decrypted.
pub struct Reply<'a> {
    fields: Der<'a>,
    /// The error code, if the reply is a KRB-ERROR.
    pub error_code: Option<i64>,
}

/// How a key is made from the password.
pub struct KeyHint {
    pub etype: i32,
    pub salt: Option<Vec<u8>>,
    pub iterations: Option<u32>,
}

impl<'a> Reply<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let message = Der::parse(bytes)?;
        let fields = message.inner()?;
        let error_code =
            if message.tag == KRB_ERROR_TAG { Some(fields.field(6)?.integer()?) } else { None };
        Some(Self { fields, error_code })
    }

    pub fn hints(&self) -> Vec<KeyHint> {
        let list = match self.error_code {
            Some(_) => self.fields.field(12).and_then(Der::inner),
            None => self.fields.field(2),
        };
        let is_info = |item: &Der<'_>| item.field(1).and_then(Der::integer) == Some(PA_ETYPE_INFO2);
        let info = list.and_then(|list| list.children().find(is_info)?.field(2)?.inner());
        let hint = |entry: Der<'_>| {
            Some(KeyHint {
                etype: entry.field(0)?.integer()?.try_into().ok()?,
                salt: entry.field(1).map(|salt| salt.content.into()),
                iterations: entry
                    .field(2)
                    .and_then(|it| it.content.try_into().ok())
                    .map(u32::from_be_bytes),
            })
        };
        info.into_iter().flat_map(Der::children).filter_map(hint).collect()
    }

    /// The type of the key that the reply is encrypted with.
    pub fn etype(&self) -> Option<i32> {
        self.fields.field(6)?.field(0)?.integer()?.try_into().ok()
    }

    /// Decrypts the reply and gives its ticket. Gives `None` unless the reply is encrypted with
    /// `key` and repeats the request's `nonce`.
    pub fn open(&self, key: &Key, usage: u32, nonce: i32) -> Option<Ticket> {
        let plain = key.decrypt(usage, self.fields.field(6)?.field(2)?.content)?;
        let secret = Der::parse(&plain)?
            .inner()
            .filter(|it| it.field(2).and_then(Der::integer) == Some(nonce.into()))?;
        let text = |value: Der<'_>| String::from_utf8(value.content.into()).ok();
        let time = |number| {
            NaiveDateTime::parse_from_str(&text(secret.field(number)?)?, "%Y%m%d%H%M%SZ").ok()
        };
        let parts: Option<Vec<_>> = self.fields.field(4)?.field(1)?.children().map(text).collect();
        Some(Ticket {
            bytes: self.fields.field(5)?.whole.into(),
            key: read_key(secret.field(0)?)?,
            client: Principal {
                parts: parts.filter(|it| !it.is_empty())?,
                realm: text(self.fields.field(3)?)?,
            },
            // Both times come from the KDC's clock, so an error in our own clock does not matter.
            lifetime: (time(7)? - time(6).or_else(|| time(5))?).to_std().ok()?,
        })
    }
}

pub fn read_key(key: Der<'_>) -> Option<Key> {
    Key::new(key.field(0)?.integer()?, key.field(1)?.content)
}
