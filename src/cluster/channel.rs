//! Typed requests on one socket, at the versions that both sides know.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Address;
use super::frames::End;
use super::messenger::Messenger;
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::wire::messages::ApiVersionsRequest;
use crate::wire::{ErrorCode, Request, Response};

/// The cap on a broker's `throttle_time_ms`. Real quotas ask for far less; the cap keeps a wrong
/// number from stalling a connection for days.
const LONGEST_THROTTLE: Duration = Duration::from_secs(300);

pub struct Channel {
    pub address: Address,
    messenger: Messenger,
    versions: HashMap<i16, RangeInclusive<i16>>,
    throttled_until: Mutex<Option<Instant>>,
    stage: Mutex<Stage>,
}

/// How far the connection's setup has come. A broker closes the connection without an error message
/// if the client skips a step, so the stage at which it does so hints at the cause.
#[derive(Clone, Copy)]
pub enum Stage {
    Connected,
    Greeted,
    /// The broker accepted a token and gave a session lifetime of 0 ms. That usually means no
    /// limit, but a broker that allows for clock skew gives the same for a token that has just
    /// expired.
    TokenTakenWithoutLifetime,
    Working,
}

impl Stage {
    fn hint(self) -> &'static str {
        match self {
            Self::Connected => {
                " before its first answer; check `security.protocol`, and whether it needs a client certificate"
            }
            Self::Greeted => {
                " after the ApiVersions request, as it does on a port that needs a SASL login; check `security.sasl`"
            }
            Self::TokenTakenWithoutLifetime => {
                " right after the login, as it does if the token has expired; check the token and the clocks"
            }
            Self::Working => "",
        }
    }
}

impl Channel {
    /// Asks the broker which versions it speaks, in ApiVersions of at most version `newest`.
    pub async fn negotiate(
        messenger: Messenger,
        address: Address,
        newest: i16,
        time_limit: Duration,
    ) -> Result<Self> {
        let versions = HashMap::new();
        let mut channel = Self {
            address,
            messenger,
            versions,
            throttled_until: Mutex::default(),
            stage: Stage::Connected.into(),
        };

        let request = ApiVersionsRequest::ours();
        let mut answer = channel.call_at(newest, &request, time_limit).await?;
        if answer.error_code == ErrorCode::UNSUPPORTED_VERSION {
            // Since KIP-511, the error response lists the supported versions of ApiVersions.
            let offer = answer.api_keys.iter().find(|api| api.api_key == ApiVersionsRequest::KEY);
            let version = offer.map_or(0, |api| api.max_version.clamp(0, newest));
            answer = channel.call_at(version, &request, time_limit).await?;
        }
        Error::check(
            answer.error_code,
            format_args!("get the API versions of {}", channel.address),
        )?;
        let apis = answer.api_keys.iter();
        channel.versions =
            apis.map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
        channel.reach(Stage::Greeted);
        Ok(channel)
    }

    /// Sends a request and waits for its response. Exceeding `time_limit` closes the socket, as
    /// every later response would be late too.
    pub async fn call<R: Request>(&self, request: &R, time_limit: Duration) -> Result<R::Response> {
        self.call_at(self.version_for(request)?, request, time_limit).await
    }

    pub fn is_closed(&self) -> bool {
        self.messenger.frames_handle.is_cut()
    }

    /// Sets the stage, which lasts until the next response arrives.
    pub fn reach(&self, stage: Stage) {
        *lock(&self.stage) = stage;
    }

    /// Closes the socket, and gives the error that its requests end with.
    pub fn close(&self, cause: impl ToString) -> Error {
        let hint = lock(&self.stage).hint();
        match self.messenger.frames_handle.cut(End::Broken(cause.to_string())) {
            End::Broken(cause) => Error::connection(&self.address, cause),
            End::Refused(cause) => {
                Error::Tls { address: self.address.to_string(), cause: cause.clone() }
            }
            End::HungUp(how) => Error::connection(&self.address, format_args!("{how}{hint}")),
        }
    }

    /// Takes the time until which the broker has throttled this connection (KIP-219).
    pub fn take_throttle(&self) -> Option<Instant> {
        lock(&self.throttled_until).take()
    }

    /// The newest version that both sides know, and that can carry the request.
    pub fn version_for<R: Request>(&self, request: &R) -> Result<i16> {
        let ours = request.versions();
        let theirs = self.versions.get(&R::KEY);
        ours.clone().rev().find(|it| theirs.is_some_and(|theirs| theirs.contains(it))).ok_or_else(
            || {
                let offer =
                    theirs.map_or("none".into(), |it| format!("{} to {}", it.start(), it.end()));
                let (oldest, newest) = ours.into_inner();
                let feature = format!(
                    "{} at versions {oldest} to {newest}; {} offers {offer}",
                    R::NAME,
                    self.address
                );
                Error::Unsupported { feature }
            },
        )
    }

    async fn call_at<R: Request>(
        &self,
        version: i16,
        request: &R,
        time_limit: Duration,
    ) -> Result<R::Response> {
        tracing::trace!("sending {} v{version} to {}", R::NAME, self.address);
        let exchange = self.messenger.exchange(request, version);
        let bytes = timeout(time_limit, exchange)
            .await
            .map_err(|_| self.close(format_args!("no answer to {} in {time_limit:.0?}", R::NAME)))?
            .map_err(|error| self.close(error))?;
        let response = R::decode_response(bytes, version).map_err(|error| {
            self.close(&error);
            Error::protocol(&self.address, format_args!("{} v{version}: {error}", R::NAME))
        })?;
        self.reach(Stage::Working);
        if let Ok(millis @ 1..) = u64::try_from(response.throttle_time_ms()) {
            tracing::debug!("{} throttles this client for {millis} ms", self.address);
            let pause = Duration::from_millis(millis).min(LONGEST_THROTTLE);
            *lock(&self.throttled_until) = Some(Instant::now() + pause);
        }
        Ok(response)
    }
}
