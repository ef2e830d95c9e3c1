//! Talking to a realm's KDCs, over TCP.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::conf::Conf;
use super::key::Principal;
use crate::error::{Error, Result};
use crate::net::{connect, race};

/// Tickets from Active Directory with many groups reach some tens of kilobytes.
const MAX_REPLY_BYTES: u32 = 1 << 20;

const UNKNOWN_SERVICE: &str = "it does not know the service";

pub const PREAUTH_REQUIRED: i64 = 25;

pub async fn exchange(conf: &Conf, realm: &str, request: &[u8]) -> Result<Vec<u8>> {
    let attempts: Vec<_> =
        conf.kdcs(realm).iter().map(|(host, port)| exchange_with(host, *port, request)).collect();
    race(attempts).await.map_err(|errors| match errors.first() {
        Some(error) => Error::connection(name(realm), error),
        None => Error::login(name(realm), "`krb5_conf` lists no kdc for that realm"),
    })
}

async fn exchange_with(host: &str, port: u16, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut socket = connect(host, port).await?;
    socket.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
    let length = socket.read_u32().await?;
    if length > MAX_REPLY_BYTES {
        return Err(io::Error::other("the port does not speak Kerberos"));
    }
    let mut reply = vec![0; length as usize];
    socket.read_exact(&mut reply).await?;
    Ok(reply)
}

/// Whether the KDC does not know a broker's service principal. Such a refusal concerns that one
/// broker, and not the client's account.
pub fn is_unknown_service(error: &Error) -> bool {
    matches!(error, Error::Login { cause, .. } if cause.starts_with(UNKNOWN_SERVICE))
}

pub fn name(realm: &str) -> String {
    format!("the KDC of {realm}")
}

/// Converts the KRB-ERROR that `client` got when it asked for a ticket for `server`.
pub fn refusal(code: i64, client: &Principal, server: &Principal) -> Error {
    let cause = match code {
        1 | 18 => format!("the account {client} is expired, locked or disabled"),
        6 => format!("it does not know the principal {client}"),
        7 => format!("{UNKNOWN_SERVICE} {server}; check `service_name` and the broker's host name"),
        14 => format!("it has no AES key for {client} or {server}"),
        23 => format!("the password of {client} has expired"),
        24 | 31 => format!("the password or keytab of {client} is wrong"),
        29 => return Error::connection(name(&server.realm), "it is not available now"),
        37 => "its clock and this machine's differ too much".into(),
        68 => format!("it does not serve the realm {}, whose letter case matters", server.realm),
        _ => format!("it refuses {client} a ticket for {server}, with Kerberos error {code}"),
    };
    Error::login(name(&server.realm), cause)
}
