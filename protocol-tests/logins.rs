//! SASL: each mechanism, its refusals, its renewal, and other clients' property files.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use kafka_protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use tempfile::{NamedTempFile, TempDir};

use crate::support::*;

fn password(mechanism: &str, user: &str, password: &str) -> Vec<String> {
    vec![
        format!("sasl.mechanism={mechanism}"),
        format!("sasl.username={user}"),
        format!("sasl.password={password}"),
    ]
}

fn bearer(setting: String) -> Vec<String> {
    vec!["sasl.mechanism=OAuthBearer".into(), format!("sasl.oauth.{setting}")]
}

fn kerberos(principal: &str, proof: &str) -> Vec<String> {
    let settings = [
        format!("principal={principal}"),
        proof.into(),
        format!("krb5_conf={}", secret("krb5.conf")),
    ];
    settings
        .map(|it| format!("sasl.kerberos.{it}"))
        .into_iter()
        .chain(["sasl.mechanism=gssapi".into()])
        .collect()
}

fn keytab(etype: &str) -> String {
    format!("keytab={}", secret(&format!("{etype}.keytab")))
}

fn with(settings: Vec<String>, more: &str) -> Vec<String> {
    [settings, vec![more.into()]].concat()
}

fn security(settings: &[String]) -> Security {
    settings
        .iter()
        .map(|it| it.split_once('=').unwrap())
        .fold(Security::new(), |security, (key, value)| security.set(key, value))
}

/// Counts the greetings, without those that an old broker refuses for their version.
fn connections_through(proxy: &Proxy) -> usize {
    let greetings = proxy.frames(ApiKey::ApiVersions, false);
    greetings.iter().filter(|it| it.bytes[4..8] != [0, 35, 0, 0]).count()
}

/// Reads the sample in a group with the command, and looks for secrets in its most verbose log.
fn assert_logs_in(listener: &str, settings: &[String]) {
    let (rows, log) =
        kafletch(&format!("-vv {}", consume_sample(listener, settings))).exits_with(0);
    assert_eq!(sorted(numbers_in(&rows)), range(0..10), "{settings:?}");
    assert!(log.contains("logged in"));
    assert_no_secret(&log);
}

/// A proxy to the SASL listener that rewrites the broker's side of each login.
fn forging(forge: Rewrite) -> Proxy {
    let proxy = Proxy::to(&listener("SASL"));
    proxy.rule(move |frame| {
        if frame.is(ApiKey::SaslAuthenticate, false) {
            frame.edit(|it: &mut SaslAuthenticateResponse| {
                it.auth_bytes = forge(&String::from_utf8_lossy(&it.auth_bytes)).into()
            });
        }
        Action::Pass
    });
    proxy
}

struct Counting(Arc<AtomicUsize>);

impl TokenProvider for Counting {
    async fn token(&self) -> Result<Token, Box<dyn std::error::Error + Send + Sync>> {
        match self.0.fetch_add(1, Ordering::Relaxed) {
            0 => Err("not just yet".into()),
            _ => Ok(Token::new(token("app", 600))
                .with_lifetime(millis(600_000))
                .with_extension("pool", "1")),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_mechanism_logs_in_with_and_without_tls() {
    let (endpoint, file) = (TokenEndpoint::start(600, true), NamedTempFile::new().unwrap());
    fs::write(&file, token("app", 600) + "\r\n").unwrap();
    for settings in [
        password("plain", "alice", "alice-secret"),
        password("scram-sha-256", "alice", "alice-secret"),
        password("SCRAM-SHA-512", "alice", "alice-secret"),
        with(
            bearer(format!("token={}", token("app", 600))),
            "sasl.oauth.extensions=cluster=a,pool=b",
        ),
        bearer(format!("token_file={}", file.path().display())),
        endpoint.settings(),
        kerberos("alice", "password=alice-secret"),
        kerberos("app/aes256-cts@TEST.LOCAL", &keytab("aes256-cts")),
    ] {
        assert_logs_in("SASL", &settings);
        assert_logs_in("SASLTLS", &with(settings, &format!("tls.ca={}", secret("root.pem"))));
    }
    // One token serves all the connections of a run.
    assert_eq!(
        *endpoint.requests.lock().unwrap(),
        ["grant_type=client_credentials&scope=read%3Aall"; 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn kerberos_works_with_every_aes_type_odd_salts_no_preauthentication_and_another_realm() {
    for etype in ["aes128-cts", "aes128-sha2", "aes256-sha2"] {
        assert_logs_in("SASL", &kerberos(&format!("app/{etype}"), &keytab(etype)));
    }
    for (principal, password) in
        [("bob", "bob-secret"), ("carol", "carol-secret"), ("dave@OTHER.LOCAL", "dave-secret")]
    {
        assert_logs_in("SASL", &kerberos(principal, &format!("password={password}")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn scram_escapes_the_name_and_leaves_the_password_alone() {
    let (user, password) = (unique("a,b=c=2C"), "x,y=\u{a0}z-secret");
    SAMPLE.admin("set_scram", json!({"user": user, "password": password, "iterations": 8192}));
    for mechanism in [SaslMechanism::ScramSha256, SaslMechanism::ScramSha512] {
        assert_eq!(
            try_sample(&listener("SASL"), Security::new().sasl(mechanism, &user, password)).await,
            Ok(())
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_forges_its_side_of_scram_is_refused() {
    let forgeries: [(Rewrite, &str); 6] = [
        (|it| it.replacen("r=", "r=x", 1), "nonce does not extend ours"),
        (|it| it.replace("i=4096", "i=1"), "iteration count"),
        (|it| it.replace("i=4096", "i=2000000000"), "iteration count"),
        (
            |it| if it.starts_with("v=") { format!("v={}=", "A".repeat(43)) } else { it.into() },
            "signature is wrong",
        ),
        (|it| if it.starts_with("v=") { String::new() } else { it.into() }, "signature is wrong"),
        (|_| String::new(), "nonce does not extend ours"),
    ];
    for (forge, expected) in forgeries {
        let proxy = forging(forge);
        let error = try_sample(
            &proxy.address,
            security(&password("scram-sha-256", "alice", "alice-secret")),
        )
        .await
        .unwrap_err();
        assert!(
            matches!(error, Error::Login { .. }) && error.to_string().contains(expected),
            "{error}"
        );
        assert!(proxy.frames(ApiKey::Metadata, true).is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_cannot_read_the_kerberos_ticket_is_refused() {
    for forged in [0, 1] {
        let (proxy, mut answers) = (Proxy::to(&listener("SASL")), 0..);
        proxy.rule(move |frame| {
            if frame.is(ApiKey::SaslAuthenticate, false) && answers.next() == Some(forged) {
                frame.edit(|it: &mut SaslAuthenticateResponse| {
                    let (last, rest) = it.auth_bytes.split_last().unwrap();
                    it.auth_bytes = [rest, &[last ^ 1]].concat().into();
                });
            }
            Action::Pass
        });
        let error = try_sample(&proxy.address, security(&kerberos("bob", "password=bob-secret")))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("may be an impostor"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_wrong_with_a_login_is_named_within_15_seconds() {
    let (topic, endpoint) = (Topic::filled(1, 1), TokenEndpoint::start(600, false));
    for (kind, name) in [("topic", &topic.name), ("group", &topic.group)] {
        topic.admin("deny", json!({"user": "mallory", "type": kind, "resource": name}));
    }
    let alice = password("plain", "alice", "alice-secret");
    let mallory = consume_sample("SASL", &password("plain", "mallory", "mallory-secret"));
    let (ungrouped, rest) = mallory.split_once("-g group").unwrap();
    assert_startup_errors(&[
        (
            consume_sample("SASL", &password("plain", "alice", "wrong-secret")),
            "Invalid username or password",
        ),
        (
            consume_sample("SASL", &password("scram-sha-512", "alice", "wrong-secret")),
            "refuses the SCRAM-SHA-512 credentials",
        ),
        (
            consume_sample("REAUTH", &password("scram-sha-256", "alice", "alice-secret")),
            "does not offer the mechanism SCRAM-SHA-256, only",
        ),
        (consume_sample("SASL", &[]), "needs a SASL login"),
        (consume_sample("PLAINTEXT", &alice), "does not use SASL"),
        (consume_sample("SASL", &bearer(format!("token={}", token("app", -50)))), "invalid_token"),
        (
            consume_sample(
                "SASL",
                &with(endpoint.settings(), "sasl.oauth.client_secret=wrong-secret"),
            ),
            "401 Unauthorized with invalid_client",
        ),
        (
            consume_sample("SASL", &kerberos("alice", "password=wrong-secret")),
            "password or keytab of alice@TEST.LOCAL is wrong",
        ),
        (
            consume_sample("SASL", &kerberos("bob", "password=wrong-secret")),
            "password or keytab of bob@TEST.LOCAL is wrong",
        ),
        (
            consume_sample("SASL", &kerberos("nobody", "password=wrong-secret")),
            "does not know the principal nobody@TEST.LOCAL",
        ),
        (
            consume_sample(
                "SASL",
                &with(kerberos("bob", "password=bob-secret"), "sasl.kerberos.service_name=x"),
            ),
            "does not know the service x/localhost",
        ),
        (mallory.replace(&SAMPLE.name, &topic.name), "access to the topic is denied"),
        (
            format!("{ungrouped} -g {} {}", topic.group, rest.split_once(' ').unwrap().1),
            "access to the group is denied",
        ),
    ]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_token_that_the_broker_takes_is_named_when_it_hangs_up() {
    let expired = bearer(format!("token={}", token("app", -50)));
    let settings = with(expired, &format!("tls.ca={}", secret("root.pem")));
    if broker_is_from(3, 3) {
        let (_, log) = kafletch(&consume_sample("SASLTLS", &settings)).exits_with(1);
        assert!(log.lines().last().unwrap().contains("the token has expired"), "{log}");
    } else {
        // These never end such a session (KAFKA-13848).
        assert_logs_in("SASLTLS", &settings);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_login_is_not_repeated_at_the_start_and_only_slowly_later() {
    let proxy = Proxy::to(&listener("SASL"));
    try_sample(&proxy.address, security(&password("plain", "alice", "wrong-secret")))
        .await
        .unwrap_err();
    assert_eq!(proxy.frames(ApiKey::SaslHandshake, true).len(), 1);

    let (topic, file) = (Topic::new(20), NamedTempFile::new().unwrap());
    fs::write(&file, token("app", 600)).unwrap();
    let from_file = security(&bearer(format!("token_file={}", file.path().display())));
    let input = connect(topic.input().brokers([&proxy.address]).security(from_file)).await;
    fs::write(&file, token("app", -50)).unwrap();
    proxy.rule(|frame| if frame.api == ApiKey::Fetch { Action::Cut(0) } else { Action::Pass });
    assert!(matches!(next_error(&input).await, Error::Login { .. }));
    proxy.forget();
    tokio::time::sleep(millis(4000)).await;
    assert!(proxy.frames(ApiKey::SaslHandshake, true).len() <= 2);

    proxy.pass_all();
    fs::write(&file, token("app", 600)).unwrap();
    topic.fill(0..1);
    soon(async { while input.read().await.is_err() {} }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_account_is_not_tried_again_for_each_broker() {
    let endpoint = TokenEndpoint::start(600, false);
    let wrong = security(&with(endpoint.settings(), "sasl.oauth.client_secret=wrong-secret"));
    let config = SAMPLE
        .input()
        .brokers([listener("SASL"), listener("REAUTH")])
        .security(wrong)
        .build()
        .unwrap();
    for outcome in join_all([(); 4].map(|()| KafkaInput::connect(config.clone()))).await {
        assert!(matches!(outcome, Err(Error::Login { .. })));
    }
    assert_eq!(endpoint.requests.lock().unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn logins_tokens_and_tickets_are_renewed_unnoticed_also_around_a_slow_join() {
    let endpoint = TokenEndpoint::start(20, false);
    let logins = [
        password("plain", "alice", "alice-secret"),
        password("scram-sha-512", "alice", "alice-secret"),
        endpoint.settings(),
        kerberos("brief", "password=brief-secret"),
    ];
    let (topic, _) = (Topic::filled(5, 5), &*SAMPLE);
    let proxy = Proxy::to(&listener("REAUTH"));
    // This member keeps the others' joins waiting for longer than their logins last.
    let slow = connect(topic.member()).await;
    let (_, ack) = next(&slow).await;
    let join = |settings| {
        connect(
            topic
                .member()
                .brokers([&proxy.address])
                .security(security(settings))
                .auto_commit_interval_ms(200),
        )
    };
    let members = join_all(logins.iter().map(|settings| join(&settings[..]))).await;
    tokio::time::sleep(millis(7000)).await;
    ack.ack();
    take(&slow, 5 - ack.segments().len()).await;
    eventually("all five share", || {
        members.iter().chain([&slow]).all(|member| owned(member).len() == 1)
    });

    let kdc_log = format!("{}/kdc/requests.log", shared("KAFKA_DIR"));
    let tickets =
        || fs::read_to_string(&kdc_log).unwrap().matches("brief@TEST.LOCAL for kafka/").count();
    let tickets_before = tickets();
    std::thread::scope(|scope| {
        scope.spawn(|| Producer::java(&topic, json!({})).fill(5..505, json!({"rate": 50})));
        let reads = join_all(members.iter().map(|member| take(member, 100)));
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(reads));
    });
    eventually("logins, tokens and tickets are renewed", || {
        proxy.frames(ApiKey::SaslHandshake, true).len() > 9 * members.len()
            && endpoint.requests.lock().unwrap().len() >= 2
            && tickets() >= tickets_before + 2
    });
    // Metadata, the group and fetching each have a connection, and none had to be made again.
    assert_eq!(connections_through(&proxy), 3 * members.len());
    assert!(members.iter().all(|member| member.stats().partitions_lost == 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_short_session_is_not_renewed_sooner_than_the_broker_allows() {
    let (topic, proxy) = (Topic::new(1), Proxy::to(&listener("REAUTH")));
    // What the broker says of a token that is about to expire.
    proxy.rule(|frame| {
        if frame.is(ApiKey::SaslAuthenticate, false) {
            frame.edit(|answer: &mut SaslAuthenticateResponse| answer.session_lifetime_ms = 200);
        }
        Action::Pass
    });
    let login = security(&password("plain", "alice", "alice-secret"));
    let input = connect(topic.input().brokers([&proxy.address]).security(login)).await;
    let verdicts = || {
        let answers = proxy.frames(ApiKey::SaslHandshake, false);
        Vec::from_iter(answers.iter().map(|it| it.decode::<SaslHandshakeResponse>().error_code))
    };
    eventually("several renewals", || verdicts().len() >= 8);
    topic.fill(0..1);
    take(&input, 1).await;
    assert!(verdicts().iter().all(|code| *code == 0), "{:?}", verdicts());
    assert_eq!(connections_through(&proxy), 2, "one for metadata and one for fetching");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_provider_is_asked_again_after_a_failure_and_then_its_token_is_kept() {
    let calls = Arc::<AtomicUsize>::default();
    assert_eq!(
        try_sample(&listener("SASL"), Security::new().token_provider(Counting(calls.clone())))
            .await,
        Ok(())
    );
    assert_eq!(calls.load(Ordering::Relaxed), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn property_files_of_both_clients_work() {
    let (dir, endpoint) = (TempDir::new().unwrap(), TokenEndpoint::start(600, false));
    let (root, module) = (secret("root.pem"), "org.apache.kafka.common.security");
    let sasl_tls =
        format!("bootstrap.servers={}\nsecurity.protocol=SASL_SSL\n", listener("SASLTLS"));
    let java = format!("{sasl_tls}ssl.truststore.type=PEM\nssl.truststore.location={root}\n");
    let inline = |name| secret_text(name).replace('\n', " \\\n  ");
    for text in [
        format!(
            "{java}sasl.mechanism=SCRAM-SHA-512\n\
             sasl.jaas.config={module}.scram.ScramLoginModule required \\\n username='alice' password=\"alice-secret\";"
        ),
        format!(
            "{java}sasl.mechanism=OAUTHBEARER\n\
             sasl.oauthbearer.header.urlencode=true\n\
             sasl.oauthbearer.token.endpoint.url={}\n\
             sasl.jaas.config={module}.oauthbearer.OAuthBearerLoginModule required \
             clientId=app clientSecret=\"a+b-secret\";",
            endpoint.url
        ),
        format!(
            "{java}sasl.kerberos.service.name=kafka\n\
             sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
             useKeyTab=true keyTab=\"{}\" principal=\"app/aes256-cts\";",
            secret("aes256-cts.keytab")
        ),
        format!(
            "{sasl_tls}ssl.ca.location={root}\n\
             sasl.mechanisms=PLAIN\n\
             sasl.username=alice\n\
             sasl.password=${{env:PASSWORD}}"
        ),
        format!(
            "bootstrap.servers={}\nsecurity.protocol=SSL\n\
             ssl.truststore.certificates={}\n\
             ssl.keystore.key={}\n\
             ssl.keystore.certificate.chain={}",
            listener("MTLS"),
            inline("root.pem"),
            inline("client-ec.key"),
            inline("client-ec.chain")
        ),
    ] {
        fs::write(
            dir.path().join("client.properties"),
            format!("no.such.key=a\nstray-secret\n{text}\n"),
        )
        .unwrap();
        let mut command =
            kafletch(&format!("-vv consume -F client.properties -t {} --until end", SAMPLE.name));
        let (rows, log) = command
            .env("PASSWORD", "alice-secret")
            .env("KRB5_CONFIG", secret("krb5.conf"))
            .current_dir(&dir)
            .exits_with(0);
        assert!(
            rows.lines().count() == 10
                && log.contains("client.properties:1: `no.such.key` is no property"),
            "{log}"
        );
        assert_no_secret(&log);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_writer_logs_in_and_hears_what_it_is_denied() {
    let (topic, denied) = (Topic::new(1), Topic::new(1));
    let as_user = |user: &str, builder: OutputConfigBuilder| {
        let security = trusting().sasl(SaslMechanism::Plain, user, format!("{user}-secret"));
        builder.brokers([listener("SASLTLS")]).security(security).build().unwrap()
    };
    let output =
        KafkaOutput::connect(as_user("alice", topic.transactional_output())).await.unwrap();
    write(&output, "over TLS").await.unwrap();
    output.commit().await.unwrap();
    assert_eq!(texts(&topic.settled_oracle()), ["over TLS"]);

    for (kind, name, config) in [
        ("topic", &denied.name, denied.output()),
        ("transactional_id", &topic.name, topic.transactional_output()),
    ] {
        topic.admin("deny", json!({"user": "mallory", "type": kind, "resource": name}));
        let error = KafkaOutput::connect(as_user("mallory", config)).await.unwrap_err().to_string();
        assert!(
            error.contains(&format!("access to the {} is denied", kind.replace('_', " "))),
            "{error}"
        );
    }
}
