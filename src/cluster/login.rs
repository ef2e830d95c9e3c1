//! Logging in on a channel, and again before the login expires (KIP-368).

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::channel::{Channel, Stage};
use crate::error::{Error, Result};
use crate::security::sasl::Sasl;
use crate::wire::ErrorCode;
use crate::wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

/// Logs in with SASL. If the broker limits the session's lifetime, gives the time at which to
/// re-authenticate. No other request may be in flight.
pub async fn log_in(
    channel: &Channel,
    sasl: &Sasl,
    time_limit: Duration,
) -> Result<Option<Instant>> {
    let outcome = converse(channel, sasl, time_limit).await;
    match outcome {
        Err(Error::Login { .. }) => sasl.forget(),
        Ok(None) if sasl.sends_a_token() => channel.reach(Stage::TokenTakenWithoutLifetime),
        _ => {}
    }
    outcome
}

async fn converse(channel: &Channel, sasl: &Sasl, time_limit: Duration) -> Result<Option<Instant>> {
    let (address, mechanism) = (&channel.address, sasl.name());
    let refused = |cause: String| Error::login(address, cause);
    let too_slow = |_| {
        Error::connection(
            address,
            format_args!("no token or ticket for {mechanism} came in {time_limit:.0?}"),
        )
    };
    let mut conversation =
        timeout(time_limit, sasl.begin(&address.host)).await.map_err(too_slow)??;

    let handshake =
        channel.call(&SaslHandshakeRequest { mechanism: mechanism.clone() }, time_limit).await?;
    match handshake.error_code {
        ErrorCode::NONE => {}
        ErrorCode::ILLEGAL_SASL_STATE => {
            return Err(refused(
                "the port does not use SASL; check `security.protocol` and the port".into(),
            ));
        }
        _ => {
            let offered = handshake.mechanisms.join(", ");
            return Err(refused(format!(
                "it does not offer the mechanism {mechanism}, only {}",
                offered.escape_debug()
            )));
        }
    }

    let (mut heard, mut renew_at) = (None, None);
    while let Some(message) = conversation.next(heard.as_deref()).map_err(refused)? {
        let sent_at = Instant::now();
        let answer = channel
            .call(&SaslAuthenticateRequest { auth_bytes: message.into() }, time_limit)
            .await?;
        if answer.error_code != ErrorCode::NONE {
            let reason = answer.error_message.unwrap_or_else(|| answer.error_code.to_string());
            return Err(refused(format!("it refuses the {mechanism} credentials: {reason:?}")));
        }
        // Re-authenticate early and with jitter, so that connections that were opened together do
        // not all log in again at once.
        let lifetime = u32::try_from(answer.session_lifetime_ms).ok().filter(|millis| *millis > 0);
        renew_at = lifetime.map(|it| {
            sent_at + Duration::from_millis(it.into()).mul_f64(0.75 + fastrand::f64() / 10.0)
        });
        heard = Some(answer.auth_bytes);
    }
    tracing::debug!("logged in to {address} with {mechanism}");
    Ok(renew_at)
}
