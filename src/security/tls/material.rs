//! The certificates and keys that were found in a file.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::security::der::{Der, public_key_of};

#[derive(Default)]
pub struct Material {
    pub certificates: Vec<CertificateDer<'static>>,
    pub keys: Vec<PrivateKeyDer<'static>>,
    /// Something else that was found, and what to do about it.
    pub unusable: Option<&'static str>,
}

impl Material {
    /// OpenSSL's trusted certificates have its own notes after their end.
    pub(super) fn add_certificate(&mut self, bytes: &[u8]) -> Result<(), String> {
        let certificate = Der::parse(bytes).filter(|it| public_key_of(it.whole).is_some());
        self.certificates
            .push(certificate.ok_or("has a damaged certificate")?.whole.to_vec().into());
        Ok(())
    }
}
