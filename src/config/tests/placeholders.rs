//! `${provider:...}`. The environment's are read from variables that cargo sets for tests.

use std::fs;
use std::time::Duration;

use tempfile::TempDir;

use super::*;

const PROVIDERS: &str = "config.providers=env, file,dir
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider";

/// A folder of secrets, as editors and `echo` save them.
fn secrets() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("open")).unwrap();
    for (name, text) in [
        (
            "values",
            "\u{feff}linger = 20\r\nid=zo\\u00eb\r\nword=hunter2\r\n",
        ),
        ("name", "\u{feff} two\nlines \r\n"),
        ("template", "${env:CARGO_PKG_NAME}"),
        ("open/name", "open"),
    ] {
        fs::write(dir.path().join(name), text).unwrap();
    }
    dir
}

/// The providers come last, as they may in a file.
fn using(dir: &TempDir, lines: &str) -> ConfigBuilder {
    let path = dir.path().display().to_string().replace('\\', "/");
    with(&lines.replace("DIR", &path)).properties(PROVIDERS)
}

#[test]
fn each_provider_fills_its_place_in_a_value() {
    let dir = secrets();
    let id = |value: &str| {
        let builder = using(&dir, &format!("client.id={value}"));
        builder.build().unwrap().client_id
    };
    assert_eq!(id("a-${env:CARGO_PKG_NAME}-b"), "a-batchwright-b");
    assert_eq!(
        id("${file:DIR/values:id}${file:DIR/values:linger}"),
        "zoë20"
    );
    assert_eq!(id("<${dir:DIR:name}>"), "< two\nlines >");
    // One pass, and whatever is not a placeholder stays.
    assert_eq!(id("${dir:DIR:template}"), "${env:CARGO_PKG_NAME}");
    assert_eq!(
        id("${a}${b:c}${env:CARGO_PKG_NAME}${"),
        "${a}${b:c}batchwright${"
    );

    let config = using(&dir, "linger.ms=${file:DIR/values:linger}").build();
    assert_eq!(config.unwrap().linger, Duration::from_millis(20));
}

#[test]
fn the_last_call_wins_over_a_placeholder_and_under_one() {
    let dir = secrets();
    let linger = |builder: ConfigBuilder| builder.build().unwrap().linger.as_millis();
    let missing = || using(&dir, "linger.ms=${env:NO_SUCH_VARIABLE}");
    assert_eq!(linger(missing().linger(Duration::from_millis(7))), 7);
    assert_eq!(linger(missing().set("queue.buffering.max.ms", "8")), 8);
    assert_eq!(linger(missing().set("linger.ms", "")), 5);
    let later = "linger.ms=1\nlinger.ms=${file:DIR/values:linger}";
    assert_eq!(linger(using(&dir, later)), 20);

    let pins = "partitioner.pinned.partitions=orders:${file:DIR/values:linger}";
    let config = using(&dir, pins).pin_partitions("clicks", 6).build();
    let pinned = config.unwrap().pinned_partitions;
    assert_eq!((pinned["orders"], pinned["clicks"]), (20, 6));
}

#[test]
fn a_placeholder_that_cannot_be_filled_says_why_and_quotes_no_value() {
    let dir = secrets();
    for (lines, cause) in [
        (
            "acks=${env:NO_SUCH_VARIABLE}",
            "acks: the environment has no variable NO_SUCH_VARIABLE",
        ),
        ("acks=${env:ACKS:-all}", "with no default"),
        ("acks=${file:DIR/values:acks}", "has no key acks"),
        ("acks=${file:DIR/none:acks}", "cannot read"),
        ("acks=${file:acks}", "${file:FILE:KEY}"),
        ("acks=${dir:DIR/open:../name}", "not the name of a file"),
        ("acks=${dir:DIR/open:DIR/name}", "not the name of a file"),
        ("acks=${file:DIR/values:word}", "/values:word} is not valid"),
        (
            "interceptor.classes=${file:DIR/values:word}",
            "interceptor.classes",
        ),
        (
            "client.id=a\ninterceptor.classes=${env:NO_SUCH_VARIABLE}",
            "no variable",
        ),
    ] {
        let builder = using(&dir, lines);
        let printed = format!("{builder:?} {}", refused(builder.clone(), &[cause]));
        assert!(!printed.contains("hunter2"), "{printed}");
    }
    refused(
        with("client.id=${env:HOME}"),
        &["add config.providers=env", "EnvVarConfigProvider"],
    );
    let vault = "config.providers=vault\nclient.id=${vault:a:b}";
    refused(with(vault), &["config.providers.vault.class is not set"]);
    let vault = with(vault).set("config.providers.vault.class", "com.example.Vault");
    refused(vault.clone(), &["cannot be loaded"]);
    vault.client_id("needs no vault").build().unwrap();
}

#[test]
fn a_providers_limits_hold() {
    let dir = secrets();
    let env = |name: &str| {
        let pattern = "config.providers.env.param.allowlist.pattern=CARGO_PKG_N.*|HOME";
        using(&dir, &format!("{pattern}\nclient.id=${{env:{name}}}"))
    };
    assert_eq!(
        env("CARGO_PKG_NAME").build().unwrap().client_id,
        "batchwright"
    );
    refused(
        env("CARGO_PKG_VERSION"),
        &["does not allow CARGO_PKG_VERSION"],
    );
    refused(env("CARGO_HOME"), &["does not allow CARGO_HOME"]);

    let path = |value: &str| {
        let paths = "config.providers.dir.param.allowed.paths=/no/such,DIR/open
            config.providers.file.param.allowed.paths=DIR/open";
        using(&dir, &format!("{paths}\nclient.id={value}"))
    };
    assert_eq!(
        path("${dir:DIR/open:name}").build().unwrap().client_id,
        "open"
    );
    for outside in [
        "${dir:DIR:name}",
        "${dir:DIR/open/..:name}",
        "${file:DIR/values:id}",
    ] {
        refused(path(outside), &["allowed.paths does not allow"]);
    }

    fs::write(dir.path().join("large"), vec![b'x'; 1 << 20]).unwrap();
    let bomb = format!("client.id={}", "${dir:DIR:large}".repeat(1000));
    refused(using(&dir, &bomb), &["more than 4 MiB"]);
    let many = bomb.replace("large", "name");
    refused(using(&dir, &many), &["more than 200 placeholders"]);
}

#[test]
fn an_empty_placeholder_never_changes_identity_trust_or_transactions() {
    let dir = secrets();
    fs::write(dir.path().join("empty"), " \n").unwrap();
    let with_empty = |lines: &str| using(&dir, &lines.replace("EMPTY", "${dir:DIR:empty}"));
    let check = |base: &str, lines: &[&str]| {
        for line in lines {
            let key = line.split('=').next().unwrap();
            refused(
                with_empty(&format!("{base}\n{line}")),
                &[key, ":empty} is empty"],
            );
        }
    };
    check(
        "",
        &[
            "transactional.id=EMPTY",
            "transactional.id=orders-EMPTY",
            "security.protocol=EMPTY",
            "security.protocol=\"EMPTY\"",
            "spool.dir=EMPTY",
            "stop.on.failure=EMPTY",
            "partitioner=EMPTY",
        ],
    );
    #[cfg(feature = "tls")]
    check(
        "security.protocol=SSL",
        &[
            "ssl.truststore.location=EMPTY",
            "ssl.ca.location=DIR/EMPTY",
            "ssl.truststore.certificates=EMPTY",
            "ssl.truststore.password=EMPTY",
            "ssl.keystore.location=EMPTY",
            "ssl.endpoint.identification.algorithm=EMPTY",
        ],
    );
    #[cfg(feature = "kerberos")]
    check(
        "security.protocol=SASL_PLAINTEXT",
        &[
            "sasl.mechanism=EMPTY",
            "sasl.jaas.config=EMPTY",
            "sasl.jaas.config=Krb5LoginModule required useTicketCache=true principal=\"EMPTY\";",
            "sasl.kerberos.keytab=EMPTY",
            "sasl.kerberos.principal=EMPTY",
        ],
    );
    // One template may serve a cluster that needs none of these.
    let unused =
        "security.protocol=PLAINTEXT\nssl.truststore.location=EMPTY\nsasl.jaas.config=EMPTY
        ssl.key.password=EMPTY\nlinger.ms=EMPTY\nclient.id=EMPTY";
    assert_eq!(shown(with_empty(unused)), shown(with("")));
    let half_filled = with_empty("sasl.jaas.config=PlainLoginModule required password=\"EMPTY\";");
    refused(half_filled, &["security.protocol is not set"]);
}

#[test]
fn a_provider_is_known_by_its_package_too() {
    let of_class = |class: &str| {
        with("config.providers=env\nclient.id=${env:CARGO_PKG_NAME}")
            .set("config.providers.env.class", class)
    };
    for class in [
        "io.strimzi.kafka.EnvVarConfigProvider",
        "shaded.org.apache.kafka.common.config.provider.EnvVarConfigProvider",
    ] {
        assert_eq!(of_class(class).build().unwrap().client_id, "batchwright");
    }
    refused(
        of_class("com.example.EnvVarConfigProvider"),
        &["cannot be loaded"],
    );
}
