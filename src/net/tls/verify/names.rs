//! Whether a certificate names a host, on Java's terms.
//!
//! An IP address must be an alternative name. A DNS name must match an alternative name or, only
//! if the certificate has no DNS name among those and no name constraints, its common name.

use std::net::IpAddr;

use der::asn1::Ia5String;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, Error};
use x509_cert::ext::pkix::NameConstraints;
use x509_cert::ext::pkix::name::GeneralName;

use crate::net::tls::certificate::Body;

/// Returns the host in the form of an alternative name, if the certificate names it.
pub(super) fn check(body: &Body<'_>, host: &ServerName<'_>) -> Result<GeneralName, Error> {
    let (mut dns_names, mut addresses) = (Vec::new(), Vec::new());
    for name in (body.alternative_names()).map_err(|_| CertificateError::BadEncoding)? {
        match name {
            GeneralName::DnsName(name) => dns_names.push(name.to_string()),
            GeneralName::IpAddress(bytes) => addresses.extend(address(bytes.as_bytes())),
            _ => {}
        }
    }
    // A CA's constraints bind only what it issues. Its holder could show the CA's own certificate.
    let is_constrained = body.has::<NameConstraints>();
    let common_name = (body.common_name()).filter(|_| dns_names.is_empty() && !is_constrained);
    let matched = match host {
        ServerName::IpAddress(host) => {
            let host = IpAddr::from(*host);
            addresses.contains(&host).then(|| host.into())
        }
        ServerName::DnsName(host) => {
            let host = host.as_ref().trim_end_matches('.');
            let mut names = dns_names.iter().chain(&common_name);
            (Ia5String::new(host).ok())
                .filter(|_| names.any(|name| matches(name, host)))
                .map(GeneralName::DnsName)
        }
        _ => None,
    };
    matched.ok_or_else(|| {
        let presented = (dns_names.iter().map(|name| format!("DNS:{name}")))
            .chain(addresses.iter().map(|address| format!("IP:{address}")))
            .chain(common_name.map(|name| format!("CN={name}")));
        Error::from(CertificateError::NotValidForNameContext {
            expected: host.to_owned(),
            presented: presented.collect(),
        })
    })
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// One `*` may stand for all or part of the first label, if another label follows.
fn matches(name: &str, host: &str) -> bool {
    let (name, host) = (name.to_ascii_lowercase(), host.to_ascii_lowercase());
    let (Some((pattern, domain)), Some((label, host_domain))) =
        (name.split_once('.'), host.split_once('.'))
    else {
        return name == host;
    };
    domain == host_domain
        && match pattern.split_once('*') {
            // Part of an encoded international name is no part of the name itself.
            Some(_) if pattern.starts_with("xn--") => false,
            Some((start, end)) => label
                .strip_prefix(start)
                .is_some_and(|it| it.ends_with(end)),
            None => pattern == label,
        }
}
