//! Reads certificates and keys. A format is told by its content, never by a name or a setting:
//! files that are called JKS are often PKCS12.

mod ber;
mod contents;
mod fault;
mod pem;
#[cfg(feature = "keystore")]
mod sealed;

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::SigningKey;

use self::ber::{INTEGER, SEQUENCE, Value};
use self::contents::{Contents, Entry, Key};
use self::fault::Fault;
#[cfg(feature = "keystore")]
use self::sealed::Opener;
use crate::config::{IdentitySource, Secret, Source, TrustSource};
use crate::error::Result;

const TRUST_PASSWORD: &str = "ssl.truststore.password";
const STORE_PASSWORD: &str = "ssl.keystore.password";
const KEY_PASSWORD: &str = "ssl.key.password";

pub(super) struct KeyPair {
    /// `None` if it is of a type that cannot be used, or is no key at all.
    pub key: Option<Arc<dyn SigningKey>>,
    /// It is another key's if the files have none for this one.
    pub chain: Vec<CertificateDer<'static>>,
}

/// At least one.
pub(super) fn trusted(source: &TrustSource) -> Result<Vec<CertificateDer<'static>>> {
    let explain = |fault: Fault| fault.explain(&source.store, TRUST_PASSWORD);
    let mut opener = Opener::new(given(&source.password), None);
    let contents = read(&source.store, &mut opener).map_err(explain)?;
    match contents.trusted {
        trusted if trusted.is_empty() => Err(explain(Fault::Lacks("certificate"))),
        trusted => Ok(trusted),
    }
}

/// Empty only for a store that has no key, with which Java too connects and presents none.
pub(super) fn key_pairs(source: &IdentitySource) -> Result<Vec<KeyPair>> {
    let mut opener = Opener::new(given(&source.store_password), given(&source.key_password));
    let mut read =
        |source| read(source, &mut opener).map_err(|it| it.explain(source, STORE_PASSWORD));
    let contents = read(&source.key)?;
    let apart = source.chain.as_ref().map(read).transpose()?;
    let explain = |fault: Fault| fault.explain(&source.key, KEY_PASSWORD);
    if contents.entries.is_empty() {
        let error = explain(Fault::Lacks("private key"));
        if contents.is_loose || apart.is_some() {
            return Err(error);
        }
        tracing::warn!("{error}; no client certificate will be presented");
    }
    let open = |entry: &Entry| {
        let der = match &entry.key {
            Key::Plain(der) => der.clone(),
            Key::Sealed(sealed) => opener.key(sealed).map_err(explain)?,
        };
        let key = PrivateKeyDer::try_from(der).ok();
        let key = key.and_then(|key| any_supported_type(&key).ok());
        let (holder, marked) = match &apart {
            Some(apart) => (apart, apart.first_chain()),
            None => (&contents, &entry.chain[..]),
        };
        let public_key = key.as_ref().and_then(|key| key.public_key());
        let chain = public_key.and_then(|public_key| holder.chain_for(&public_key, marked));
        let chain = chain.unwrap_or_else(|| marked.to_vec());
        Ok(KeyPair { key, chain })
    };
    contents.entries.iter().map(open).collect()
}

fn given(password: &Option<Secret>) -> Option<&str> {
    let password = password.as_ref().map(Secret::expose);
    password.filter(|password| !password.is_empty())
}

fn read(source: &Source, opener: &mut Opener<'_>) -> Result<Contents, Fault> {
    match source.bytes() {
        bytes @ ([0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..]) => opener.jks(bytes),
        // The tag is also the digit 0, but no text goes on as these do.
        bytes @ ([SEQUENCE, 0x80..=0x84, ..] | [SEQUENCE, _, INTEGER, ..]) => binary(bytes, opener),
        bytes => pem::read(&encoding_rs::UTF_8.decode(bytes).0),
    }
}

fn binary(bytes: &[u8], opener: &mut Opener<'_>) -> Result<Contents, Fault> {
    const PKCS12_VERSION: &[u8] = &[3];

    let value = Value::first(bytes)?;
    let (trusted, key) = match value.items()?[..] {
        [version, ..] if version.content == PKCS12_VERSION => return opener.pkcs12(value),
        [version, ..] if version.tag == INTEGER => (vec![], Some(Key::Plain(bytes.to_vec()))),
        [_scheme, _ciphertext] => (vec![], Some(Key::sealed_pkcs8(bytes))),
        _ => (vec![value.whole.to_vec().into()], None),
    };
    Ok(Contents::loose(trusted, key))
}

/// Stands in for what opens stores and encrypted keys.
#[cfg(not(feature = "keystore"))]
struct Opener<'a>(std::marker::PhantomData<&'a str>);

#[cfg(not(feature = "keystore"))]
impl Opener<'_> {
    fn new(_: Option<&str>, _: Option<&str>) -> Self {
        Self(std::marker::PhantomData)
    }

    fn jks(&mut self, _: &[u8]) -> Result<Contents, Fault> {
        Err(Fault::NeedsFeature("is a JKS store"))
    }

    fn pkcs12(&mut self, _: Value<'_>) -> Result<Contents, Fault> {
        Err(Fault::NeedsFeature("is a PKCS12 store"))
    }

    fn key(&mut self, _: &contents::SealedKey) -> Result<Vec<u8>, Fault> {
        Err(Fault::NeedsFeature("holds an encrypted key"))
    }
}
