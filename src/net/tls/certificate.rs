//! The fields of an X.509 certificate of any version. rustls parses only version 3.
//!
//! What is only compared or copied stays undecoded, so that no field that Java tolerates, such as
//! a long serial number, is a reason to refuse.

use std::collections::HashSet;

use der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use der::oid::AssociatedOid;
use der::oid::db::rfc4519::COMMON_NAME;
use der::{Decode, Sequence};
use x509_cert::ext::pkix::name::{DirectoryString, GeneralName};
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, KeyUsage, SubjectAltName, SubjectKeyIdentifier,
};
use x509_cert::name::Name;
use x509_cert::time::Validity;

/// A certificate, with its body as the bytes that were signed.
#[derive(Clone, Sequence)]
pub(super) struct Signed<'a> {
    pub body: AnyRef<'a>,
    pub algorithm: AnyRef<'a>,
    signature: AnyRef<'a>,
}

/// RFC 5280's `TBSCertificate`.
#[derive(Clone, Sequence)]
pub(super) struct Body<'a> {
    /// One less than the version, and absent for version 1.
    #[asn1(context_specific = "0", optional = "true")]
    pub version: Option<u8>,
    serial_number: AnyRef<'a>,
    algorithm: AnyRef<'a>,
    pub issuer: AnyRef<'a>,
    pub validity: AnyRef<'a>,
    pub subject: AnyRef<'a>,
    pub public_key: AnyRef<'a>,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true")]
    pub issuer_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT", optional = "true")]
    pub subject_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "3", optional = "true")]
    pub extensions: Option<Vec<Extension<'a>>>,
}

#[derive(Clone, Sequence)]
pub(super) struct Extension<'a> {
    /// The library's type for identifiers cannot hold all of them, such as those made from a UUID.
    pub id: AnyRef<'a>,
    pub critical: Option<bool>,
    pub value: &'a OctetStringRef,
}

/// `BasicConstraints`, with a path length of any size.
#[derive(Sequence)]
struct CaMark {
    is_ca: Option<bool>,
    path_len: Option<u64>,
}

impl Extension<'_> {
    pub fn is<T: AssociatedOid>(&self) -> bool {
        self.id == AnyRef::from(&T::OID)
    }
}

impl<'a> Body<'a> {
    pub fn of(certificate: &'a [u8]) -> der::Result<Self> {
        Signed::from_der(certificate)?.body.decode_as()
    }

    pub fn dates(&self) -> der::Result<Validity> {
        self.validity.decode_as()
    }

    pub fn alternative_names(&self) -> der::Result<Vec<GeneralName>> {
        let names = self.extension::<SubjectAltName>()?;
        Ok(names.map(|names| names.0).unwrap_or_default())
    }

    pub fn extension<T>(&self) -> der::Result<Option<T>>
    where
        T: AssociatedOid + for<'b> Decode<'b, Error = der::Error>,
    {
        self.value_of::<T>().map(T::from_der).transpose()
    }

    pub fn has<T: AssociatedOid>(&self) -> bool {
        self.value_of::<T>().is_some()
    }

    fn value_of<T: AssociatedOid>(&self) -> Option<&[u8]> {
        let found = (self.extensions.iter().flatten()).find(|it| it.is::<T>());
        found.map(|it| it.value.as_bytes())
    }

    /// Java's rule. Version 1 has no way to say so, and may: as a root, since rustls takes no such
    /// intermediate. A mark that cannot be read allows nothing.
    pub fn may_sign_certificates(&self) -> bool {
        let is_ca = |mark| CaMark::from_der(mark).is_ok_and(|it| it.is_ca == Some(true));
        let allows = |usage: Option<KeyUsage>| usage.is_none_or(|it| it.key_cert_sign());
        let is_version_1 = self.version.is_none() && self.extensions.is_none();
        let is_marked = self.value_of::<BasicConstraints>().is_some_and(is_ca)
            && self.extension().is_ok_and(allows);
        !self.subject.value().is_empty() && (is_version_1 || is_marked)
    }

    pub fn repeats_an_extension(&self) -> bool {
        let mut seen = HashSet::new();
        !(self.extensions.iter().flatten()).all(|it| seen.insert(it.id.value()))
    }

    /// Whether it names `issuer`'s key as the one that signed it. `None` if either does not say.
    pub fn names_key_of(&self, issuer: &Body<'_>) -> Option<bool> {
        let wanted = self.extension::<AuthorityKeyIdentifier>().ok()??;
        let own = issuer.extension::<SubjectKeyIdentifier>().ok()??;
        Some(wanted.key_identifier? == own.0)
    }

    /// The subject's last common name, which is the most specific.
    pub fn common_name(&self) -> Option<String> {
        let subject: Name = self.subject.decode_as().ok()?;
        let last = subject.iter().filter(|it| it.oid == COMMON_NAME).last()?;
        DirectoryString::try_from(&last.value)
            .ok()
            .map(String::from)
    }
}

/// Whether two distinguished names are one to Java, which looks past letter case, runs of spaces
/// and the types of strings.
pub(super) fn is_same_name(one: AnyRef<'_>, other: AnyRef<'_>) -> bool {
    let canonical = |name: AnyRef<'_>| {
        let name: Name = name.decode_as().ok()?;
        let attributes = name.iter().map(|it| {
            let text = String::from_utf8(it.value.value().to_vec()).ok()?;
            let words: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
            Some((it.oid, words))
        });
        attributes.collect::<Option<Vec<_>>>()
    };
    one == other || canonical(one).is_some_and(|one| Some(one) == canonical(other))
}

/// Whether `certificate` is for this `SubjectPublicKeyInfo`.
pub(super) fn certifies(certificate: &[u8], public_key: &[u8]) -> bool {
    Body::of(certificate).is_ok_and(|body| AnyRef::from_der(public_key) == Ok(body.public_key))
}
