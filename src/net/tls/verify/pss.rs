//! Signatures by RSA-PSS. rustls takes only a salt as long as the hash, by a plain RSA key. OpenSSL 3.0
//! makes a certificate's salt as long as it can be, and a key may be marked as for PSS alone.

use std::collections::BTreeSet;

use aws_lc_rs::signature::{self, RsaParameters, RsaPssSaltLength, VerificationAlgorithm};
use der::asn1::{AnyRef, Null};
use der::oid::ObjectIdentifier as Oid;
use der::oid::db::rfc5912::{ID_MGF_1, ID_RSASSA_PSS, ID_SHA_256, ID_SHA_384, ID_SHA_512};
use der::{Decode, Encode, EncodeValue, Sequence};
use parking_lot::Mutex;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm, alg_id,
};
use rustls::{DigitallySignedStruct, SignatureScheme};
use x509_cert::spki::SubjectPublicKeyInfoRef;

use crate::net::tls::certificate::{Body, Signed};

/// The length of the largest key.
const MAX_SALT_LEN: u16 = 1024;
const DEFAULT_SALT_LEN: u16 = 20;

/// TLS's `rsa_pss_pss_*`, with which a key for PSS alone signs a handshake.
static SCHEMES: [(u16, &RsaParameters); 3] = [
    (0x0809, &signature::RSA_PSS_2048_8192_SHA256),
    (0x080a, &signature::RSA_PSS_2048_8192_SHA384),
    (0x080b, &signature::RSA_PSS_2048_8192_SHA512),
];

pub(super) fn schemes() -> impl Iterator<Item = SignatureScheme> {
    SCHEMES.iter().map(|(code, _)| (*code).into())
}

/// Whether `certificate` has a key for PSS alone, and that has signed `message` by one of [`schemes`].
pub(super) fn has_signed(
    certificate: &[u8],
    message: &[u8],
    signed: &DigitallySignedStruct,
) -> bool {
    let verified = || {
        let (_, parameters) = SCHEMES.iter().find(|it| signed.scheme == it.0.into())?;
        let key: SubjectPublicKeyInfoRef<'_> =
            Body::of(certificate).ok()?.public_key.decode_as().ok()?;
        let bytes = key
            .subject_public_key
            .as_bytes()
            .filter(|_| key.algorithm.oid == ID_RSASSA_PSS)?;
        parameters
            .verify_sig(bytes, message, signed.signature())
            .ok()
    };
    verified().is_some()
}

/// RFC 4055's identifier, without its defaults of SHA-1.
#[derive(Sequence)]
struct Identifier {
    oid: Oid,
    parameters: Parameters,
}

#[derive(Sequence)]
struct Parameters {
    #[asn1(context_specific = "0")]
    hash: Hash,
    #[asn1(context_specific = "1")]
    mask: Mask,
    #[asn1(context_specific = "2", optional = "true")]
    salt_len: Option<u16>,
}

#[derive(Sequence)]
struct Hash {
    oid: Oid,
    parameters: Option<Null>,
}

#[derive(Sequence)]
struct Mask {
    oid: Oid,
    hash: Hash,
}

#[derive(Debug)]
pub(super) struct Pss {
    key: AlgorithmIdentifier,
    signature: AlgorithmIdentifier,
    parameters: RsaParameters,
}

/// The forms of RSA-PSS with SHA-2 by which these certificates say that they are signed.
pub(super) fn used_by<'a>(chain: impl Iterator<Item = &'a CertificateDer<'a>>) -> Vec<Pss> {
    let named = chain.filter_map(|it| Some(Signed::from_der(it).ok()?.algorithm));
    named.filter_map(for_each_key_type).flatten().collect()
}

fn for_each_key_type(algorithm: AnyRef<'_>) -> Option<[Pss; 3]> {
    let identifier: Identifier = algorithm.decode_as().ok()?;
    let Parameters {
        hash,
        mask,
        salt_len,
    } = &identifier.parameters;
    let salt_len = salt_len.unwrap_or(DEFAULT_SALT_LEN);
    let parameters = match hash.oid {
        ID_SHA_256 => &signature::RSA_PSS_2048_8192_SHA256,
        ID_SHA_384 => &signature::RSA_PSS_2048_8192_SHA384,
        ID_SHA_512 => &signature::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    };
    let is_known = (identifier.oid, mask.oid, mask.hash.oid) == (ID_RSASSA_PSS, ID_MGF_1, hash.oid);
    // Nothing that the decoder passed over gets to be kept.
    let is_whole = identifier.value_len().ok()? == algorithm.value().len().try_into().ok()?;
    if !is_known || !is_whole || salt_len > MAX_SALT_LEN {
        return None;
    }
    let signature = kept(algorithm.value());
    let without_parameters = kept(&ID_RSASSA_PSS.to_der().ok()?);
    let keys = [alg_id::RSA_ENCRYPTION, without_parameters, signature];
    Some(keys.map(|key| Pss {
        key,
        signature,
        parameters: parameters.copy_with_pss_salt_length(RsaPssSaltLength::Custom(salt_len)),
    }))
}

/// rustls wants an identifier to last for good. All that can get here come to under 1 MiB.
fn kept(identifier: &[u8]) -> AlgorithmIdentifier {
    static KEPT: Mutex<BTreeSet<&'static [u8]>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock();
    let known = kept.get(identifier).copied();
    let bytes = known.unwrap_or_else(|| identifier.to_vec().leak());
    kept.insert(bytes);
    AlgorithmIdentifier::from_slice(bytes)
}

impl SignatureVerificationAlgorithm for Pss {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let verified = self.parameters.verify_sig(public_key, message, signature);
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.key
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature
    }
}
