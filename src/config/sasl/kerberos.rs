//! Kerberos: who logs in, to which service, and where the tickets come from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use super::jaas::{self, JaasOptions};
use super::options::KerberosOptions;
use crate::config::invalid;
use crate::config::text::quotable;
use crate::error::Result;

/// No text here holds a NUL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KerberosConfig {
    /// The first part of the brokers' principals.
    pub(crate) service: String,
    /// `None` takes the first in the keytab, or the cache's own.
    pub(crate) principal: Option<String>,
    pub(crate) tickets: Tickets,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Tickets {
    /// They are got with the keys in this file.
    Keytab(PathBuf),
    /// Someone has run `kinit`.
    Cache {
        /// `None` is the system's default.
        name: Option<String>,
        renew: bool,
    },
}

pub(super) fn resolve(
    kerberos: &KerberosOptions,
    mut jaas: JaasOptions,
    warnings: &mut Vec<String>,
) -> Result<KerberosConfig> {
    let service = agreed("serviceName", &mut jaas, kerberos.service.get()?)?;
    let keytab = kerberos.keytab.get()?;
    // librdkafka's default, which means nothing without a keytab.
    let principal = kerberos.principal.get()?;
    let principal = principal.filter(|name| name != "kafkaclient" || keytab.is_some());
    let principal = agreed("principal", &mut jaas, principal)?;

    let in_jaas = (jaas.take("keyTab"))
        .map(|path| PathBuf::from(path.strip_prefix("file:").unwrap_or(&path)));
    let (use_keytab, use_cache) = (
        jaas.take_flag("useKeyTab"),
        jaas.take_flag("useTicketCache"),
    );
    // Java turns to the keytab only if the cache fails. Here it comes first: it never runs out.
    let in_jaas = in_jaas.filter(|path| !use_cache || (use_keytab && path.exists()));
    let cache = jaas.take("ticketCache");
    let tuning = "clearPass doNotPrompt isInitiator refreshKrb5Config renewTGT renewTicket storeKey \
        storePass tryFirstPass useFirstPass client";
    for name in tuning.split(' ') {
        jaas.take(name);
    }
    jaas.finish("keyTab, principal, ticketCache and the others of Krb5LoginModule")?;
    if [&service, &principal, &cache]
        .iter()
        .any(|text| text.iter().any(|text| text.contains('\0')))
    {
        return Err(invalid("a Kerberos name holds a NUL character"));
    }

    let tickets = match keytab.or(in_jaas) {
        Some(path) => Tickets::Keytab(checked_keytab(&path).map_err(|cause| {
            let path = quotable(&path.to_string_lossy());
            invalid(format!("the keytab {path} cannot be used: {cause}")).with_source(cause)
        })?),
        None if use_keytab && !use_cache => {
            return Err(jaas::refusal("useKeyTab=true needs keyTab=\"FILE\""));
        }
        None => {
            warnings.extend(kinit_warning(kerberos)?);
            let renew = kerberos.relogin_interval.get()? != Some(Duration::ZERO);
            Tickets::Cache { name: cache, renew }
        }
    };
    Ok(KerberosConfig {
        service: service.unwrap_or_else(|| "kafka".into()),
        principal,
        tickets,
    })
}

fn agreed(option: &str, jaas: &mut JaasOptions, apart: Option<String>) -> Result<Option<String>> {
    match (jaas.take(option), apart) {
        (Some(one), Some(other)) if one != other => Err(jaas::refusal(format!(
            "its {option} disagrees with the sasl.kerberos setting for it; remove one"
        ))),
        (one, other) => Ok(one.or(other)),
    }
}

/// The library would say only that it found no credentials.
fn checked_keytab(path: &Path) -> io::Result<PathBuf> {
    let mut start = Vec::new();
    File::open(path)?.take(2).read_to_end(&mut start)?;
    match start[..] {
        // The process may change its directory later.
        [5, 1 | 2] => path::absolute(path),
        _ => Err(io::Error::other(
            "it is not a keytab; if it is in base64, decode it",
        )),
    }
}

fn kinit_warning(kerberos: &KerberosOptions) -> Result<Option<String>> {
    let is_custom = kerberos.kinit_command.get()?.is_some_and(|command| {
        let command = command.expose();
        !command.ends_with("kinit") && !command.starts_with("kinit -R")
    });
    Ok(is_custom.then(|| {
        "sasl.kerberos.kinit.cmd is not run, and the ticket cache is used as it is; \
         to log in with a keytab, set sasl.kerberos.keytab and sasl.kerberos.principal"
            .to_owned()
    }))
}
