//! The client's certificates, and which one a broker is shown.

use std::sync::{Arc, Once};

use der::Decode;
use der::asn1::AnyRef;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;

use super::certificate::{Body, certifies, is_same_name};
use super::explain::unusable_key;
use super::store::{self, KeyPair};
use crate::config::IdentitySource;
use crate::error::{Error, ErrorKind, Result};

/// One key with its chain, or any number from a store.
#[derive(Debug)]
pub(super) struct Identity {
    keys: Vec<Arc<CertifiedKey>>,
    warning: Once,
}

impl Identity {
    pub fn load(source: &IdentitySource) -> Result<Self> {
        let pairs = store::key_pairs(source)?.into_iter();
        let loaded: Vec<_> = pairs.map(|pair| certified(pair, source)).collect();
        // A key of no use here does not spoil the others in its store.
        let usable: Vec<_> = loaded.iter().flatten().cloned().collect();
        match loaded.into_iter().find_map(Result::err) {
            Some(error) if usable.is_empty() => Err(error),
            _ => Ok(Self {
                keys: usable,
                warning: Once::new(),
            }),
        }
    }
}

fn certified(pair: KeyPair, source: &IdentitySource) -> Result<Arc<CertifiedKey>> {
    let invalid = |message| Error::new(ErrorKind::Config, message);
    let (key_source, chain_source) = (&source.key, source.chain.as_ref().unwrap_or(&source.key));
    let key = (pair.key).ok_or_else(|| invalid(format!("{key_source} {}", unusable_key())))?;
    let first = pair.chain.first();
    let first =
        first.ok_or_else(|| invalid(format!("{chain_source} holds no certificate for its key")))?;
    Body::of(first).map_err(|_| invalid(format!("{chain_source} holds a damaged certificate")))?;
    if key.public_key().is_some_and(|own| !certifies(first, &own)) {
        return Err(invalid(format!(
            "the key in {key_source} does not belong to the first certificate in {chain_source}"
        )));
    }
    Ok(Arc::new(CertifiedKey::new(pair.chain, key)))
}

impl ResolvesClientCert for Identity {
    /// As in Java, a broker that names issuers is shown a chain from one of them, or nothing: one
    /// that only requests a certificate would refuse any other.
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_named = |issuer: AnyRef<'_>| {
            let mut named = issuers.iter().flat_map(|name| AnyRef::from_der(name));
            named.any(|name| is_same_name(name, issuer))
        };
        let is_wanted = |candidate: &&Arc<CertifiedKey>| {
            let mut chain = candidate.cert.iter().flat_map(|it| Body::of(it));
            candidate.key.choose_scheme(schemes).is_some()
                && (issuers.is_empty() || chain.any(|body| is_named(body.issuer)))
        };
        let wanted = self.keys.iter().find(is_wanted).cloned();
        if wanted.is_none() && self.has_certs() {
            self.warning.call_once(|| {
                tracing::warn!(
                    "no client certificate is presented, as the server takes none from its issuer, \
                     or none with its type of key"
                );
            });
        }
        wanted
    }

    fn has_certs(&self) -> bool {
        !self.keys.is_empty()
    }
}
