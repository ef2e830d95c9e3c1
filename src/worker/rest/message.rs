//! Requests and answers, apart from HTTP's machinery.

use std::fmt::Display;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use crate::config::decode_text;
use crate::error::Error;
use crate::runtime::METRICS_MEDIA_TYPE;

/// How long a request may take, also when it is passed on to the leader.
pub const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    /// The path and the query, as they were sent.
    pub target: String,
    pub body: Bytes,
    /// Whether the request comes from a connector file on a worker's command line.
    pub is_trusted: bool,
    pub is_forwarded: bool,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Body,
}

pub enum Body {
    Empty,
    Json(Value),
    Metrics(String),
}

/// A handler's result. The error is the reply that refuses the request, so that `?` can return it.
pub type Outcome<T = Reply> = Result<T, Reply>;

impl Request {
    pub fn query(&self, key: &str) -> Vec<String> {
        let query = self.target.split_once('?').map_or("", |(_, query)| query);
        form_urlencoded::parse(query.as_bytes())
            .filter(|(own, _)| own == key)
            .map(|(_, value)| value.into())
            .collect()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.query(key).first().map(|it| it.eq_ignore_ascii_case("true"))
    }

    pub fn json(&self) -> Outcome<Value> {
        let text = decode_text(&self.body)
            .map_err(|_| Reply::bad("the body is not JSON: it is not UTF-8"))?;
        match serde_json::from_str(&text) {
            Ok(object @ Value::Object(_)) => Ok(object),
            Ok(_) => Err(Reply::bad("the body must be a JSON object")),
            Err(error) => Err(Reply::bad(format_args!("the body is not JSON: {error}"))),
        }
    }
}

impl Reply {
    pub fn ok(body: Value) -> Self {
        Self::json(StatusCode::OK, body)
    }

    pub fn json(status: StatusCode, body: Value) -> Self {
        Self { status, body: Body::Json(body) }
    }

    pub fn empty(status: StatusCode) -> Self {
        Self { status, body: Body::Empty }
    }

    pub fn refusal(status: StatusCode, message: impl Display) -> Self {
        Self::json(status, json!({"error_code": status.as_u16(), "message": message.to_string()}))
    }

    pub fn bad(message: impl Display) -> Self {
        Self::refusal(StatusCode::BAD_REQUEST, message)
    }

    pub fn missing(what: impl Display) -> Self {
        Self::refusal(StatusCode::NOT_FOUND, format_args!("{what} is not found"))
    }

    pub fn rebalancing(why: impl Display) -> Self {
        Self::refusal(
            StatusCode::CONFLICT,
            format_args!("{why}; a rebalance is expected, so try again"),
        )
    }

    pub fn message(&self) -> &str {
        if let Body::Json(body) = &self.body {
            body["message"].as_str().unwrap_or_default()
        } else {
            ""
        }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        match error {
            Error::Fenced { .. } => Self::rebalancing("this worker does not lead its group"),
            _ => Self::refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let Self { status, body } = self;
        let challenge = (status == StatusCode::UNAUTHORIZED)
            .then_some([(WWW_AUTHENTICATE, r#"Basic realm="kafletch", Bearer"#)]);
        let (media_type, text) = match body {
            Body::Empty => return status.into_response(),
            Body::Json(value) => ("application/json", value.to_string()),
            Body::Metrics(text) => (METRICS_MEDIA_TYPE, text),
        };
        (status, challenge, [(CONTENT_TYPE, media_type)], text).into_response()
    }
}
