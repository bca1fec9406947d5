//! A secret in any place where it does not belong is printed nowhere.

use std::fmt::Write as _;
use std::fs;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracing::Dispatch;

use super::*;
use crate::config::keys;

/// Keytabs and stores, cloud keys, client secrets, API keys, tokens and made-up passwords.
const SHAPES: [&str; 6] = [
    "(BQIAAA|/u3\\+7Q|MIIK)[A-Za-z0-9+/]{400}={0,2}",
    "[A-Za-z0-9]{13}/[A-Za-z0-9]{7}/[A-Za-z0-9]{18}",
    "[A-Za-z0-9]{3}8Q~[A-Za-z0-9]{20}[._-][A-Za-z0-9]{13}",
    "[0-9a-f]{32}",
    "eyJ[A-Za-z0-9_-]{30}\\.eyJ[A-Za-z0-9_-]{80}\\.[A-Za-z0-9_-]{43}",
    "[A-Z][0-9][a-z][A-Za-z0-9]{5}[!*%.][A-Za-z0-9]{7}",
];

const ENDPOINT: &str =
    "oauth.token.endpoint.uri='https://localhost/t' clientId='a' clientSecret='b'";

/// A mechanism, a module with options that are complete, and the options that it may have.
const LOGINS: [(&str, &str, &str, &str); 7] = [
    (
        "PLAIN",
        "PlainLoginModule",
        "username='a' password='b'",
        "username password tokenauth user_a serviceName",
    ),
    (
        "SCRAM-SHA-512",
        "ScramLoginModule",
        "username='a' password='b'",
        "username password tokenauth",
    ),
    (
        "OAUTHBEARER",
        "OAuthBearerLoginModule",
        ENDPOINT,
        "clientId clientSecret scope extension_a oauth.client.id oauth.client.secret oauth.scope
         oauth.audience oauth.token.endpoint.uri oauth.sasl.extension.a oauth.access.token
         oauth.access.token.location oauth.refresh.token oauth.password.grant.password
         oauth.client.assertion oauth.client.credentials.grant.type oauth.http.retries oauth.other",
    ),
    (
        "OAUTHBEARER",
        "OAuthBearerLoginModule",
        "unsecuredLoginStringClaim_sub='a'",
        "unsecuredLoginStringClaim_sub unsecuredLoginNumberClaim_a unsecuredLoginListClaim_a
         unsecuredLoginLifetimeSeconds unsecuredLoginExtension_a",
    ),
    (
        "GSSAPI",
        "Krb5LoginModule",
        "useTicketCache=true",
        "principal serviceName ticketCache keyTab useKeyTab useTicketCache",
    ),
    (
        "GSSAPI",
        "Krb5LoginModule",
        "useKeyTab=true",
        "keyTab principal",
    ),
    (
        "AWS_MSK_IAM",
        "IAMLoginModule",
        "",
        "awsProfileName awsRoleArn awsRoleSecretAccessKey awsRoleSessionToken awsStsRegion
         awsAddDefaultProviders awsMskRegionProvider",
    ),
];

/// A `Config` shows what it has accepted under these, as brokers, DNS or the disk are told it too.
const IDS: [&str; 5] = [
    "client.id",
    "transactional.id",
    "bootstrap.servers",
    "metadata.broker.list",
    "spool.dir",
];

fn logging_in(
    (mechanism, module, options, _): (&str, &str, &str, &str),
    more: &str,
) -> ConfigBuilder {
    with("security.protocol=SASL_SSL")
        .set("sasl.mechanism", mechanism)
        .set(
            "sasl.jaas.config",
            format!("{module} required {options} {more};"),
        )
}

/// All that is printed of some settings, but the log.
fn printed(builder: ConfigBuilder, key: &str) -> String {
    let mut text = format!("{builder:?}");
    match builder.build() {
        Ok(config) if IDS.contains(&key) => write!(text, "{:?}", config.warnings()),
        Ok(config) => write!(text, "{config:?}"),
        Err(error) => write!(text, "{error:?} {:?}", std::error::Error::source(&error)),
    }
    .unwrap();
    text
}

#[track_caller]
fn assert_lacks(text: &str, secret: &str, place: &str) {
    for start in (0..=secret.len() - 8).step_by(4).take(24) {
        let piece = &secret[start..start + 8];
        assert!(!text.contains(piece), "{place} shows {piece}: {text}");
    }
}

fn put_everywhere(secret: &str) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("secret"), secret).unwrap();
    let placeholder = format!("${{dir:{}:secret}}", dir.path().display());
    let providers = "config.providers=dir,env,file
        config.providers.dir.class=DirectoryConfigProvider
        config.providers.env.class=EnvVarConfigProvider
        config.providers.file.class=FileConfigProvider";
    let check = |builder, place: &str| assert_lacks(&printed(builder, place), secret, place);

    let plain = [with(providers)];
    let secured = LOGINS.map(|login| logging_in(login, "").properties(providers));
    for key in keys::all().map(|key| key.name) {
        let is_security = ["ssl.", "sasl.", "https."]
            .iter()
            .any(|it| key.starts_with(it));
        for base in if is_security {
            &secured[..]
        } else {
            &plain[..]
        } {
            check(base.clone().set(key, secret), key);
            check(base.clone().set(key, &placeholder), key);
        }
    }
    let tls = crate::config::tls::KEYS.keys().map(|key| key.name);
    let tls = Vec::from_iter(tls.filter(|name| name.starts_with("ssl.")));
    for login in LOGINS {
        let tls = tls.iter().copied().filter(|_| login.2 == ENDPOINT);
        for option in login.3.split_whitespace().chain(tls) {
            check(logging_in(login, &format!("{option}='{secret}'")), option);
        }
        for name in ["", "oauth.", "ssl.", "extension_"] {
            check(
                logging_in(login, &format!("{name}{secret}='a'")),
                "an option's name",
            );
        }
    }
    for line in [
        "sasl.password=first\nSECRET",
        "sasl.password=first\nSECRET=rest",
        "SECRET: rest",
        "ssl.SECRET=a",
        "consumer.SECRET=a",
        "SECRET.acks=a",
        "acks=all\\\nSECRET",
        "acks=SECRET${env:CARGO_PKG_NAME}",
        "acks=${env:SECRET}",
        "acks=${file:SECRET:a}",
        "acks=${dir:/:SECRET}",
        "config.providers.env.class=SECRET\nacks=${env:HOME}",
        "config.providers.env.param.allowlist.pattern=SECRET\nacks=${env:HOME}",
        "bootstrap.servers=alice:SECRET",
        "bootstrap.servers=SECRETssl://a:1",
        "partitioner.pinned.partitions=SECRET:0",
        "security.protocol=SSL\nssl.ca.location=/SECRET",
        "security.protocol=SASL_SSL\nsasl.kerberos.keytab=SECRET",
    ] {
        check(
            with(providers).properties(&line.replace("SECRET", secret)),
            line,
        );
    }
    for url in [
        "file:SECRET",
        "https://localhost/SECRET/t",
        "http://idp.test/t?key=SECRET",
    ] {
        let builder = with("security.protocol=SASL_SSL");
        check(
            builder.sasl_oidc(url.replace("SECRET", secret), "a", "b"),
            url,
        );
    }
    check(
        with("").properties_file(secret),
        "the name of a settings file",
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_secret_in_any_setting_or_option_is_in_no_error_warning_log_or_debug_output(secrets in SHAPES) {
        // While there is only one subscriber, a thread that has none can switch an event off for all.
        let _second = Dispatch::new(tracing_subscriber::registry());
        for secret in secrets {
            let log = tempfile::NamedTempFile::new().unwrap();
            let subscriber = tracing_subscriber::fmt()
                .with_max_level(tracing::Level::TRACE)
                .with_writer(Arc::new(log.reopen().unwrap()));
            tracing::subscriber::with_default(subscriber.finish(), || put_everywhere(&secret));
            let log = fs::read_to_string(log).unwrap();
            prop_assert!(log.contains("passed over, as no producer has them"));
            assert_lacks(&log, &secret, "the log");
        }
    }
}

#[cfg(feature = "aws-iam")]
#[test]
fn a_secret_in_the_wrong_argument_of_a_token_or_of_aws_keys_is_not_printed() {
    use crate::config::{AwsCredentials, OAuthToken};

    let secret = "x7Gq2LmZ9fKd/w3Rt8YbN5cVh";
    let token = OAuthToken::new("t")
        .extension("pool", secret)
        .extension(secret, "blue");
    let keys = AwsCredentials::new(secret, "id");
    let text = format!("{token:?} {keys:?} {}", token.fault().unwrap());
    assert_lacks(&text, secret, "an argument");
    assert!(text.contains("pool") && text.contains("blue"), "{text}");
}

#[test]
fn names_and_paths_are_still_shown() {
    use crate::config::quote;

    for id in [
        "alice",
        "svc_kfk01a/host-12.corp.example@CORP.EXAMPLE",
        "Zoë",
        "lkc-4nym6",
    ] {
        assert_eq!(quote::id(id), id);
    }
    let dir = tempfile::tempdir().unwrap();
    let made_up = dir.path().join("x7Gq2LmZ9fKd");
    fs::create_dir(&made_up).unwrap();
    for path in [
        "client.truststore.jks",
        "/no/such/kafka2/clientKeyStore.p12",
        r"C:\Program Files\certs\ca.pem",
        made_up.join("ca.pem").to_str().unwrap(),
    ] {
        assert_eq!(quote::path(path.as_ref()), path);
    }
    assert!(quote::path("hunter2".as_ref()).starts_with("[hidden"));
    let wrapped = built("client.id=first\nhunter2pass=word");
    assert!(wrapped.warnings()[0].contains("line 2: a key that is hidden"));
    refused(
        with("acks=hunter2"),
        &["acks=[hidden] is not valid: expected one of"],
    );
}
