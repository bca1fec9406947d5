//! The producer's settings: [`ConfigBuilder`] collects them and [`Config`] is the checked result.
//!
//! Typed calls, key and value pairs and properties files all end in one map under the Java client's
//! names, so they can be mixed, the last one wins, and one set of rules checks them all.

mod address;
mod builder;
mod given;
mod jaas;
mod keys;
mod resolve;
mod resolved;
mod security;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use address::BrokerAddress;
pub use builder::ConfigBuilder;
pub use resolved::{Acks, Config, SpoolSync};
pub(crate) use resolved::{Backoff, SpoolConfig};
pub(crate) use security::{ClientIdentity, Pem, SaslConfig, Secret, TlsConfig, TokenSource};
pub use security::{OAuthToken, ScramMechanism, SecurityProtocol};

use crate::error::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}
