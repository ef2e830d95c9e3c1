//! Who may use the API, and what keeps a web page from doing so through someone's browser.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderName, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};

use super::message::{Outcome, Reply, Request};
use crate::config::Secret;
use crate::worker::run::WorkerState;
use crate::worker::settings::{Credentials, RestSettings};

pub fn admit(worker_state: &WorkerState, headers: &HeaderMap, request: &Request) -> Outcome<()> {
    let header = |name: HeaderName| headers.get(name).map(|it| it.to_str().unwrap_or_default());
    let (settings, host) = (&worker_state.settings.rest, header(HOST));
    if settings.credentials.are_set() {
        if !header(AUTHORIZATION).is_some_and(|it| proves(it, &settings.credentials)) {
            return Err(Reply::refusal(
                StatusCode::UNAUTHORIZED,
                "the credentials are missing or wrong",
            ));
        }
    } else if host.is_some_and(|it| !is_own(it, settings)) {
        return Err(Reply::refusal(
            StatusCode::FORBIDDEN,
            "the Host header names another machine; set up authentication to be reached by that name",
        ));
    }
    if header(ORIGIN)
        .is_some_and(|it| it.split_once("://").is_none_or(|(_, origin)| Some(origin) != host))
    {
        return Err(Reply::refusal(
            StatusCode::FORBIDDEN,
            "requests from the pages of other origins are refused",
        ));
    }
    let media_type = header(CONTENT_TYPE).and_then(|it| it.split(';').next()).unwrap_or_default();
    if !request.body.is_empty() && !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Reply::refusal(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body must have `Content-Type: application/json`",
        ));
    }
    Ok(())
}

/// Whether `host` names this worker. This guards against DNS rebinding, in which someone else's
/// name resolves to loopback.
fn is_own(host: &str, settings: &RestSettings) -> bool {
    let is_on_loopback = settings.listeners.iter().all(|it| it.address.ip().is_loopback());
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let host = authority.host().trim_matches(['[', ']']);
    let mut names = settings
        .listeners
        .iter()
        .map(|it| it.host.as_str())
        .chain(settings.advertised_host.as_deref())
        .chain(["localhost"]);
    (settings.is_open && !is_on_loopback)
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        || names.any(|it| it.eq_ignore_ascii_case(host))
}

fn proves(authorization: &str, credentials: &Credentials) -> bool {
    // Compare digests, so that the time that the comparison takes reveals nothing about the secret.
    let is = |secret: &Option<Secret>, given: &[u8]| {
        secret.as_ref().is_some_and(|it| Sha256::digest(it.reveal()) == Sha256::digest(given))
    };
    let (scheme, proof) = authorization.split_once(' ').unwrap_or_default();
    match scheme.to_lowercase().as_str() {
        "basic" => STANDARD.decode(proof.trim()).is_ok_and(|it| is(&credentials.basic, &it)),
        "bearer" => is(&credentials.token, proof.trim().as_bytes()),
        _ => false,
    }
}
