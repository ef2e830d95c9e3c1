//! The certificates and keys that were found in a file.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::security::der::{Der, public_key_of};

#[derive(Default)]
pub struct Material {
    pub certificates: Vec<CertificateDer<'static>>,
    pub keys: Vec<PrivateKeyDer<'static>>,
    /// A description of something unusable that the file holds, with advice on what to do about it.
    pub unusable: Option<&'static str>,
}

impl Material {
    /// Adds a DER certificate. Trailing bytes are dropped, as OpenSSL appends its trust settings to
    /// a `TRUSTED CERTIFICATE`.
    pub(super) fn add_certificate(&mut self, bytes: &[u8]) -> Result<(), String> {
        let certificate = Der::parse(bytes).filter(|it| public_key_of(it.whole).is_some());
        self.certificates
            .push(certificate.ok_or("has a damaged certificate")?.whole.to_vec().into());
        Ok(())
    }
}
