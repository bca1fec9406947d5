//! What each trusted certificate may vouch for.

use std::collections::HashSet;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;

use crate::net::tls::certificate::Body;

/// A store with more of the system's roots than this is a copy of a bundle, such as Java's
/// `cacerts`. With fewer, they are the user's own CAs, which were also installed on the system.
const MAX_CHOSEN_SYSTEM_ROOTS: usize = 20;

#[derive(Debug)]
pub(in crate::net::tls) struct Trust {
    /// The issuers on rustls's terms.
    pub(super) roots: RootCertStore,
    /// The certificates that the user chose, each of which vouches for itself.
    pub(super) chosen: HashSet<CertificateDer<'static>>,
    /// The CAs among those: the issuers on Java's terms.
    pub(super) chosen_roots: RootCertStore,
    /// The trusted certificates that may sign no other.
    pub(super) not_cas: HashSet<CertificateDer<'static>>,
}

impl Trust {
    /// `None` if no certificate can be parsed.
    pub fn system(certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        Self::new(&certificates, HashSet::new())
    }

    /// `None` if no certificate can be parsed.
    pub fn configured(
        certificates: Vec<CertificateDer<'static>>,
        system_roots: impl FnOnce() -> Vec<CertificateDer<'static>>,
    ) -> Option<Self> {
        let mut chosen: HashSet<_> = certificates.iter().cloned().collect();
        if chosen.len() > MAX_CHOSEN_SYSTEM_ROOTS {
            // A root is known by its key, as bundles differ in which issue of it they have.
            let system = system_roots();
            let keys: HashSet<_> = system.iter().map(|root| key_of(root)).collect();
            let is_system = |certificate: &[u8]| keys.contains(key_of(certificate));
            if chosen.iter().filter(|it| is_system(it)).count() > MAX_CHOSEN_SYSTEM_ROOTS {
                chosen.retain(|it| !is_system(it));
            }
        }
        Self::new(&certificates, chosen)
    }

    fn new(
        all: &[CertificateDer<'static>],
        chosen: HashSet<CertificateDer<'static>>,
    ) -> Option<Self> {
        let is_not_ca = |it: &&CertificateDer<'_>| !may_sign(it) && Body::of(it).is_ok();
        let trust = Self {
            roots: as_roots(all.iter().filter(|it| may_sign(it))),
            chosen_roots: as_roots(chosen.iter().filter(|it| may_sign(it))),
            not_cas: all.iter().filter(is_not_ca).cloned().collect(),
            chosen,
        };
        (!trust.roots.is_empty() || !trust.not_cas.is_empty()).then_some(trust)
    }
}

pub(super) fn may_sign(certificate: &[u8]) -> bool {
    Body::of(certificate).is_ok_and(|body| body.may_sign_certificates())
}

/// All of the certificate stands for a key that cannot be found in it.
fn key_of(certificate: &[u8]) -> &[u8] {
    Body::of(certificate).map_or(certificate, |body| body.public_key.value())
}

pub(super) fn as_roots<'a>(
    certificates: impl Iterator<Item = &'a CertificateDer<'a>>,
) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.cloned());
    roots
}
