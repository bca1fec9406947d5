//! `security.protocol`, and the rule that nothing falls back to plaintext quietly.

use crate::config::address::Listed;
use crate::config::{ConfigBuilder, SecurityProtocol, invalid};
use crate::error::Result;

use super::needs_feature;

/// Whoever sets one of these expects TLS.
const TLS_MATERIAL: [&str; 7] = [
    "ssl.truststore.location",
    "ssl.truststore.certificates",
    "ssl.keystore.location",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.certificate.location",
    "ssl.key.location",
];

/// Whoever sets one of these expects a login.
const CREDENTIALS: [&str; 4] = [
    "sasl.jaas.config",
    "sasl.username",
    "sasl.password",
    "sasl.oauthbearer.token.endpoint.url",
];

pub(super) fn protocol(builder: &ConfigBuilder, listed: &[Listed<'_>]) -> Result<SecurityProtocol> {
    let given = &builder.given;
    let choices = SecurityProtocol::ALL.map(|protocol| (protocol.name(), protocol));
    let chosen = given.read("security.protocol", |value| value.choice(&choices))?;
    let protocol = chosen.unwrap_or(SecurityProtocol::Plaintext);

    let first_set = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| given.get(name))
            .map(|value| value.key.to_owned())
    };
    // A template may set these whatever the protocol, so they count only when it names none.
    let hint = |names: &[&str]| first_set(names).filter(|_| chosen.is_none());
    let scheme = |marks: &[&str]| {
        let mut schemes = listed.iter().filter_map(|entry| entry.scheme);
        let scheme = schemes.find(|scheme| {
            marks
                .iter()
                .any(|mark| scheme.to_ascii_lowercase().contains(mark))
        })?;
        Some(format!("{scheme}:// in bootstrap.servers"))
    };
    let wants_tls = first_set(&TLS_MATERIAL)
        .or_else(|| {
            hint(&[
                "ssl.enabled.protocols",
                "ssl.endpoint.identification.algorithm",
            ])
        })
        .or_else(|| scheme(&["ssl", "tls", "https"]));
    let wants_sasl = first_set(&CREDENTIALS)
        .or_else(|| {
            builder
                .token_source
                .as_ref()
                .map(|_| "a token callback".to_owned())
        })
        .or_else(|| hint(&["sasl.mechanism"]))
        .or_else(|| scheme(&["sasl"]));

    let unused = match (&wants_sasl, &wants_tls) {
        (Some(what), _) if !protocol.has_sasl() => Some((what, "SASL")),
        (_, Some(what)) if !protocol.has_tls() => Some((what, "TLS")),
        _ => None,
    };
    if let Some((what, layer)) = unused {
        let state = chosen.map_or("not set", SecurityProtocol::name);
        let tls = wants_tls.is_some() || protocol.has_tls();
        let fix = match wants_sasl.is_some() || protocol.has_sasl() {
            true if tls => "SASL_SSL",
            true => "SASL_SSL (or SASL_PLAINTEXT, for no encryption)",
            false => "SSL",
        };
        return Err(invalid(format!(
            "{what} is for {layer}, but security.protocol is {state}: add security.protocol={fix}"
        )));
    }

    let what = format!("security.protocol={}", protocol.name());
    match (
        protocol.has_tls() && !cfg!(feature = "tls"),
        protocol.has_sasl() && !cfg!(feature = "sasl"),
    ) {
        (true, true) => Err(needs_feature(what, "features `tls` and `sasl`")),
        (true, false) => Err(needs_feature(what, "feature `tls`")),
        (false, true) => Err(needs_feature(what, "feature `sasl`")),
        (false, false) => Ok(protocol),
    }
}
