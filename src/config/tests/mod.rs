mod addresses;
#[cfg(all(feature = "tls", feature = "kerberos", feature = "spool"))]
mod docs;
mod empty;
mod files;
mod fuzz;
#[cfg(all(feature = "oidc", feature = "aws-iam", feature = "kerberos"))]
mod logins;
mod names;
mod placeholders;
mod rules;
#[cfg(feature = "sasl")]
mod sasl;
mod secrets;
#[cfg(feature = "tls")]
mod tls;
#[cfg(all(feature = "tls", feature = "sasl"))]
mod vendors;

use super::{Config, ConfigBuilder};
use crate::ErrorKind;

/// Settings only read the bytes. They are parsed when a producer starts.
#[cfg(feature = "tls")]
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nY2VydA==\n-----END CERTIFICATE-----\n";
#[cfg(feature = "tls")]
const KEY: &str = "-----BEGIN PRIVATE KEY-----\naHVu\ndGVy\n-----END PRIVATE KEY-----\n";

/// A builder with a broker and these lines of a properties file.
fn with(lines: &str) -> ConfigBuilder {
    Config::builder()
        .bootstrap_servers("localhost:9092")
        .properties(lines)
}

#[track_caller]
fn built(lines: &str) -> Config {
    with(lines).build().unwrap()
}

/// Checks that building fails with a message that has all of `words`, and returns the message.
#[track_caller]
fn refused(builder: ConfigBuilder, words: &[&str]) -> String {
    let error = builder.build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    for word in words {
        assert!(
            error.message().contains(word),
            "{word:?} is not in: {error}"
        );
    }
    error.to_string()
}

/// Everything in a `Config` but its secrets and warnings, for comparing two.
#[track_caller]
fn shown(builder: ConfigBuilder) -> String {
    let mut config = builder.build().unwrap();
    config.warnings.clear();
    format!("{config:?}")
}
