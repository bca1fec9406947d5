//! Whether to believe a broker's certificate.
//!
//! rustls's own rules come first, and are all that a system root gets. What they refuse gets a
//! second look, on Java's terms, under the certificates that the user chose to trust. It passes if
//!
//! 1. it is one of those, byte for byte, and within its dates, or else its `restated` form passes
//!    rustls's rules for a chain to a CA among them and its key is meant for signing; and
//! 2. it names the host (see `names`), unless that check is off.
//!
//! Either way the broker must sign the handshake with the certificate's key. Only the broker's own
//! certificate is ever restated, so an intermediate must be version 3.
//!
//! rustls takes any root for a CA, and reads no issuer's key usage. So it is given only the roots
//! and intermediates that may sign certificates.

mod names;
mod pss;
mod restated;
mod trust;

use std::fmt;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme};
use x509_cert::ext::pkix::KeyUsage;

use self::restated::Restated;
pub(super) use self::trust::Trust;
use self::trust::{as_roots, may_sign};
use super::certificate::Body;

/// The reasons to refuse for which rustls has no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CertificateFault {
    /// It would pass on Java's terms, but its root is the system's.
    RootNotChosen,
    /// Its chain ends at a certificate that is trusted, but is not a CA.
    RootNotCa,
    /// Its chain goes through a certificate that may sign no other.
    IntermediateNotCa,
    /// The handshake's signature is not by the certificate's key, or that key is too weak.
    KeyNotProven,
}

impl fmt::Display for CertificateFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for CertificateFault {}

impl From<CertificateFault> for Error {
    fn from(refusal: CertificateFault) -> Self {
        CertificateError::Other(OtherError(Arc::new(refusal))).into()
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    pub trust: Arc<Trust>,
    pub algorithms: WebPkiSupportedAlgorithms,
    pub verify_hostname: bool,
}

/// What one broker has presented, and what it is checked against.
struct Presented<'a> {
    certificate: &'a CertificateDer<'a>,
    /// The rest of its chain.
    sent: &'a [CertificateDer<'a>],
    /// Those of `sent` that may sign certificates.
    issuers: Vec<CertificateDer<'a>>,
    host: Option<&'a ServerName<'a>>,
    now: UnixTime,
    algorithms: Vec<&'a dyn SignatureVerificationAlgorithm>,
}

impl Presented<'_> {
    fn on_rustls_terms(&self, trust: &Trust) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(self.certificate)?;
        let chain_to = |roots: &_, issuers: &[_]| {
            let (now, algorithms) = (self.now, &self.algorithms);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, issuers, now, algorithms)
        };
        chain_to(&trust.roots, &self.issuers).or_else(|error| {
            // One that is trusted and is no CA may still have signed itself.
            let itself = trust.not_cas.get(&self.certificate.clone().into_owned());
            chain_to(&as_roots(itself.into_iter()), &[]).map_err(|_| error)
        })?;
        (self.host).map_or(Ok(()), |host| verify_server_name(&parsed, host))
    }

    fn on_javas_terms(&self, trust: &Trust) -> Result<(), Error> {
        let body = Body::of(self.certificate).map_err(malformed)?;
        check_dates(&body, self.now)?;
        let named = self.host.map(|host| names::check(&body, host)).transpose();
        if (trust.chosen).contains(&self.certificate.clone().into_owned()) {
            return named.map(drop);
        }
        // Restating would make one of the two.
        if body.repeats_an_extension() {
            return Err(CertificateError::BadEncoding.into());
        }
        // The name that matched goes into the chain's check, so that name constraints bind it.
        let matched = named.clone().ok().flatten();
        let restated = Restated::new(self.certificate, matched).map_err(malformed)?;
        let chain_to = |roots: &_, issuers: &[_]| {
            restated.check_chain(roots, issuers, self.now, &self.algorithms)
        };
        if chain_to(&trust.chosen_roots, &self.issuers).is_ok() {
            return named.and_then(|_| check_key_usage(&body));
        }
        // It is refused. The rest only finds the most useful reason.
        if chain_to(&trust.roots, &self.issuers).is_ok() {
            return named.and(Err(CertificateFault::RootNotChosen.into()));
        }
        if chain_to(&as_roots(trust.not_cas.iter()), self.sent).is_ok() {
            return Err(CertificateFault::RootNotCa.into());
        }
        chain_to(&trust.roots, self.sent)?;
        Err(CertificateFault::IntermediateNotCa.into())
    }
}

fn check_dates(body: &Body<'_>, time: UnixTime) -> Result<(), Error> {
    let dates = body.dates().map_err(malformed)?;
    let [not_before, not_after] = [dates.not_before, dates.not_after]
        .map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before }.into())
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after }.into())
    } else {
        Ok(())
    }
}

/// rustls leaves this out. It keeps a real CA's certificate from passing as a broker's.
fn check_key_usage(body: &Body<'_>) -> Result<(), Error> {
    match body.extension::<KeyUsage>().map_err(malformed)? {
        Some(usage) if !usage.digital_signature() => Err(CertificateError::InvalidPurpose.into()),
        _ => Ok(()),
    }
}

/// Has rustls check a handshake's signature, which takes a certificate that it can parse.
fn check_handshake(
    certificate: &CertificateDer<'_>,
    check: impl FnOnce(&CertificateDer<'_>) -> Result<HandshakeSignatureValid, Error>,
) -> Result<HandshakeSignatureValid, Error> {
    let checked = match ParsedCertificate::try_from(certificate) {
        Ok(_) => check(certificate),
        Err(_) => check(&Restated::for_key_alone(certificate).map_err(malformed)?),
    };
    checked.map_err(|error| match error {
        Error::InvalidCertificate(CertificateError::BadSignature) => {
            CertificateFault::KeyNotProven.into()
        }
        other => other,
    })
}

fn malformed(_: der::Error) -> Error {
    CertificateError::BadEncoding.into()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let pss = pss::used_by(std::iter::once(certificate).chain(intermediates));
        let algorithms = (self.algorithms.all.iter().copied()).chain(pss.iter().map(|it| it as _));
        let claim = Presented {
            certificate,
            sent: intermediates,
            issuers: (intermediates.iter().filter(|it| may_sign(it)).cloned()).collect(),
            host: self.verify_hostname.then_some(host),
            now,
            algorithms: algorithms.collect(),
        };
        (claim.on_rustls_terms(&self.trust))
            .or_else(|_| claim.on_javas_terms(&self.trust))
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_handshake(certificate, |certificate| {
            crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if pss::schemes().any(|scheme| scheme == signature.scheme) {
            return match pss::has_signed(certificate, message, signature) {
                true => Ok(HandshakeSignatureValid::assertion()),
                false => Err(CertificateFault::KeyNotProven.into()),
            };
        }
        check_handshake(certificate, |certificate| {
            crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let usual = self.algorithms.supported_schemes().into_iter();
        usual.chain(pss::schemes()).collect()
    }
}
