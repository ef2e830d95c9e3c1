//! TLS: chains, host names, and every form that keys and certificates come in.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// Makes files from the broker's with OpenSSL and keytool.
struct Workshop(TempDir);

impl Workshop {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// The command runs among the broker's files, and writes `$OUT`. Gives that path.
    fn make(&self, command: &str) -> String {
        let path = self.0.path().join(unique("file")).display().to_string();
        Command::new("bash")
            .args(["-ec", command])
            .current_dir(secret(""))
            .env("OUT", &path)
            .succeeds();
        path
    }
}

fn config_error(security: Security) -> String {
    let error = InputConfig::builder()
        .brokers(["b"])
        .topics(["t"])
        .security(security)
        .build()
        .unwrap_err()
        .to_string();
    assert_no_secret(&error);
    error
}

async fn assert_reads(listener_name: &str, security: Security, case: &str) {
    assert_eq!(
        try_sample(&listener(listener_name), security).await,
        Ok(()),
        "{listener_name}, {case}"
    );
}

const PASSWORD: &str = "-passout pass:key-secret";

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_client_key_works_under_both_tls_versions_with_its_chain() {
    for name in ["rsa", "ec", "p384", "ed25519", "v1"] {
        let identity = trusting().tls_identity(
            secret(&format!("client-{name}.chain")),
            secret(&format!("client-{name}.key")),
        );
        assert_reads("MTLS", identity.clone().set("tls.versions", "1.3"), name).await;
        assert_reads("TLS12", identity, name).await;
    }
    assert_reads("SSL", trusting().set("tls.versions", "1.2"), "RSA under 1.2").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_form_of_key_works_as_a_file_and_inline() {
    let workshop = Workshop::new();
    for (name, conversion) in [
        ("rsa", "rsa -traditional"),
        ("ec", "ec"),
        ("rsa", "pkcs8 -topk8 -nocrypt"),
        ("rsa", &format!("pkcs8 -topk8 -v2 aes-256-cbc {PASSWORD}")),
        ("ec", &format!("pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1 {PASSWORD}")),
        ("ec", &format!("pkcs8 -topk8 -scrypt -scrypt_N 1024 {PASSWORD}")),
        ("rsa", &format!("rsa -traditional -aes128 {PASSWORD}")),
        ("rsa", &format!("rsa -traditional -des3 {PASSWORD}")),
        ("ec", &format!("ec -aes192 {PASSWORD}")),
        ("ec", &format!("ec -aes256 {PASSWORD}")),
    ] {
        let key = workshop.make(&format!("openssl {conversion} -in client-{name}.key -out $OUT"));
        let chain = secret(&format!("client-{name}.chain"));
        let with = |ca: String, chain: String, key: String| {
            Security::new()
                .tls_ca(ca)
                .tls_identity(chain, key)
                .set("tls.key_password", "key-secret")
        };
        let text = |path: &String| fs::read_to_string(path).unwrap();
        assert_reads("MTLS", with(secret_text("root.pem"), text(&chain), text(&key)), conversion)
            .await;
        assert_reads("MTLS", with(secret("root.pem"), chain.clone(), key.clone()), conversion)
            .await;
        if conversion.contains(PASSWORD) {
            let identity = trusting().tls_identity(chain, key);
            assert!(config_error(identity.clone()).contains("its password is not set"));
            assert!(
                config_error(identity.set("tls.key_password", "wrong-secret"))
                    .contains("the password is wrong")
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pem_works_as_people_paste_it() {
    let workshop = Workshop::new();
    let key = fs::read_to_string(
        workshop.make(&format!("openssl ec -aes256 {PASSWORD} -in client-ec.key -out $OUT")),
    )
    .unwrap();
    // One text for all: the chain upside down, a stranger among it, and the key in the middle.
    let bundle = [
        secret_text("intermediate.pem"),
        secret_text("stranger.pem"),
        key,
        secret_text("client-ec.pem"),
    ]
    .concat();
    let roots = secret_text("stranger.pem") + &secret_text("root.pem");
    let manglings: [(&str, Rewrite); 7] = [
        ("CRLF", |text| text.replace('\n', "\r\n")),
        ("a BOM", |text| format!("\u{feff}{text}")),
        ("indented", |text| format!("    {}", text.replace('\n', "\n\t  "))),
        ("written-out newlines", |text| text.replace('\n', "\\r\\n")),
        ("folded", |text| text.replace('\n', " ")),
        ("text around", |text| format!("Bag Attributes\n  subject=CN = é\n{text}and more")),
        ("quoted", |text| format!("\"{}\"", text.trim())),
    ];
    for (name, mangle) in manglings {
        let inline = [mangle(&roots), mangle(&bundle)];
        let files = inline.clone().map(|text| {
            let path = workshop.make("touch $OUT");
            fs::write(&path, text).map(|()| path).unwrap()
        });
        for [ca, key] in [inline, files] {
            assert_reads(
                "MTLS",
                Security::new()
                    .tls_ca(ca)
                    .set("tls.key", key)
                    .set("tls.key_password", "key-secret"),
                name,
            )
            .await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pkcs12_jks_and_der_files_work() {
    let workshop = Workshop::new();
    let export = format!(
        "openssl pkcs12 -export -inkey client-rsa.key -in client-rsa.chain -name me {PASSWORD} -out $OUT"
    );
    let pkcs12 = workshop.make(&export);
    let import = format!(
        "keytool -importkeystore -srckeystore {pkcs12} -srcstorepass key-secret -destkeystore $OUT"
    );
    let trust = "keytool -importcert -noprompt -file root.pem -keystore $OUT -storepass trust-secret -storetype";
    for (ca, key) in [
        (workshop.make(&format!("{trust} PKCS12")), pkcs12),
        (
            workshop.make("openssl x509 -in root.pem -outform DER -out $OUT"),
            workshop.make(&format!("{export} -legacy")),
        ),
        (
            workshop.make(&format!("{trust} JKS")),
            workshop.make(&format!(
                "{import} -deststoretype JKS -deststorepass störe-secret \
                 -alias me -destkeypass key-secret"
            )),
        ),
    ] {
        let stores =
            Security::new().tls_ca(ca).set("tls.ca_password", "trust-secret").set("tls.key", &key);
        assert_reads("MTLS", stores.clone().set("tls.key_password", "key-secret"), &key).await;
        assert!(
            config_error(stores.set("tls.key_password", "wrong-secret"))
                .contains("the password is wrong")
        );
    }
    let der =
        workshop.make("openssl pkcs8 -topk8 -nocrypt -in client-ec.key -outform DER -out $OUT");
    assert_reads("MTLS", trusting().tls_identity(secret("client-ec.chain"), der), "DER").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_other_form_is_named_with_its_remedy() {
    let workshop = Workshop::new();
    for (command, expected) in [
        (
            &*format!(
                "openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES {PASSWORD} -in client-ec.key -out $OUT"
            ),
            "`openssl pkcs8 -topk8 -v2",
        ),
        (
            &format!("openssl ec -camellia256 {PASSWORD} -in client-ec.key -out $OUT"),
            "\"CAMELLIA-256-CBC\", which is not supported",
        ),
        (
            "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521 -out $OUT",
            "P-256, P-384 or Ed25519",
        ),
        (
            "sed 's/PRIVATE/OPENSSH PRIVATE/' client-ec.key >$OUT",
            "an OpenSSH key; convert it with `ssh-keygen",
        ),
        (
            "openssl crl2pkcs7 -nocrl -certfile root.pem -out $OUT",
            "PKCS#7 bundle; convert it with `openssl pkcs7",
        ),
        (
            "keytool -importcert -noprompt -file root.pem -keystore $OUT -storepass trust-secret -storetype JCEKS",
            "a JCEKS store; convert it",
        ),
        ("base64 client-ec.key >$OUT", "`base64 -d"),
        ("head -c 100 client-ec.key >$OUT", "without its END line"),
        ("sed '2s/./!/' client-ec.key >$OUT", "not base64"),
        ("cp client-ec.pem $OUT", "holds no private key"),
        ("cp client-rsa.key $OUT", "`security.tls.key` does not match the certificate"),
    ] {
        let identity = trusting().tls_identity(secret("client-ec.chain"), workshop.make(command));
        let error = config_error(identity.set("tls.key_password", "key-secret"));
        assert!(error.contains(expected), "{command}: {error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_wrong_with_tls_is_named_within_15_seconds() {
    let ca = format!("tls.ca={}", secret("root.pem"));
    let identity = |cert: &str, key: &str| {
        [ca.clone(), format!("tls.cert={}", secret(cert)), format!("tls.key={}", secret(key))]
    };
    let (only_ca, by_ip) =
        ([ca.clone()], |arguments: String| arguments.replace("localhost", "127.0.0.1"));
    // Older brokers garble the alerts that say why.
    let sends_alerts = broker_is_from(4, 0);
    assert_startup_errors(&[
        (
            consume_sample("SSL", &[format!("tls.ca={}", secret("stranger.pem"))]),
            "not signed by a CA that is trusted",
        ),
        (consume_sample("SSL", &["protocol=ssl".into()]), "not signed by a CA that is trusted"),
        (consume_sample("WRONGNAME", &only_ca), "not valid for name \"localhost\""),
        // The bootstrap address passes, and the one that the broker advertises does not.
        (by_ip(consume_sample("WRONGNAME", &only_ca)), "not valid for name \"localhost\""),
        (consume_sample("EXPIRED", &only_ca), "certificate expired"),
        (consume_sample("OLDCERT", &only_ca), "X.509 version 1 certificate"),
        (consume_sample("SSL", &[]), "the port speaks TLS"),
        (consume_sample("PLAINTEXT", &only_ca), "may not speak TLS"),
        (
            consume_sample("MTLS", &only_ca),
            if sends_alerts { "wants a valid client certificate" } else { "client certificate" },
        ),
        (
            consume_sample("MTLS", &identity("client-ec.pem", "client-ec.key")),
            if sends_alerts { "wants a valid client certificate" } else { "client certificate" },
        ),
        (consume_sample("TLS12", &identity("stranger.pem", "stranger.key")), "client certificate"),
        (
            consume_sample("TLS12", &[ca.clone(), "tls.versions=1.3".into()]),
            if sends_alerts { "speaks none of `tls.versions`" } else { "`tls.versions`" },
        ),
    ]);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_brokers_bad_certificate_does_not_keep_the_others_from_being_asked() {
    for _ in 0..8 {
        assert_eq!(
            try_sample(&format!("{},{}", listener("EXPIRED"), listener("SSL")), trusting()).await,
            Ok(())
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_roots_may_be_a_folder() {
    let workshop = Workshop::new();
    let folder = workshop.make("mkdir $OUT; cp stranger.pem root.pem broker.keytab $OUT");
    assert_reads("SSL", Security::new().tls_ca(folder), "").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_may_name_just_an_ip_address() {
    assert_reads("IPONLY", trusting(), "").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn skipping_checks_warns_and_still_presents_the_client_certificate() {
    let identity = [
        format!("tls.cert={}", secret("client-ec.chain")),
        format!("tls.key={}", secret("client-ec.key")),
    ];
    for name in ["MTLS", "TLS12", "EXPIRED", "OLDCERT"] {
        let settings = [&identity[..], &["tls.insecure_skip_verify=true".into()]].concat();
        let (rows, warning) =
            kafletch(&format!("-vv {}", consume_sample(name, &settings))).exits_with(0);
        assert_no_secret(&warning);
        assert!(
            rows.lines().count() == 10 && warning.contains("anyone on the way"),
            "{name}: {warning}"
        );
    }
    let any_name = |security: Security| security.set("tls.insecure_skip_host_name", "true");
    assert_reads("WRONGNAME", any_name(trusting()), "").await;
    let untrusted = try_sample(
        &listener("WRONGNAME"),
        any_name(Security::new().tls_ca(secret("stranger.pem"))),
    )
    .await;
    assert!(matches!(untrusted, Err(Error::Tls { .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_ca_the_systems_roots_are_trusted_and_else_bundled_ones() {
    let with_roots = |file: &str, code| {
        let mut command = kafletch(&format!("-v {}", consume_sample("SSL", &["tls=".into()])));
        command.env("SSL_CERT_FILE", file).env("SSL_CERT_DIR", "/no/such").exits_with(code).1
    };
    assert!(!with_roots(&secret("root.pem"), 0).contains("bundled"));
    assert!(with_roots("/no/such", 1).contains("the bundled ones are trusted"));
}

#[tokio::test(flavor = "multi_thread")]
async fn rotated_files_are_read_again_on_the_next_connection() {
    let workshop = Workshop::new();
    let (cert, key) =
        (workshop.make("cp stranger.pem $OUT"), workshop.make("cp stranger.key $OUT"));
    let config = SAMPLE
        .input()
        .brokers([listener("TLS12")])
        .security(trusting().tls_identity(&cert, &key))
        .build()
        .unwrap();
    let connects = async || KafkaInput::connect(config.clone()).await.is_ok();
    assert!(!connects().await);
    fs::copy(secret("client-ec.chain"), &cert)
        .and(fs::copy(secret("client-ec.key"), &key))
        .unwrap();
    assert!(connects().await);
    // Halfway through the next rotation, the last good pair still serves.
    fs::copy(secret("client-rsa.chain"), &cert).unwrap();
    assert!(connects().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_callers_own_cryptography_is_used() {
    let mut provider = rustls_graviola::default_provider();
    assert_reads("SSL", trusting().crypto_provider(provider.clone().into()), "").await;
    provider.cipher_suites.retain(|suite| suite.tls13().is_some());
    let refused = try_sample(&listener("TLS12"), trusting().crypto_provider(provider.into())).await;
    assert!(refused.unwrap_err().to_string().contains("`tls.versions`"));
}

#[cfg(target_arch = "x86_64")]
#[tokio::test(flavor = "multi_thread")]
async fn an_old_cpu_reads_plaintext_and_is_told_the_way_to_tls() {
    let on_old_cpu =
        |arguments: String| wrapped(&["qemu-x86_64", "-cpu", "Westmere"], &kafletch(&arguments));
    assert_eq!(on_old_cpu(consume_sample("PLAINTEXT", &[])).succeeds().lines().count(), 10);
    let mut with_tls =
        on_old_cpu(consume_sample("SSL", &[format!("tls.ca={}", secret("root.pem"))]));
    match cfg!(feature = "ring") {
        true => assert_eq!(with_tls.succeeds().lines().count(), 10),
        false => assert!(with_tls.exits_with(2).1.contains("`--features ring`")),
    }
}
