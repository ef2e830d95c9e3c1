//! Checking less of a broker's certificate than rustls does, when the settings insist.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skipped {
    HostName,
    /// Skips even the handshake's signature. To check it, rustls would refuse an X.509 version 1
    /// certificate, and a signature by an unchecked certificate proves nothing anyway.
    Everything,
}

#[derive(Debug)]
pub struct Lenient {
    pub strict: Arc<WebPkiServerVerifier>,
    pub skipped: Skipped,
}

impl ServerCertVerifier for Lenient {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self.strict.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            _ if self.skipped == Skipped::Everything => Ok(ServerCertVerified::assertion()),
            // The name is checked last, so the chain has passed.
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.skipped {
            Skipped::HostName => self.strict.verify_tls12_signature(message, leaf, signature),
            Skipped::Everything => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.skipped {
            Skipped::HostName => self.strict.verify_tls13_signature(message, leaf, signature),
            Skipped::Everything => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
