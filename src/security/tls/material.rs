//! Certificates and keys, from a file or from text, in whatever form they come.
//!
//! Errors continue a sentence that starts with the setting's name.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::encrypted::decrypt_pkcs8;
use super::{pem, stores};
use crate::config::{FromNode, Secret, decode_text, read_bytes, read_text};
use crate::security::der::{Der, public_key_of};

const JCEKS_MAGIC: &[u8] = b"\xce\xce\xce\xce";
const SEQUENCE: u8 = 0x30;
const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const OBJECT_ID: u8 = 0x06;

#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    Inline(Secret),
}

impl Source {
    pub fn read(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::Inline(text) => Ok(text.reveal().into()),
            // A folder of roots, as librdkafka allows. It may also hold other files.
            Self::File(path) if path.is_dir() => {
                let files: BTreeSet<_> = path
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path())
                    .collect();
                let texts = files
                    .iter()
                    .filter(|file| file.is_file())
                    .filter_map(|file| read_text(file).ok());
                Ok(texts.filter(|text| text.contains(pem::BEGIN)).collect::<String>().into())
            }
            Self::File(path) => {
                read_bytes(path).map_err(|error| format!("cannot be read from {self:?}: {error}"))
            }
        }
    }
}

impl FromNode for Source {
    fn from_text(text: &str) -> Result<Self, String> {
        let secret = Secret::from_text(text)?;
        Ok(if text.contains(pem::BEGIN) { Self::Inline(secret) } else { Self::File(text.into()) })
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // A key that has lost its BEGIN line passes for a path, but base64 has no dots.
            Self::File(path) if path.is_absolute() || path.extension().is_some() => path.fmt(f),
            Self::File(_) => f.write_str("that path (PEM text must have its -----BEGIN line)"),
            Self::Inline(text) => text.fmt(f),
        }
    }
}

#[derive(Default)]
pub struct Material {
    pub certificates: Vec<CertificateDer<'static>>,
    pub keys: Vec<PrivateKeyDer<'static>>,
    /// Something else that was found, and what to do about it.
    pub unusable: Option<&'static str>,
}

impl Material {
    /// Leaves out keys, unless they come with the certificates anyway.
    pub fn certificates_in(
        bytes: &[u8],
        password: &str,
    ) -> Result<Vec<CertificateDer<'static>>, String> {
        let material = Self::parse(bytes, password, false)?;
        material.check(!material.certificates.is_empty(), "certificate")?;
        Ok(material.certificates)
    }

    /// At least one key, and any certificates.
    pub fn with_keys(bytes: &[u8], password: &str) -> Result<Self, String> {
        let material = Self::parse(bytes, password, true)?;
        material.check(!material.keys.is_empty(), "private key")?;
        Ok(material)
    }

    /// OpenSSL's trusted certificates have its own notes after their end.
    pub(super) fn add_certificate(&mut self, bytes: &[u8]) -> Result<(), String> {
        let certificate = Der::parse(bytes).filter(|it| public_key_of(it.whole).is_some());
        self.certificates
            .push(certificate.ok_or("has a damaged certificate")?.whole.to_vec().into());
        Ok(())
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
        let text = decode_text(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into());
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
