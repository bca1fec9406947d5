//! What a file of any format holds.

use std::collections::HashMap;
use std::iter;

use rustls::pki_types::CertificateDer;

use crate::net::tls::certificate::{Body, certifies};

/// Java's limit too. It also ends a chain whose certificates issued each other.
const MAX_CHAIN_LEN: usize = 10;
/// Of the certificates with one subject, this many are tried as issuers.
const MAX_NAMESAKES: usize = 20;

#[derive(Default)]
pub(super) struct Contents {
    /// What the file vouches for as a trust store.
    pub trusted: Vec<CertificateDer<'static>>,
    pub entries: Vec<Entry>,
    /// Those of a PKCS12 store, which keeps them in no order.
    pub unordered: Vec<CertificateDer<'static>>,
    /// PEM or DER, and not a store.
    pub is_loose: bool,
}

pub(super) struct Entry {
    pub key: Key,
    /// The key's own certificate comes first.
    pub chain: Vec<CertificateDer<'static>>,
}

/// A key stays encrypted until it is needed, as a trust store's never is.
pub(super) enum Key {
    Plain(Vec<u8>),
    Sealed(SealedKey),
}

#[derive(PartialEq)]
pub(super) struct SealedKey {
    /// The cipher and initial vector of OpenSSL's older PEM form. Without it, this is PKCS8.
    pub dek_info: Option<String>,
    pub bytes: Vec<u8>,
}

impl Key {
    pub fn sealed_pkcs8(bytes: &[u8]) -> Self {
        Self::Sealed(SealedKey {
            dek_info: None,
            bytes: bytes.to_vec(),
        })
    }
}

impl Contents {
    /// For a format that does not tie certificates to keys: they are all trusted, or all the chain.
    pub fn loose(certificates: Vec<CertificateDer<'static>>, key: Option<Key>) -> Self {
        let entry = key.map(|key| Entry {
            key,
            chain: certificates.clone(),
        });
        Self {
            entries: entry.into_iter().collect(),
            trusted: certificates,
            unordered: Vec::new(),
            is_loose: true,
        }
    }

    /// The chain for a key that is given apart, if nothing tells which is its own.
    pub fn first_chain(&self) -> &[CertificateDer<'static>] {
        let first = self.entries.first();
        first.map_or(&self.trusted, |entry| &entry.chain)
    }

    /// The chain that certifies a key: the one that is `marked` as its own, or else any in a store.
    pub fn chain_for(
        &self,
        public_key: &[u8],
        marked: &[CertificateDer<'static>],
    ) -> Option<Vec<CertificateDer<'static>>> {
        let is_own = |certificate: &CertificateDer<'_>| certifies(certificate, public_key);
        let mut chains = iter::once(marked).chain(self.entries.iter().map(|it| &it.chain[..]));
        let listed = chains.find(|chain| chain.first().is_some_and(is_own));
        listed.map(<[_]>::to_vec).or_else(|| {
            let own = self.unordered.iter().find(|it| is_own(it))?;
            Some(Issuers::among(&self.unordered).chain_of(own))
        })
    }
}

/// A store's certificates, parsed once to build all its chains.
pub(super) struct Issuers<'a>(HashMap<&'a [u8], Vec<(Body<'a>, &'a CertificateDer<'static>)>>);

impl<'a> Issuers<'a> {
    pub fn among(certificates: &'a [CertificateDer<'static>]) -> Self {
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        for certificate in certificates {
            if let Ok(body) = Body::of(certificate) {
                let namesakes = by_subject.entry(body.subject.value()).or_default();
                if namesakes.len() < MAX_NAMESAKES {
                    namesakes.push((body, certificate));
                }
            }
        }
        Self(by_subject)
    }

    pub fn chain_of(&self, own: &'a CertificateDer<'static>) -> Vec<CertificateDer<'static>> {
        let chain = iter::successors(Some(own), |certificate| self.issuer_of(certificate));
        chain.take(MAX_CHAIN_LEN).cloned().collect()
    }

    /// A CA keeps its name when it gets a new key, so the key's identifier decides, as in Java.
    fn issuer_of(&self, certificate: &[u8]) -> Option<&'a CertificateDer<'static>> {
        let body = Body::of(certificate).ok();
        let body = body.filter(|it| it.issuer != it.subject)?;
        let namesakes = self.0.get(body.issuer.value())?;
        let with = |verdict| (namesakes.iter()).find(|it| body.names_key_of(&it.0) == verdict);
        with(Some(true)).or_else(|| with(None)).map(|it| it.1)
    }
}
