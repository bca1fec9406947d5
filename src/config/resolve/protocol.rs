//! `security.protocol`, and the rule that nothing falls back to plaintext quietly.

use crate::config::address::Listed;
use crate::config::options::Options;
use crate::config::sasl::Mechanism;
use crate::config::{SecurityProtocol, invalid, quote};
use crate::error::Result;

use super::needs_feature;

pub(super) fn protocol(options: &Options, listed: &[Listed<'_>]) -> Result<SecurityProtocol> {
    let chosen = options.security_protocol.get()?;
    let protocol = chosen.unwrap_or(SecurityProtocol::Plaintext);

    // A template may set these whatever the protocol, so they count only when it names none.
    let hint = |key: Option<&'static str>| key.filter(|_| chosen.is_none());
    let scheme = |marks: &[&str]| {
        let mut schemes = listed.iter().filter_map(|entry| entry.scheme);
        let scheme = schemes.find(|scheme| {
            marks
                .iter()
                .any(|mark| scheme.to_ascii_lowercase().contains(mark))
        })?;
        Some(format!("{}:// in bootstrap.servers", quote::id(scheme)))
    };
    let wants_tls = (options.tls.material_key())
        .or(hint(options.tls.tuning_key()))
        .map(str::to_owned)
        .or_else(|| scheme(&["ssl", "tls", "https"]));
    // GSSAPI is the default of both other clients, so a list of defaults has it.
    let wants_sasl = (options.sasl.credential_key())
        .or(hint(options.sasl.mechanism.key_unless(&Mechanism::Gssapi)))
        .map(str::to_owned)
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
    let login = options.sasl.feature();
    match (
        protocol.has_tls() && !cfg!(feature = "tls"),
        protocol.has_sasl() && !cfg!(feature = "sasl"),
    ) {
        (true, true) => Err(needs_feature(
            what,
            &format!("features `tls` and `{login}`"),
        )),
        (true, false) => Err(needs_feature(what, "feature `tls`")),
        (false, true) => Err(needs_feature(what, &format!("feature `{login}`"))),
        (false, false) => Ok(protocol),
    }
}
