//! Keys, and principals.

use std::fmt;

use krb5_gss::Etype;
use krb5_gss::kerberos::asn1::{EncryptedData, PrincipalName};
use krb5_gss::kerberos::crypto;

/// The AES encryption types, by preference. RC4 and DES are broken, and left out.
pub const ETYPES: [i32; 4] = [18, 20, 17, 19];

/// A key whose length is right for its encryption type. The ciphers panic on any other length.
#[derive(Clone)]
pub struct Key {
    etype: Etype,
    bytes: Vec<u8>,
}

impl Key {
    pub fn new(etype: i64, bytes: &[u8]) -> Option<Self> {
        let etype = Etype::from_u32(etype.try_into().ok()?)?;
        (bytes.len() == etype.key_len()).then(|| Self { etype, bytes: bytes.into() })
    }

    pub fn from_password(
        etype: i32,
        password: &str,
        salt: &[u8],
        iterations: Option<u32>,
    ) -> Option<Self> {
        let etype = Etype::from_u32(etype.try_into().ok()?)?;
        let standard = if etype.is_rfc8009() { 32_768 } else { 4096 };
        // The iteration count arrives unauthenticated from the network. A low count would make the
        // password easier to crack, and a high one would stall the client.
        let iterations =
            Some(iterations.unwrap_or(standard)).filter(|it| (standard..=200_000).contains(it))?;
        Some(Self {
            etype,
            bytes: crypto::string_to_key(etype, password.as_bytes(), salt, iterations).ok()?,
        })
    }

    pub fn etype(&self) -> i32 {
        self.etype as i32
    }

    pub fn encrypt(&self, usage: u32, plain: &[u8]) -> Result<EncryptedData, String> {
        let cipher = crypto::encrypt(self.etype, &self.bytes, usage, plain)
            .map_err(|error| error.to_string())?;
        Ok(EncryptedData { etype: self.etype(), kvno: None, cipher })
    }

    pub fn decrypt(&self, usage: u32, cipher: &[u8]) -> Option<Vec<u8>> {
        crypto::decrypt(self.etype, &self.bytes, usage, cipher).ok()
    }

    pub fn checksum(&self, usage: u32, bytes: &[u8]) -> Vec<u8> {
        const FOR_CHECKSUMS: u8 = 0x99;
        let key =
            crypto::dk_for(self.etype, &self.bytes, &crypto::usage_constant(usage, FOR_CHECKSUMS));
        crypto::hmac_for(self.etype, &key, bytes)[..self.checksum_len()].to_vec()
    }

    pub fn checksum_len(&self) -> usize {
        self.etype.mac_len()
    }

    pub fn checksum_type(&self) -> i32 {
        if self.etype.is_rfc8009() { self.etype() } else { self.etype() - 2 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub parts: Vec<String>,
    pub realm: String,
}

impl Principal {
    pub fn service(service: &str, instance: &str, realm: &str) -> Self {
        Self { parts: vec![service.into(), instance.into()], realm: realm.into() }
    }

    /// The principal's name as messages carry it. KDCs compare only the parts, and treat the name
    /// type as a hint.
    pub fn name(&self) -> PrincipalName {
        let name_type = if self.parts[0] == "krbtgt" { 2 } else { 1 };
        PrincipalName { name_type, name_string: self.parts.clone() }
    }

    pub fn default_salt(&self) -> Vec<u8> {
        (self.realm.clone() + &self.parts.concat()).into()
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.parts.join("/").escape_debug(), self.realm.escape_debug())
    }
}
