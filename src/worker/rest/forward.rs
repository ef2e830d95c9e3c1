//! Passing a change on to the leader.
//!
//! The request is signed with a key from the config topic (as in KIP-507). So the workers need not
//! share their credentials, and no credential is sent to an address that a member advertises.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, Mac};
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use sha2::Sha256;
use tokio::time::{Instant, sleep};

use super::message::{Outcome, Reply, Request, TIMEOUT};
use crate::config::FromNode;
use crate::error::Error;
use crate::http::{Answer, Client, Service, Url};
use crate::wire::records::now_millis;
use crate::worker::run::WorkerState;

/// The header of a forwarded request. Its value is `TIME IS_TRUSTED SIGNATURE`.
const HEADER: HeaderName = HeaderName::from_static("x-kafletch-forwarded");
/// How far the workers' clocks may be apart.
const MAX_AGE_MILLIS: u64 = 300_000;
const MAX_ANSWER_BYTES: usize = 16 << 20;
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(15);

/// The leader's URL, or `None` if that is this worker.
pub async fn leader(worker_state: &WorkerState) -> Outcome<Option<String>> {
    let deadline = Instant::now() + REBALANCE_TIMEOUT;
    while Instant::now() < deadline {
        let group_view = worker_state.group_view();
        match group_view.leader_url {
            _ if group_view.term.is_some() => return Ok(None),
            _ if group_view.is_duplicate => sleep(Duration::from_millis(200)).await,
            Some(url)
                if url != worker_state.url && worker_state.catalog.read().session_key.is_some() =>
            {
                return Ok(Some(url));
            }
            _ => sleep(Duration::from_millis(20)).await,
        }
    }
    Err(Reply::rebalancing("the group has no leader that this worker knows of"))
}

pub async fn send(worker_state: &WorkerState, leader: &str, request: &Request) -> Outcome {
    let stamp = format!("{} {}", now_millis(), request.is_trusted);
    let signature = mac(worker_state, &stamp, request)
        .map(|it| STANDARD.encode(it.finalize().into_bytes()))
        .unwrap_or_default();
    let headers = HeaderMap::from_iter(
        HeaderValue::try_from(format!("{stamp} {signature}")).map(|it| (HEADER, it)),
    );
    let tls = worker_state.settings.rest.tls.as_ref().map(|it| it.0.clone() as _);
    let service = Url::from_text(leader).ok().and_then(|url| {
        let tls = if url.is_https { Some(tls?) } else { None };
        Some(Service { url, tls, headers, authorizer: None, timeout: TIMEOUT })
    });
    let service = service.ok_or_else(|| {
        Error::permanent(format_args!(
            "the leader's address {leader:?} is no URL, or needs `listeners.https.` settings here"
        ))
    })?;
    let client = Client::direct(service, "the leader", MAX_ANSWER_BYTES);
    let replaced = async {
        while worker_state.group_view().leader_url.as_deref() == Some(leader) {
            sleep(Duration::from_millis(200)).await;
        }
    };
    let answer = tokio::select! {
        answer = client.send(request.method.clone(), &request.target, "application/json", request.body.clone()) => answer,
        () = replaced => return Err(Reply::rebalancing("the leader has changed, before or after this took effect")),
    };
    match answer {
        Ok(Answer { status, body, .. }) => Ok(serde_json::from_slice(&body)
            .map_or(Reply::empty(status), |it| Reply::json(status, it))),
        Err(error) if error.is_retriable() => Err(Reply::rebalancing(error)),
        Err(error) => Err(error.into()),
    }
}

/// Returns whether another worker forwarded the request, and updates `request` from the signed
/// header.
pub fn verify(
    worker_state: &WorkerState,
    headers: &HeaderMap,
    request: &mut Request,
) -> Outcome<bool> {
    let Some(header) = headers.get(HEADER) else { return Ok(false) };
    let is_trusted = || {
        let (stamp, signature) = header.to_str().ok()?.rsplit_once(' ')?;
        mac(worker_state, stamp, request)?.verify_slice(&STANDARD.decode(signature).ok()?).ok()?;
        let (time, is_trusted) = stamp.split_once(' ')?;
        (now_millis().abs_diff(time.parse().ok()?) <= MAX_AGE_MILLIS)
            .then_some(is_trusted == "true")
    };
    let forged = || {
        Reply::refusal(
            StatusCode::FORBIDDEN,
            "the forwarded request's signature is wrong, or the workers' clocks are minutes apart",
        )
    };
    (request.is_trusted, request.is_forwarded) = (is_trusted().ok_or_else(forged)?, true);
    Ok(true)
}

fn mac(worker_state: &WorkerState, stamp: &str, request: &Request) -> Option<Hmac<Sha256>> {
    let mac = Hmac::new_from_slice(worker_state.catalog.read().session_key.as_ref()?).ok()?;
    let head = format!("{stamp}\n{}\n{}\n", request.method, request.target);
    Some(Mac::chain_update(mac, head).chain_update(&request.body))
}
