//! Whatever the text, building returns: an error, or a `Config` that keeps its promises.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::keys;
use crate::config::sasl::jaas;
use crate::config::table::Use;
use crate::config::{Acks, address};
use crate::record::MAX_BATCH_LEN;

fn pieces(choices: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece = prop_oneof![4 => select(choices).prop_map(str::to_owned), 1 => "(?s).{0,3}"];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

fn setting() -> impl Strategy<Value = &'static str> {
    let settings = keys::all().filter(|key| matches!(key.usage, Use::Sets(_)));
    select(settings.map(|key| key.name).collect::<Vec<_>>())
}

const SYNTAX: &[&str] = &[
    "\\",
    "\\u",
    "\\ud83d",
    "\n",
    "\r",
    "=",
    ":",
    " ",
    "#",
    "\"",
    "'",
    ";",
    ",",
    "[",
    "]",
    "%",
    "://",
    "/*",
    "//",
    "\u{feff}",
    "\u{85}",
    "\0",
    "é",
    "7",
    "${",
    "env:",
    "}",
    "\\ude00",
    "acks",
    "sasl.password",
    "bootstrap.servers",
];
const ENV: &str = "config.providers=env\nconfig.providers.env.class=EnvVarConfigProvider";
const LOGINS: &[(&str, &str)] = &[
    ("SCRAM-SHA-256", "ScramLoginModule required"),
    ("OAUTHBEARER", "OAuthBearerLoginModule required"),
    (
        "OAUTHBEARER",
        "OAuthBearerLoginModule required oauth.token.endpoint.uri=http://localhost/t clientId=c",
    ),
    ("GSSAPI", "Krb5LoginModule required useTicketCache=true"),
    ("AWS_MSK_IAM", "IAMLoginModule required"),
];
const OPTIONS: &[&str] = &[
    "username",
    "clientId",
    "scope",
    "extension_a",
    "oauth.token.endpoint.uri",
    "principal",
    "ticketCache",
    "awsProfileName",
    "unsecuredLoginListClaim_a",
    "ssl.protocol",
];
const EDGES: &[&str] = &[
    "",
    "0",
    "1",
    "2",
    "-1",
    "0.0000001",
    "128",
    "1000",
    "1e300",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "true",
    "false",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_builds_or_is_refused(text in pieces(SYNTAX), key in setting()) {
        for builder in [with(&text), with("").set(&text, "1"), with("security.protocol=SSL").set(key, &text), with(ENV).set(key, &text)] {
            if let Err(error) = builder.build() {
                prop_assert_eq!(error.kind(), ErrorKind::Config);
            }
        }
        for entry in address::parse_list(&text).unwrap_or_default() {
            prop_assert!(!entry.address.host.is_empty() && entry.address.port > 0);
        }
        if let Ok(mut jaas) = jaas::parse(&format!("PlainLoginModule required a={text};")) {
            prop_assert!(jaas.options.take("a").is_some());
        }
    }

    #[test]
    fn any_login_builds_or_is_refused_without_its_secret(
        login in select(LOGINS),
        options in prop::collection::vec((select(OPTIONS), pieces(SYNTAX)), 0..4),
    ) {
        let options = options.iter().map(|(name, value)| format!(" {name}=\"{value}\""));
        let line = format!("{}{} clientSecret=\"hunter2\";", login.1, String::from_iter(options));
        for line in [line.replace("clientSecret", "password"), line] {
            let builder = with("security.protocol=SASL_PLAINTEXT").set("sasl.mechanism", login.0);
            let outcome = builder.set("sasl.jaas.config", line).build();
            let printed = format!("{outcome:?}");
            prop_assert!(!printed.contains("hunter2"), "{}", printed);
        }
    }

    #[test]
    fn any_password_survives_a_jaas_line(password in pieces(SYNTAX)) {
        let escaped = password.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r");
        let parsed = jaas::parse(&format!("PlainLoginModule required password=\"{escaped}\";"));
        prop_assert_eq!(parsed.unwrap().options.take("password"), Some(password));
    }

    #[test]
    fn whatever_builds_is_consistent(pairs in prop::collection::vec((setting(), select(EDGES)), 0..8)) {
        // Pairs that are refused are left out, so that most cases have several that hold.
        let builder = pairs.into_iter().fold(with(""), |builder, (key, value)| {
            let more = builder.clone().set(key, value);
            if more.clone().build().is_ok() { more } else { builder }
        });
        let config = builder.build().unwrap();
        prop_assert!(1 <= config.batch_size && config.batch_size <= config.max_request_size);
        prop_assert!(config.max_request_size <= config.buffer_memory.min(MAX_BATCH_LEN));
        prop_assert!(config.linger < config.delivery_timeout);
        prop_assert!((1..=i32::MAX as u128).contains(&config.request_timeout.as_millis()));
        prop_assert!((1..=config.max_in_flight_per_connection).contains(&config.max_in_flight_per_partition));
        for backoff in [config.retry_backoff, config.reconnect_backoff, config.connection_setup_timeout] {
            prop_assert!(backoff.initial <= backoff.max);
        }
        if config.idempotent {
            prop_assert!(config.acks == Acks::All && config.retries > 0 && config.max_in_flight_per_connection <= 5);
        }
    }
}
