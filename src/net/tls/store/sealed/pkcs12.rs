//! PKCS12 stores (RFC 7292): lists of bags, each with a key or a certificate, under one MAC.

use der::oid::ObjectIdentifier as Oid;
use der::oid::db::rfc5911::{ID_DATA, ID_ENCRYPTED_DATA};
use pkcs12::{PKCS_12_CERT_BAG_OID, PKCS_12_KEY_BAG_OID, PKCS_12_PKCS8_KEY_BAG_OID};
use rustls::pki_types::CertificateDer;

use super::limits::{Budget, check_certificate_len, check_key_count};
use super::password::{self, Password};
use super::{mac, schemes};
use crate::net::tls::store::ber::Value;
use crate::net::tls::store::contents::{Contents, Entry, Issuers, Key};
use crate::net::tls::store::fault::Fault;

const FRIENDLY_NAME: Oid = Oid::new_unwrap("1.2.840.113549.1.9.20");
const LOCAL_KEY_ID: Oid = Oid::new_unwrap("1.2.840.113549.1.9.21");
const JAVA_TRUSTED_FOR: Oid = Oid::new_unwrap("2.16.840.1.113894.746875.1.1");

/// With no password the MAC is not checked, as in Java.
pub(super) fn read(
    store: Value<'_>,
    password: Option<&str>,
    budget: &mut Budget,
) -> Result<Contents, Fault> {
    let [_version, content] = store.fields()?;
    let content = typed(content)?.1.octets()?;
    if let (Some(password), Ok([_, _, mac])) = (password, store.fields()) {
        mac::check(mac, &content, Password::Text(password), budget)?;
    }
    let mut bags = Bags::default();
    for part in Value::first(&content)?.items()? {
        let list = match typed(part)? {
            (ID_DATA, list) => list.octets()?,
            (ID_ENCRYPTED_DATA, encrypted) => {
                let [_type, scheme, ciphertext] = encrypted.fields::<2>()?[1].fields()?;
                let ciphertext = ciphertext.octets()?;
                password::try_each(password.as_slice(), |password| {
                    schemes::decrypt(scheme, &ciphertext, password, budget)
                })?
            }
            (other, _) => return Err(Fault::Unsupported(format!("the content type {other}"))),
        };
        for bag in Value::first(&list)?.items()? {
            bags.add(bag)?;
        }
    }
    Ok(bags.into_contents())
}

/// The shape of most things here: a type's identifier, and a value under an explicit tag.
fn typed(value: Value<'_>) -> Result<(Oid, Value<'_>), Fault> {
    let [oid, tagged] = value.fields()?;
    let [inner] = tagged.fields()?;
    Ok((oid.oid()?, inner))
}

#[derive(Default)]
struct Bags {
    keys: Vec<Bag<Key>>,
    certificates: Vec<Bag<CertificateDer<'static>>>,
}

struct Bag<T> {
    value: T,
    /// The same on a key and its certificate.
    key_id: Option<Vec<u8>>,
    /// Likewise, in lower case. Some tools give every key the same identifier, or none.
    alias: Option<Vec<u8>>,
    is_marked_trusted: bool,
}

impl<T> Bag<T> {
    fn new(value: T, bag: Value<'_>) -> Result<Self, Fault> {
        let (mut key_id, mut alias, mut is_marked_trusted) = (None, None, false);
        for attribute in bag
            .fields()
            .map_or(Ok(Vec::new()), |[_, _, set]| set.items())?
        {
            let [name, values] = attribute.fields()?;
            match name.oid() {
                Ok(LOCAL_KEY_ID) => key_id = Some(values.fields::<1>()?[0].octets()?),
                Ok(FRIENDLY_NAME) => alias = Some(values.content.to_ascii_lowercase()),
                Ok(JAVA_TRUSTED_FOR) => is_marked_trusted = true,
                _ => {}
            }
        }
        Ok(Self {
            value,
            key_id,
            alias,
            is_marked_trusted,
        })
    }
}

impl Bags {
    fn add(&mut self, bag: Value<'_>) -> Result<(), Fault> {
        match typed(bag)? {
            (PKCS_12_KEY_BAG_OID, key) => {
                self.keys
                    .push(Bag::new(Key::Plain(key.whole.to_vec()), bag)?);
            }
            (PKCS_12_PKCS8_KEY_BAG_OID, key) => {
                self.keys.push(Bag::new(Key::sealed_pkcs8(key.whole), bag)?);
            }
            (PKCS_12_CERT_BAG_OID, certificate) => {
                let certificate = typed(certificate)?.1.octets()?;
                check_certificate_len(certificate.len())?;
                self.certificates.push(Bag::new(certificate.into(), bag)?);
            }
            _ => {}
        }
        check_key_count(self.keys.len())
    }

    fn into_contents(self) -> Contents {
        let Self { keys, certificates } = self;
        // Java trusts what keytool marked, and each key's own certificate. OpenSSL marks nothing,
        // so a store of its with no key can only be meant as a list to trust.
        let is_list = keys.is_empty() && !certificates.iter().any(|bag| bag.is_marked_trusted);
        let marked = (certificates.iter()).filter(|bag| is_list || bag.is_marked_trusted);
        let mut trusted: Vec<_> = marked.map(|bag| bag.value.clone()).collect();

        let unordered: Vec<_> = certificates.iter().map(|bag| bag.value.clone()).collect();
        let issuers = Issuers::among(&unordered);
        let entry = |key: Bag<Key>| {
            let likeness = |bag: &&Bag<_>| {
                let is_same = |one: &Option<_>, other| one.is_some() && one == other;
                (
                    is_same(&bag.key_id, &key.key_id),
                    is_same(&bag.alias, &key.alias),
                )
            };
            let own = certificates.iter().rev().max_by_key(likeness);
            let own = own.filter(|bag| likeness(bag) != (false, false));
            trusted.extend(own.map(|bag| bag.value.clone()));
            Entry {
                chain: own.map_or(Vec::new(), |bag| issuers.chain_of(&bag.value)),
                key: key.value,
            }
        };
        let entries = keys.into_iter().map(entry).collect();
        Contents {
            trusted,
            entries,
            unordered,
            is_loose: false,
        }
    }
}
