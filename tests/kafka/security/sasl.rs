use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use batchwright::config::{OAuthToken, ScramMechanism};
use testbed::{REAUTH_MS, UNICODE_USER, USER};

use super::*;

pub const WRONG_PASSWORD: &str = "not-the-password";

/// The three mechanisms that take a password.
fn logins(listener: Listener, user: &str, password: &str) -> [ConfigBuilder; 3] {
    [
        on(listener).sasl_plain(user, password),
        on(listener).sasl_scram(ScramMechanism::Sha256, user, password),
        on(listener).sasl_scram(ScramMechanism::Sha512, user, password),
    ]
}

/// An unsigned JSON web token that expires `seconds` from now.
fn token(seconds: f64) -> OAuthToken {
    let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() + seconds;
    let claims = format!(r#"{{"sub":"{USER}","exp":{expiry}}}"#);
    let [header, claims] = [r#"{"alg":"none"}"#, &claims].map(|part| URL_SAFE_NO_PAD.encode(part));
    OAuthToken::new(format!("{header}.{claims}."))
}

#[test]
fn every_mechanism_with_and_without_tls() {
    for listener in [Listener::SaslPlaintext, Listener::SaslSsl] {
        for settings in logins(listener, USER, PASSWORD) {
            assert_works(settings);
        }
        let with_extension = || Ok(token(600.0).extension("logicalCluster", "one"));
        assert_works(on(listener).sasl_oauthbearer(with_extension));
    }
}

#[test]
fn a_password_is_not_normalised() {
    for settings in logins(Listener::SaslPlaintext, UNICODE_USER, UNICODE_PASSWORD) {
        assert_works(settings);
    }
}

#[test]
fn a_java_clients_properties_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("client.properties");
    let text = format!(
        "bootstrap.servers={}\r\nsecurity.protocol=SASL_SSL\r\nsasl.mechanism=SCRAM-SHA-512\r\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\r\n  \
         username=\"{USER}\" password=\"{PASSWORD}\";\r\n\
         ssl.truststore.type=PEM\r\nssl.truststore.location={}\r\ncompression.type=lz4\r\n",
        secured().address(Listener::SaslSsl),
        secured().certificates().ca.display(),
    );
    std::fs::write(&path, text).unwrap();
    assert_works(Config::builder().properties_file(&path));
}

#[test]
fn a_wrong_password() {
    thread::scope(|scope| {
        for settings in logins(Listener::SaslSsl, USER, WRONG_PASSWORD) {
            scope.spawn(|| {
                let error = assert_fails(settings, ErrorKind::Authentication, "nvalid");
                assert_eq!(error.broker_code(), Some(58));
            });
        }
    });
}

#[test]
fn an_expired_token_and_a_failing_callback() {
    let settings = || on(Listener::SaslPlaintext);
    let expired = settings().sasl_oauthbearer(|| Ok(token(-600.0)));
    assert_fails(expired, ErrorKind::Authentication, "invalid_token");
    let failing = settings().sasl_oauthbearer(|| Err("the vault is sealed".into()));
    let error = assert_fails(failing, ErrorKind::Authentication, "the vault is sealed");
    let source = std::error::Error::source(&error).map(ToString::to_string);
    assert_eq!(source.as_deref(), Some("the vault is sealed"));
    assert!(!error.is_retriable());
}

#[test]
fn a_denied_topic() {
    let settings = on(Listener::SaslSsl).sasl_plain(USER, PASSWORD);
    let error = assert_fails(settings, ErrorKind::Authorization, DENIED_TOPIC);
    assert_eq!(error.broker_code(), Some(29));
}

#[test]
fn no_login_where_one_is_needed() {
    let settings = at(secured().address(Listener::SaslSsl), "SSL");
    let error = assert_fails(
        settings,
        ErrorKind::Authentication,
        "security.protocol=SASL_SSL",
    );
    assert!(error.message().contains("SCRAM-SHA-512"), "{error}");
}

#[test]
fn a_login_where_none_is_taken() {
    let settings = at(secured().bootstrap(), "SASL_PLAINTEXT").sasl_plain(USER, PASSWORD);
    assert_fails(settings, ErrorKind::Authentication, "takes no SASL login");
}

/// Sends without pause through three sessions, idles through a fourth, and sends again.
fn assert_outlives_sessions(settings: ConfigBuilder) {
    let session = Duration::from_millis(REAUTH_MS);
    let topic = secured().new_topic("renewed", 1, &[]);
    let producer = start(settings);
    let mut sent = 0u32;
    let mut send = || {
        producer
            .enqueue(&topic, Record::new(&sent.to_be_bytes()))
            .unwrap();
        sent += 1;
    };
    send();
    let until = Instant::now() + 3 * session;
    while Instant::now() < until {
        send();
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(session);
    send();
    producer.flush().unwrap();

    assert!(producer.metrics().reconnects >= 2);
    let read = secured()
        .read(&topic)
        .into_iter()
        .map(|record| record.value.unwrap());
    assert!(read.eq((0..sent).map(u32::to_be_bytes)));
}

#[test]
fn sessions_that_the_broker_limits_are_renewed_with_no_record_lost() {
    let [plain, _, _] = logins(Listener::SaslPlaintextReauth, USER, PASSWORD);
    let [_, _, scram] = logins(Listener::SaslSslReauth, USER, PASSWORD);
    thread::scope(|scope| {
        scope.spawn(|| assert_outlives_sessions(plain));
        assert_outlives_sessions(scram);
    });
}

#[test]
fn tokens_are_renewed_through_an_outage_of_their_provider() {
    let calls = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&calls);
    let provider = move || match counted.fetch_add(1, Ordering::Relaxed) {
        3..=6 => Err("the provider is down".into()),
        _ => Ok(token(600.0)),
    };
    assert_outlives_sessions(on(Listener::SaslSslReauth).sasl_oauthbearer(provider));
    assert!(calls.load(Ordering::Relaxed) > 7);
}
