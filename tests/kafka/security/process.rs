//! The system's roots and the log belong to a whole process, so this test runs itself in another.

use std::env;
use std::path::Path;
use std::process::Command;

use batchwright::config::{OAuthToken, ScramMechanism};
use testbed::USER;

use super::sasl::WRONG_PASSWORD;
use super::*;

const NAME: &str = "security::process::system_roots_are_the_default_and_logs_hold_no_secret";
/// Set for the child: the broker's address, a space, and a topic.
const TARGET: &str = "BATCHWRIGHT_TEST_TARGET";
const TOKEN: &str = "an-opaque-token";

#[test]
fn system_roots_are_the_default_and_logs_hold_no_secret() {
    if let Ok(target) = env::var(TARGET) {
        return send_with_each_login(&target);
    }
    let (kafka, files) = (secured(), secured().certificates());
    let topic = kafka.new_topic("system-roots", 1, &[]);
    let log_with_roots = |roots: &Path| {
        let child = Command::new(env::current_exe().unwrap())
            .args([NAME, "--exact", "--nocapture"])
            .env(
                TARGET,
                format!("{} {topic}", kafka.address(Listener::SaslSsl)),
            )
            .env("SSL_CERT_FILE", roots)
            .env_remove("SSL_CERT_DIR")
            .output()
            .unwrap();
        let log = String::from_utf8([child.stdout, child.stderr].concat()).unwrap();
        assert!(child.status.success(), "{log}");
        log
    };

    assert!(log_with_roots(&files.other_ca).contains("is not trusted"));
    assert_eq!(kafka.end_offsets(&topic), [0]);

    let log = log_with_roots(&files.ca);
    assert_eq!(kafka.read(&topic).len(), 2);
    assert!(
        log.contains("DEBUG") && log.contains("authentication failed"),
        "{log}"
    );
    for secret in [PASSWORD, WRONG_PASSWORD, TOKEN] {
        assert!(!log.contains(secret), "{log}");
    }
}

/// Two logins are right and three are wrong.
fn send_with_each_login(target: &str) {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .init();
    let (address, topic) = target.split_once(' ').unwrap();
    let base = || {
        Config::builder()
            .bootstrap_servers(address)
            .set("security.protocol", "SASL_SSL")
    };
    for settings in [
        base().sasl_plain(USER, PASSWORD),
        base().sasl_scram(ScramMechanism::Sha256, USER, PASSWORD),
        base().sasl_plain(USER, WRONG_PASSWORD),
        base().sasl_scram(ScramMechanism::Sha512, USER, WRONG_PASSWORD),
        base().sasl_oauthbearer(|| Ok(OAuthToken::new(TOKEN))),
    ] {
        println!("{settings:?}");
        let producer = start(settings);
        let sent = producer.send(topic, Record::new("hello"));
        println!("{:?}", sent.and_then(|delivery| delivery.wait()));
    }
}
