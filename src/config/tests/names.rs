use std::collections::BTreeSet;

use super::*;
use crate::config::keys;
use crate::config::table::Use;

#[test]
fn no_key_is_listed_twice() {
    let mut seen = BTreeSet::new();
    for key in keys::all() {
        assert!(seen.insert(key.name), "{}", key.name);
        if let Use::Sets(setting) = key.usage {
            assert_eq!(keys::find(setting).unwrap().usage, key.usage);
        }
    }
}

/// The Java client's keys are checked against its own classes, in `tests/kafka/cli_settings.rs`.
#[test]
fn every_librdkafka_key_is_known_and_its_default_is_valid() {
    let list = include_str!("../../../tests/settings/librdkafka-keys.txt");
    let keys: Vec<_> = list
        .lines()
        .skip(1)
        .map(|line| line.split_once('=').unwrap())
        .collect();
    assert!(keys.len() > 190);
    for (name, default) in keys {
        let key = keys::find(name).unwrap_or_else(|| panic!("{name} is unknown"));
        if !default.is_empty() {
            let outcome = with("").set(key.name, default).build();
            assert!(outcome.is_ok(), "{name}={default}: {outcome:?}");
        }
    }
}

#[test]
fn keys_that_cannot_matter_change_nothing() {
    let lines = "group.id=g\nauto.offset.reset=earliest\nkey.serializer=x.Y\nschema.registry.ssl.key.password=p
        interceptor.classes=\nssl.truststore.type=jks\nssl.protocol=TLSv1.2\nssl.protocol=SSL";
    assert_eq!(shown(with(lines)), shown(with("")));
}

#[test]
fn a_key_that_would_change_cost_or_behaviour_gets_a_warning() {
    for (key, default, other) in [
        ("partitioner.availability.timeout.ms", "0", "5000"),
        ("partitioner.adaptive.partitioning.enable", "true", "false"),
        ("metadata.cluster.check.enable", "true", "false"),
        ("sasl.login.connect.timeout.ms", "", "60000"),
        ("sasl.login.read.timeout.ms", "", "60000"),
        ("queue.buffering.max.messages", "100000", "10"),
        ("broker.address.family", "any", "v4"),
    ] {
        let warnings = |value| built(&format!("partitioner=jump\n{key}={value}")).warnings;
        assert_eq!(warnings(default), [""; 0]);
        assert!(warnings(other)[0].starts_with(&format!("{key} has no effect: ")));
    }
}

#[test]
fn a_misspelt_key_suggests_the_right_one() {
    for (wrong, right) in [
        ("bootstrap.server", "bootstrap.servers"),
        ("boostrap-servers", "bootstrap.servers"),
        ("KAFKA_BOOTSTRAP_SERVERS", "bootstrap.servers"),
        ("producer.linger.ms", "linger.ms"),
        ("linger", "linger.ms"),
        ("lingr.ms", "linger.ms"),
        ("ack", "acks"),
        ("enable.idempotency", "enable.idempotence"),
        ("secruity.protocol", "security.protocol"),
        ("sasl.jass.config", "sasl.jaas.config"),
        ("ssl.trustore.location", "ssl.truststore.location"),
    ] {
        refused(
            with("").set(wrong, "x"),
            &[wrong, &format!("did you mean {right}?")],
        );
    }
    for guarded in ["ssl.enabled", "sasl.login.name", "spool.directory"] {
        refused(with("").set(guarded, "x"), &["unknown setting", guarded]);
    }
}

#[test]
fn keys_of_other_programs_are_passed_over_with_one_warning() {
    let lines = "ssl.client.auth=required\nzookeeper.connect=z:2181\ngroup.id=g\ntopic=orders
        listener.name.ssl.ssl.keystore.password=hunter2\nmy.app.password = hunter2\nMY_FLAG=
        consumer.security.protocol=SSL\nproducer.acks=0\nacks=all\nkey.serializer=x.Y";
    assert_eq!(shown(with(lines)), shown(with("")));
    assert_eq!(
        built(lines).warnings(),
        [
            "passed over, as no producer has them: MY_FLAG, consumer.security.protocol, group.id, \
          listener.name.ssl.ssl.keystore.password, my.app.password, producer.acks, ssl.client.auth, \
          topic, zookeeper.connect"
        ]
    );
    assert!(!format!("{:?}", with(lines)).contains("hunter2"));

    let many = |count| {
        (0..count)
            .map(|n| format!("app.key{n}=1\n"))
            .collect::<String>()
    };
    assert!(built(&many(400)).warnings()[0].ends_with(" and 380 more"));
    refused(with(&many(40_000)), &["more than 4000 keys"]);
}

#[test]
fn a_key_that_asks_for_something_missing_says_so() {
    for (key, value, reason) in [
        (
            "transaction.two.phase.commit.enable",
            "true",
            "two-phase commit is not supported",
        ),
        ("interceptor.classes", "x.Y", "cannot be loaded"),
        (
            "sasl.oauthbearer.assertion.private.key.passphrase",
            "hunter2",
            "callback",
        ),
        (
            "enable.ssl.certificate.verification",
            "false",
            "always verified",
        ),
        (
            "ssl.cipher.suites",
            "TLS_AES_256_GCM_SHA384",
            "cannot be chosen",
        ),
        ("ssl.keystore.type", "PKCS11", "must be PEM"),
        ("ssl.protocol", "TLSv1.1", "TLSv1.2"),
    ] {
        let message = refused(with("").set(key, value), &[key, reason]);
        assert!(!message.contains("hunter2"));
    }
}

#[test]
fn security_settings_without_a_protocol_are_refused() {
    for key in keys::all() {
        let is_security = key.name.starts_with("ssl.") || key.name.starts_with("sasl.");
        // Templates set a store's password, or tune a login, whatever the protocol.
        let is_store_password = key.name.starts_with("ssl.") && key.name.ends_with(".password");
        let tuning =
            "class scope urlencode extensions name cmd relogin principal oauthbearer.config";
        let is_tuning = is_store_password || tuning.split(' ').any(|end| key.name.ends_with(end));
        if is_security && !is_tuning && matches!(key.usage, Use::Sets(_)) {
            let message = refused(
                with("").set(key.name, "hunter2"),
                &[key.name, "security.protocol is not set"],
            );
            assert!(!message.contains("hunter2"));
        }
    }
    for (protocol, line) in [
        ("PLAINTEXT", "sasl.password=p"),
        ("SSL", "sasl.password=p"),
        ("SASL_PLAINTEXT", "ssl.ca.location=ca.pem"),
    ] {
        refused(
            with(line).set("security.protocol", protocol),
            &[protocol, "add security.protocol=SASL_SSL"],
        );
    }
    refused(
        with("").sasl_plain("u", "p"),
        &["security.protocol is not set"],
    );
}
