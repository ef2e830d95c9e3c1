//! Telling PEM, DER, PKCS#12 and JKS apart, and reading the certificates and keys in them.
//!
//! Errors continue a sentence that starts with the setting's name.

use encoding_rs::UTF_8;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::encrypted::decrypt_pkcs8;
use super::material::Material;
use super::{pem, stores};
use crate::security::der::Der;

const JCEKS_MAGIC: &[u8] = b"\xce\xce\xce\xce";
const SEQUENCE: u8 = 0x30;
const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const OBJECT_ID: u8 = 0x06;

impl Material {
    /// Reads the certificates, of which there must be at least one. Keys are not decrypted, unless
    /// the format decrypts them together with the certificates.
    pub fn certificates_in(
        bytes: &[u8],
        password: &str,
    ) -> Result<Vec<CertificateDer<'static>>, String> {
        let material = Self::parse(bytes, password, false)?;
        material.check(!material.certificates.is_empty(), "certificate")?;
        Ok(material.certificates)
    }

    /// Reads the keys, of which there must be at least one, and any certificates.
    pub fn with_keys(bytes: &[u8], password: &str) -> Result<Self, String> {
        let material = Self::parse(bytes, password, true)?;
        material.check(!material.keys.is_empty(), "private key")?;
        Ok(material)
    }

    fn check(&self, is_found: bool, wanted: &str) -> Result<(), String> {
        match self.unusable {
            _ if is_found => Ok(()),
            Some(other) => Err(format!("holds no {wanted}, but {other}")),
            None => Err(format!("holds no {wanted}; PEM, DER, PKCS#12 and JKS are read")),
        }
    }

    fn parse(bytes: &[u8], password: &str, wants_keys: bool) -> Result<Self, String> {
        let key_password = wants_keys.then_some(password);
        if bytes.starts_with(stores::JKS_MAGIC) {
            return stores::jks(bytes, key_password);
        }
        if let Some(der) = Der::parse(bytes).filter(|it| it.tag == SEQUENCE && it.whole == bytes) {
            return Self::parse_der(der, password);
        }
        // Comments around the blocks may be in any encoding.
        let (text, ..) = UTF_8.decode(bytes);
        let mut material = pem::parse(&text, key_password)?;
        material.unusable = material.unusable.or(match bytes {
            _ if bytes.starts_with(JCEKS_MAGIC) => Some(
                "a JCEKS store; convert it with `keytool -importkeystore -srckeystore FILE \
                 -srcstoretype JCEKS -destkeystore store.p12`",
            ),
            [SEQUENCE, 0x80, ..] => {
                Some("a store in BER; convert it with `openssl pkcs12 -in FILE -nodes`")
            }
            _ if text.starts_with("PuTTY-") => {
                Some("a PuTTY key; convert it with `puttygen FILE -O private-openssh -o key.pem`")
            }
            _ if text.starts_with("LS0tLS1CRUdJT") => {
                Some("PEM wrapped in base64; unwrap it with `base64 -d FILE`")
            }
            _ => None,
        });
        Ok(material)
    }

    fn parse_der(der: Der<'_>, password: &str) -> Result<Self, String> {
        let mut material = Self::default();
        match Vec::from_iter(der.children().take(2).map(|it| (it.tag, it.content)))[..] {
            [(INTEGER, [3]), _] => return stores::pkcs12(der.whole, password),
            [(INTEGER, _), _] => material.keys.extend(PrivateKeyDer::try_from(der.whole.to_vec())),
            [(SEQUENCE, _), (OCTETS, _)] => material.keys.push(decrypt_pkcs8(der.whole, password)?),
            [(SEQUENCE, _), (SEQUENCE, _)] => material.add_certificate(der.whole)?,
            [(OBJECT_ID, _), _] => {
                material.unusable = Some(
                    "a PKCS#7 bundle; convert it with `openssl pkcs7 -inform DER -print_certs -in FILE`",
                );
            }
            _ => {}
        }
        Ok(material)
    }
}
