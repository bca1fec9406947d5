//! What a failed handshake means, in one line, and the way out.

use std::time::Duration;

use der::DateTime;
use rustls::pki_types::{ServerName, UnixTime};
use rustls::{AlertDescription, CertificateError, OtherError};

use super::verify::CertificateFault;
use crate::error::{Error, ErrorKind};

const KEY_TYPES: &str = "RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519";
/// Java's name first: librdkafka's would make a user of Java's settings name a partitioner.
const TRUST: &str = "ssl.truststore.location (or ssl.ca.location)";
const TRUST_ITSELF: &str = "add the broker's own certificate to the trust store";

pub(in crate::net) fn explain(cause: &rustls::Error) -> Error {
    use AlertDescription as Alert;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};

    let message = match cause {
        InvalidCertificate(fault) => format!("the broker's certificate {}", describe(fault)),
        AlertReceived(alert @ (Alert::UserCanceled | Alert::InternalError)) => {
            let message = format!("the broker gave up the TLS handshake ({alert:?})");
            return Error::new(ErrorKind::Unreachable, message).with_source(cause.clone());
        }
        AlertReceived(Alert::CertificateExpired) => {
            "the broker refused the client certificate: it has expired".to_owned()
        }
        AlertReceived(
            alert @ (Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::CertificateRevoked
            | Alert::UnsupportedCertificate
            | Alert::UnknownCA),
        ) => format!(
            "the broker needs a client certificate that it trusts ({alert:?}); \
             check ssl.keystore.location, or ssl.certificate.location and ssl.key.location"
        ),
        AlertReceived(alert @ (Alert::HandshakeFailure | Alert::InsufficientSecurity)) => format!(
            "the broker refused the TLS handshake ({alert:?}): it needs a client certificate, \
             or has no ECDHE cipher with GCM or ChaCha20, or its key is not {KEY_TYPES}"
        ),
        AlertReceived(alert @ Alert::ProtocolVersion) => format!(
            "the broker speaks no TLS version that was offered ({alert:?}); \
             allow TLSv1.2 or TLSv1.3 in ssl.enabled.protocols, on both sides"
        ),
        InvalidMessage(rustls::InvalidMessage::InvalidContentType) => {
            "the peer's answer is not TLS; check the port and security.protocol".to_owned()
        }
        other => format!("the TLS handshake failed: {other}"),
    };
    Error::new(ErrorKind::Tls, message).with_source(cause.clone())
}

pub(super) fn unusable_key() -> String {
    format!("holds a key that is not {KEY_TYPES}")
}

fn describe(fault: &CertificateError) -> String {
    use CertificateError::*;

    match fault {
        UnknownIssuer => format!(
            "is not trusted: no known CA issued it; \
             set {TRUST} to the cluster's CA, or to the certificate if it is self-signed"
        ),
        BadSignature => format!(
            "is not trusted: a known CA has its issuer's name, but another key or one under 2048 \
             bits; set {TRUST} to the cluster's present CA, or {TRUST_ITSELF}"
        ),
        ExpiredContext { not_after, .. } => format!(
            "has expired: it or its issuer was valid until {}; renew it",
            date(*not_after)
        ),
        NotValidYetContext { not_before, .. } => format!(
            "is not valid yet: it or its issuer starts at {}; check this machine's clock",
            date(*not_before)
        ),
        NotValidForNameContext {
            expected,
            presented,
        } => wrong_name(expected, presented),
        UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => format!(
            "or its issuer's is signed by a weak or unknown method, such as SHA-1 or DSA; \
             sign it again with SHA-256, or {TRUST_ITSELF}"
        ),
        InvalidPurpose | InvalidPurposeContext { .. } => format!(
            "is not for a server: its key usage lacks serverAuth or digitalSignature; \
             issue it again with both, or {TRUST_ITSELF}"
        ),
        Other(OtherError(other)) => match other.downcast_ref() {
            Some(CertificateFault::RootNotChosen) => format!(
                "is X.509 v1, is marked as a CA or names its host \
                 loosely, for which a system root is not enough; set {TRUST} to its CA alone"
            ),
            Some(CertificateFault::RootNotCa) => format!(
                "comes from a trusted certificate that is not a CA, as it lacks CA:TRUE or \
                 keyCertSign; issue that again with both, or {TRUST_ITSELF}"
            ),
            Some(CertificateFault::IntermediateNotCa) => format!(
                "comes from an intermediate that may sign no certificate, as its key usage lacks \
                 keyCertSign; issue that again with it, or {TRUST_ITSELF}"
            ),
            Some(CertificateFault::KeyNotProven) => format!(
                "has a key that did not sign the handshake, or is too weak; \
                 the broker's key must be {KEY_TYPES}"
            ),
            None => broken_rule(&other.to_string()),
        },
        BadEncoding => "is not well-formed X.509; issue it again".to_owned(),
        other => broken_rule(&other.to_string()),
    }
}

/// rustls gives the rarer faults by name alone.
fn broken_rule(name: &str) -> String {
    let why = match name {
        "UnsupportedCertVersion" | "EndEntityUsedAsCa" => {
            "an intermediate in its chain is not marked as a CA, as no X.509 v1 certificate is"
        }
        "UnsupportedCriticalExtension" => "it or its issuer has an unknown critical extension",
        "NameConstraintViolation" => "its CA may not issue certificates for that name",
        "PathLenConstraintViolated" => "its chain is longer than its CA allows",
        other => other,
    };
    format!("cannot be accepted: {why}; issue it again, or {TRUST_ITSELF}")
}

fn wrong_name(host: &ServerName<'_>, presented: &[String]) -> String {
    // The names are the peer's words.
    let names: String = (presented.join(", ").escape_debug().take(400)).collect();
    let names = if names.is_empty() { "no host" } else { &names };
    let host_text = host.to_str();
    let fault = match presented.contains(&format!("CN={host_text}")) {
        true => {
            format!("has {host_text} only as its common name, where an IP address never counts")
        }
        false => format!("is for another host name: it names {names}, not {host_text}"),
    };
    format!(
        "{fault}; add that to its alternative names, \
         or skip the check with ssl.endpoint.identification.algorithm="
    )
}

fn date(time: UnixTime) -> String {
    let date = DateTime::from_unix_duration(Duration::from_secs(time.as_secs()));
    date.map_or_else(|_| time.as_secs().to_string(), |date| date.to_string())
}
