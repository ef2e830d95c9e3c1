//! What `kafka start --secure` has set up, and a token endpoint.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

/// Ten records in zstd, for tests that only need to see a read succeed.
pub static SAMPLE: LazyLock<Topic> = LazyLock::new(|| {
    let topic = Topic::new(2);
    Producer::java(&topic, json!({"compression.type": "zstd"})).fill(0..10, json!({"size": 500}));
    topic.admin(
        "set_scram",
        json!({"user": "alice", "password": "alice-secret", "iterations": 4096}),
    );
    topic
});

pub fn listener(name: &str) -> String {
    shared(&format!("KAFKA_{name}"))
}

/// The path of a certificate, key, keytab or `krb5.conf`.
pub fn secret(name: &str) -> String {
    format!("{}/secrets/{name}", shared("KAFKA_DIR"))
}

pub fn secret_text(name: &str) -> String {
    std::fs::read_to_string(secret(name)).unwrap()
}

pub fn trusting() -> Security {
    Security::new().tls_ca(secret("root.pem"))
}

/// The arguments that read the sample on a listener. `settings` are those of `security`.
pub fn consume_sample(listener_name: &str, settings: &[String]) -> String {
    let settings: String = settings.iter().map(|it| format!(" --set security.{it}")).collect();
    format!(
        "consume -b {} -t {} -g {} --until end{settings}",
        listener(listener_name),
        SAMPLE.name,
        unique("group")
    )
}

pub async fn try_sample(brokers: &str, security: Security) -> Result<(), Error> {
    let input = KafkaInput::connect(
        SAMPLE.input().brokers([brokers]).security(security).until(Until::End).build()?,
    )
    .await?;
    assert_eq!(numbers(&drain(&input).await), range(0..10));
    Ok(())
}

/// Every password in these tests ends in `-secret`, and tokens and Basic credentials start alike.
#[track_caller]
pub fn assert_no_secret(text: &str) {
    let key = secret_text("client-ec.key");
    for trace in ["-secret", "eyJhbGciOi", "YXBwOmE", &key.lines().nth(2).unwrap()[..16]] {
        assert!(!text.contains(trace), "{trace} is in {text}");
    }
}

/// The unsigned JWT that a broker takes when it has no keys to check against.
pub fn token(subject: &str, seconds: i64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
    let parts =
        [json!({"alg": "none"}), json!({"sub": subject, "iat": now - 100, "exp": now + seconds})];
    parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}

/// Gives tokens to the client `app` with the secret `a+b-secret`, over HTTP or HTTPS.
pub struct TokenEndpoint {
    pub url: String,
    /// The body of each request.
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl TokenEndpoint {
    pub fn start(seconds: i64, is_https: bool) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let log = requests.clone();
        let url = serve_http(is_https, move |request| {
            log.lock().unwrap().push(request.body.clone());
            // `app:a%2Bb-secret`, as RFC 6749 has both parts form-encoded.
            Some(match request.header("authorization") {
                "Basic YXBwOmElMkJiLXNlY3JldA==" => {
                    (200, json!({"access_token": token("app", seconds), "expires_in": seconds}))
                }
                _ => (
                    401,
                    json!({"error": "invalid_client", "error_description": "not wrong-secret"}),
                ),
            })
        });
        Self { url: format!("{url}/token"), requests }
    }

    pub fn settings(&self) -> Vec<String> {
        let oauth = [
            &format!("token_endpoint={}", self.url),
            "client_id=app",
            "client_secret=a+b-secret",
            "scope=read:all",
        ];
        let mut settings = Vec::from(oauth.map(|it| format!("sasl.oauth.{it}")));
        settings.push("sasl.mechanism=oauthbearer".into());
        settings.extend(
            self.url
                .starts_with("https")
                .then(|| format!("sasl.oauth.tls.ca={}", secret("root.pem"))),
        );
        settings
    }
}
