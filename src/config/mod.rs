//! The producer's settings: [`ConfigBuilder`] collects them and [`Config`] is the checked result.
//!
//! Typed calls set typed options. Key and value pairs and properties files are read into the same
//! options, so they can be mixed, the last one wins, and one set of rules checks them all.

mod address;
mod builder;
mod by_name;
mod class;
mod empty;
mod file;
mod jvm;
mod keys;
mod options;
mod placeholders;
mod properties;
pub(crate) mod quote;
mod resolve;
mod resolved;
mod sasl;
mod secret;
mod security;
mod setting;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod tls;

pub(crate) use address::BrokerAddress;
pub use builder::ConfigBuilder;
#[cfg(feature = "aws-iam")]
pub(crate) use file::read_text;
pub use resolved::{Acks, Config, SpoolSync};
pub(crate) use resolved::{Backoff, SpoolConfig, TransactionConfig};
#[cfg(feature = "aws-iam")]
pub use sasl::AwsCredentials;
#[cfg(feature = "oidc")]
pub(crate) use sasl::OidcConfig;
#[cfg(feature = "aws-iam")]
pub(crate) use sasl::{AwsConfig, AwsForm};
pub(crate) use sasl::{Credentials, SaslConfig, TokenSource};
#[cfg(feature = "kerberos")]
pub(crate) use sasl::{KerberosConfig, Tickets};
pub use sasl::{OAuthToken, ScramMechanism};
pub(crate) use secret::Secret;
pub use security::SecurityProtocol;
pub(crate) use tls::TlsConfig;
#[cfg(feature = "tls")]
pub(crate) use tls::{IdentitySource, Source, TrustSource};

use crate::error::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

fn needs_feature(what: impl std::fmt::Display, feature: &str) -> Error {
    invalid(format!(
        "{what} needs batchwright's cargo {feature}, which this build lacks"
    ))
}
