//! Logging in.

use bytes::Bytes;

use crate::wire::declare::{messages, request};
use crate::wire::{ErrorCode, Response};

// After a version 0 handshake, the SASL tokens would be sent raw instead of in SaslAuthenticate.
request!("SaslHandshake", key 17, versions 1..=1, flexible from i16::MAX,
    SaslHandshakeRequest => SaslHandshakeResponse);
impl Response for SaslHandshakeResponse {}

request!("SaslAuthenticate", key 36, versions 0..=2, flexible from 2,
    SaslAuthenticateRequest => SaslAuthenticateResponse);
impl Response for SaslAuthenticateResponse {}

messages! {
    struct SaslHandshakeRequest {
        mechanism: String,
    }

    struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<String>,
    }

    struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
