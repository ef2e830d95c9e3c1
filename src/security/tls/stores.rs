//! Java's key and trust stores: PKCS#12 and JKS.

use bytes::Buf;
use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use rustls::pki_types::PrivatePkcs8KeyDer;
use sha1::{Digest, Sha1};

use super::encrypted::wrong_password;
use super::material::Material;
use crate::security::der::{Der, sized};

pub const JKS_MAGIC: &[u8] = b"\xfe\xed\xfe\xed";
const JKS_KEY: u32 = 1;
const JKS_CERTIFICATE: u32 = 2;
const SHA1_BYTES: usize = 20;

pub fn pkcs12(bytes: &[u8], password: &str) -> Result<Material, String> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password).map_err(|error| match error {
        Pkcs12Error::MacError(_) | Pkcs12Error::UnpadError | Pkcs12Error::Pkcs5Error(_) => {
            wrong_password(password)
        }
        _ => format!(
            "is a PKCS#12 store that cannot be read ({error}); \
             convert it with `openssl pkcs12 -in FILE -nodes`"
        ),
    })?;
    let mut material = Material::default();
    material.keys.extend(
        archive.keys.iter().map(|bag| PrivatePkcs8KeyDer::from(bag.key.as_der().to_vec()).into()),
    );
    archive.certs.iter().try_for_each(|bag| material.add_certificate(bag.cert.as_der()))?;
    Ok(material)
}

/// Certificates are stored in the clear, so only keys need `key_password`, and the store's own
/// password is not needed at all. The `jks` crate is not used, as it trusts the file's counts.
pub fn jks(bytes: &[u8], key_password: Option<&str>) -> Result<Material, String> {
    let (certificates, keys) = jks_entries(bytes).ok_or("is a damaged JKS store")?;
    let mut material = Material::default();
    certificates.into_iter().try_for_each(|certificate| material.add_certificate(certificate))?;
    if let Some(password) = key_password.filter(|_| !keys.is_empty()) {
        // Each key may have a password of its own.
        let opened = keys.into_iter().filter_map(|key| unprotect(key, password));
        material.keys.extend(opened.map(|key| PrivatePkcs8KeyDer::from(key).into()));
        if material.keys.is_empty() {
            return Err(wrong_password(password));
        }
    }
    Ok(material)
}

type Blobs<'a> = Vec<&'a [u8]>;

fn jks_entries(bytes: &[u8]) -> Option<(Blobs<'_>, Blobs<'_>)> {
    let rest = &mut bytes.strip_prefix(JKS_MAGIC)?;
    let (mut certificates, mut keys) = (Vec::new(), Vec::new());
    let names_certificate_types = rest.try_get_u32().ok()? == 2;
    for _ in 0..rest.try_get_u32().ok()? {
        let kind = rest.try_get_u32().ok()?;
        let (_alias, _date) = (sized(rest, 2)?, rest.try_get_u64().ok()?);
        let chain_length = match kind {
            JKS_CERTIFICATE => 1,
            JKS_KEY => {
                keys.push(sized(rest, 4)?);
                rest.try_get_u32().ok()?
            }
            _ => return None,
        };
        for _ in 0..chain_length {
            if names_certificate_types {
                sized(rest, 2)?;
            }
            certificates.push(sized(rest, 4)?);
        }
    }
    Some((certificates, keys))
}

/// Decrypts a JKS key, which lies between a salt and a checksum and is XORed with a chain of SHA-1
/// digests.
fn unprotect(protected: &[u8], password: &str) -> Option<Vec<u8>> {
    let bytes = Der::parse(protected)?.children().nth(1)?.content;
    let (salt, rest) = bytes.split_first_chunk::<SHA1_BYTES>()?;
    let (hidden, checksum) = rest.split_last_chunk::<SHA1_BYTES>()?;
    let password: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let digest = |bytes: &[u8]| <[u8; SHA1_BYTES]>::from(Sha1::digest([&password, bytes].concat()));
    let stream = std::iter::successors(Some(digest(salt)), |last| Some(digest(last))).flatten();
    let key: Vec<u8> = hidden.iter().zip(stream).map(|(byte, mask)| byte ^ mask).collect();
    (digest(&key) == *checksum).then_some(key)
}
