//! Handshakes in memory, with files that `openssl` and `keytool` make.

mod brokers;
#[cfg(feature = "keystore")]
mod hostile;
mod issuers;
mod p521;
mod pem;
mod rotation;
#[cfg(feature = "keystore")]
mod stores;

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::{default_provider, sign::any_supported_type};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{Connection, ServerConfig, ServerConnection, SupportedProtocolVersion};
use testbed::Workshop;

use super::{Tls, explain};
use crate::error::Result;
use crate::{Config, ErrorKind};

fn config(files: &Workshop, settings: &str) -> Config {
    let builder =
        Config::builder().properties("bootstrap.servers=localhost\nsecurity.protocol=SSL");
    builder
        .properties(&files.settings(settings))
        .build()
        .unwrap()
}

fn load(files: &Workshop, settings: &str) -> Result<Tls> {
    Tls::new(&config(files, settings).tls.unwrap())
}

fn certificates(files: &Workshop, names: &str) -> Vec<CertificateDer<'static>> {
    let read = |name| CertificateDer::from_pem_slice(&files.read(&format!("{name}.crt"))).unwrap();
    names.split(' ').map(read).collect()
}

/// The chain that the client would present to a broker that names these issuers. It may be empty.
fn presented(tls: &Tls, issuers: &[&[u8]]) -> Vec<CertificateDer<'static>> {
    let schemes = tls
        .provider
        .signature_verification_algorithms
        .supported_schemes();
    let resolver = tls.client_config().unwrap().client_auth_cert_resolver;
    (resolver.resolve(issuers, &schemes)).map_or(Vec::new(), |key| key.cert.clone())
}

/// A server that presents any chain and signs with any key.
#[derive(Clone)]
struct Server(CertifiedKey);

impl Server {
    /// Signs with the key of the first of `names`.
    fn new(files: &Workshop, names: &str) -> Self {
        let first = names.split(' ').next().unwrap();
        Self::signing_with(files, certificates(files, names), first)
    }

    fn signing_with(files: &Workshop, chain: Vec<CertificateDer<'static>>, key: &str) -> Self {
        let key = PrivateKeyDer::from_pem_slice(&files.read(&format!("{key}.key"))).unwrap();
        Self(CertifiedKey::new(chain, any_supported_type(&key).unwrap()))
    }

    fn handshake(
        &self,
        client: &Tls,
        host: &str,
        version: &'static SupportedProtocolVersion,
    ) -> Result<()> {
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.0.clone())));
        let mut server = Connection::from(ServerConnection::new(Arc::new(config)).unwrap());
        let mut client = Connection::from(*client.start(host)?);
        let pass = |from: &mut Connection, to: &mut Connection| {
            let mut bytes = Vec::new();
            while from.wants_write() {
                from.write_tls(&mut bytes).unwrap();
            }
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                to.read_tls(&mut rest).unwrap();
                to.process_new_packets()?;
            }
            Ok(())
        };
        for _round_trip in 0..2 {
            pass(&mut client, &mut server).unwrap();
            pass(&mut server, &mut client).map_err(|cause| explain(&cause))?;
        }
        assert!(!client.is_handshaking());
        Ok(())
    }

    #[track_caller]
    fn is_accepted(&self, client: &Tls, host: &str) {
        for version in rustls::ALL_VERSIONS {
            assert_eq!(self.handshake(client, host, version), Ok(()));
        }
    }

    #[track_caller]
    fn is_refused(&self, client: &Tls, host: &str, why: &str) {
        for version in rustls::ALL_VERSIONS {
            let error = self.handshake(client, host, version).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Tls);
            assert!(std::error::Error::source(&error).is_some_and(|it| it.is::<rustls::Error>()));
            let message = error.message();
            assert!(message.contains(why) && !message.contains('\n'), "{error}");
        }
    }
}
