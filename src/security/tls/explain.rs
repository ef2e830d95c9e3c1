//! Saying why TLS failed in terms of the settings.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error};

/// Explains the error if one side refused the other, in which case a retry would not help.
pub fn refusal_in(error: &io::Error) -> Option<String> {
    let error = error.get_ref()?.downcast_ref::<Error>()?;
    let advice = match error {
        Error::InvalidCertificate(Certificate::UnknownIssuer | Certificate::BadSignature) => {
            "its certificate is not signed by a CA that is trusted here; check `tls.ca`"
        }
        Error::InvalidCertificate(
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. },
        ) => "the host name must be among the certificate's subject alternative names",
        Error::InvalidCertificate(Certificate::Other(other))
            if other.to_string().contains("UnsupportedCertVersion") =>
        {
            "it is an X.509 version 1 certificate, which cannot name a host; have it issued again \
             with `openssl x509 -req -extfile FILE`, where FILE sets subjectAltName"
        }
        Error::InvalidCertificate(Certificate::Other(other))
            if other.to_string().contains("CaUsedAsEndEntity") =>
        {
            "it is a CA's certificate; have it issued again with basicConstraints=CA:FALSE"
        }
        Error::InvalidCertificate(_) => {
            "its certificate must be replaced, unless this machine's clock is wrong"
        }
        Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::UnsupportedCertificate
            | Alert::UnknownCA,
        ) => {
            "it wants a valid client certificate from a CA that it trusts; check `tls.cert` and `tls.key`"
        }
        Error::AlertReceived(Alert::ProtocolVersion) => "it speaks none of `tls.versions`",
        Error::AlertReceived(Alert::HandshakeFailure) => {
            "it shares no cipher suite with us, or wants a client certificate"
        }
        Error::PeerIncompatible(_) => {
            "it needs to speak TLS 1.2 or 1.3 with ECDHE and AES-GCM or ChaCha20"
        }
        // Other errors, such as corrupted data or a server in trouble, may be gone on a retry.
        _ => return None,
    };
    Some(format!("{error}; {advice}"))
}
