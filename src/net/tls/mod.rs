//! TLS by rustls: whom to trust, who we are, and what a failed handshake means.
//!
//! `store` reads the files, `verify` judges a broker's certificate, and `identity` offers ours.

mod certificate;
mod explain;
mod identity;
mod p521;
mod reload;
mod store;
#[cfg(test)]
mod tests;
mod verify;

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, SupportedProtocolVersion};

pub(super) use self::explain::explain;
use self::identity::Identity;
use self::reload::Reloading;
use self::verify::{Trust, Verifier};
use crate::config::{IdentitySource, TlsConfig, TrustSource};
use crate::error::{Error, ErrorKind, Result};

/// Encrypted bytes that may wait for one socket. Each system call can write this much.
const SEND_BUFFER_LEN: usize = 256 << 10;

pub(super) struct Tls {
    provider: Arc<CryptoProvider>,
    versions: &'static [&'static SupportedProtocolVersion],
    verify_hostname: bool,
    roots: Roots,
    identity: Option<Reloading<IdentitySource, Identity>>,
}

enum Roots {
    System(Arc<Trust>),
    Configured(Reloading<TrustSource, Trust>),
}

impl Tls {
    /// Fails if a certificate or key cannot be used. No error quotes a key or a password.
    pub fn new(settings: &TlsConfig) -> Result<Self> {
        const ONLY_TLS13: &[&SupportedProtocolVersion] = &[&rustls::version::TLS13];

        let mut provider = crypto::aws_lc_rs::default_provider();
        provider.kx_groups.push(&p521::P521);
        Ok(Self {
            provider: Arc::new(provider),
            versions: match settings.require_tls13 {
                true => ONLY_TLS13,
                false => rustls::DEFAULT_VERSIONS,
            },
            verify_hostname: settings.verify_hostname,
            roots: match &settings.trust {
                Some(source) => Roots::Configured(Reloading::new(source, configured_trust)?),
                None => Roots::System(Arc::new(system_trust()?)),
            },
            identity: (settings.identity.as_ref())
                .map(|source| Reloading::new(source, Identity::load))
                .transpose()?,
        })
    }

    /// Starts a handshake with the files as they are now. It reads them, so it may block.
    pub fn start(&self, host: &str) -> Result<Box<ClientConnection>> {
        let without_zone = host.split('%').next().unwrap_or(host);
        let name = ServerName::try_from(without_zone.to_owned())
            .map_err(|_| Error::new(ErrorKind::Tls, "TLS cannot verify such a host name"))?;
        let session = self
            .client_config()
            .and_then(|config| ClientConnection::new(Arc::new(config), name));
        let mut session = session.map_err(|cause| explain(&cause))?;
        session.set_buffer_limit(Some(SEND_BUFFER_LEN));
        Ok(Box::new(session))
    }

    fn client_config(&self) -> Result<ClientConfig, rustls::Error> {
        let verifier = Verifier {
            trust: match &self.roots {
                Roots::System(trust) => Arc::clone(trust),
                Roots::Configured(trust) => trust.current(),
            },
            algorithms: self.provider.signature_verification_algorithms,
            verify_hostname: self.verify_hostname,
        };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&self.provider))
            .with_protocol_versions(self.versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.current()),
            None => builder.with_no_client_auth(),
        };
        // A resumed session would outlive the certificates that it was made with.
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}

fn configured_trust(source: &TrustSource) -> Result<Trust> {
    let system_roots = || rustls_native_certs::load_native_certs().certs;
    Trust::configured(store::trusted(source)?, system_roots).ok_or_else(|| {
        let message = format!("{} holds no certificate that can be parsed", source.store);
        Error::new(ErrorKind::Config, message)
    })
}

fn system_trust() -> Result<Trust> {
    let found = rustls_native_certs::load_native_certs();
    Trust::system(found.certs).ok_or_else(|| {
        let cause = found.errors.first().map(|cause| format!(" ({cause})"));
        let message = format!(
            "this system has no root certificates{}; install them or set ssl.truststore.location",
            cause.unwrap_or_default()
        );
        Error::new(ErrorKind::Config, message)
    })
}
