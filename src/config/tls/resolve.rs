//! TLS settings: which file or text gives the trust, the client's key and its certificates.

use std::path::PathBuf;

use super::options::TlsOptions;
use super::{IdentitySource, Source, TlsConfig, TrustSource};
use crate::config::setting::{Given, Setting};
use crate::config::{Secret, invalid, jvm};
use crate::error::Result;

pub(in crate::config) fn resolve(options: &TlsOptions) -> Result<TlsConfig> {
    Ok(TlsConfig {
        verify_hostname: options.verify_hostname.get()?.unwrap_or(true),
        trust: trust(options)?,
        identity: identity(options)?,
        require_tls13: options.require_tls13.get()?.unwrap_or(false),
    })
}

/// The system's roots never stand in for a store that something points to.
fn trust(options: &TlsOptions) -> Result<Option<TrustSource>> {
    let password = options.trust_password.get()?;
    // librdkafka's word for the system's roots.
    let is_file = |path: &&Given<PathBuf>| path.value.to_string_lossy().trim() != "probe";
    let file = options.trust_file.given()?.filter(is_file);
    if let Some(store) = source(file, &options.trust_pem)? {
        return Ok(Some(TrustSource { store, password }));
    }
    let pointer = match options.trust_file.key() {
        Some(_) => return Ok(None),
        None if password.is_some() => "ssl.truststore.password is set, but no trust store is",
        None if jvm::sets(jvm::KAFKA_OPTS, "javax.net.ssl.trustStore") => {
            "KAFKA_OPTS names a trust store (javax.net.ssl.trustStore), which is not read"
        }
        None => return Ok(None),
    };
    Err(invalid(format!(
        "{pointer}; set ssl.truststore.location (for a token endpoint, https.ca.location) to its \
         file, or to `probe` for the system's roots"
    )))
}

fn identity(options: &TlsOptions) -> Result<Option<IdentitySource>> {
    let chain = source(options.chain_file.given()?, &options.chain_pem)?;
    let key = source(options.key_file.given()?, &options.key_pem)?;
    // A key store holds both, and supplies whichever is not given apart.
    let (chain, key) = match (chain, key, options.key_store.given()?) {
        // A broker that only requests a certificate would take the client for anonymous.
        (None, None, None) if options.key_store_password.key().is_some() => {
            return Err(invalid(
                "ssl.keystore.password is set, but no key store is; set ssl.keystore.location, or \
                 remove the password to present no certificate",
            ));
        }
        (None, None, None) => return Ok(None),
        (Some(chain), Some(key), None) => (Some(chain), key),
        (chain, None, Some(store)) => (chain, Source::file(store)?),
        (None, Some(key), Some(store)) => (Some(Source::file(store)?), key),
        (Some(_), Some(key), Some(store)) => {
            return Err(invalid(format!(
                "{} and {key} both give a client key; remove one",
                store.key
            )));
        }
        (Some(chain), None, None) => {
            return Err(invalid(format!(
                "{chain} needs its key: set ssl.key.location or ssl.keystore.key"
            )));
        }
        (None, Some(key), None) => {
            return Err(invalid(format!(
                "{key} needs its certificate: set ssl.certificate.location or ssl.keystore.certificate.chain"
            )));
        }
    };
    Ok(Some(IdentitySource {
        key,
        chain,
        store_password: options.key_store_password.get()?,
        key_password: options.key_password.get()?,
    }))
}

fn source(location: Option<&Given<PathBuf>>, inline: &Setting<Secret>) -> Result<Option<Source>> {
    match (location, inline.given()?) {
        (Some(location), Some(inline)) => Err(invalid(format!(
            "{} and {} are both set; remove one",
            location.key, inline.key
        ))),
        (Some(location), None) => Source::file(location).map(Some),
        (None, inline) => Ok(inline.map(Source::text)),
    }
}
