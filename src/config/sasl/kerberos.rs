//! Kerberos: who logs in, to which service, and where the tickets come from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use super::jaas::{self, JaasOptions};
use super::options::SaslOptions;
use crate::config::{invalid, jvm, quote};
use crate::error::{Error, Result};

/// No text here holds a NUL.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct KerberosConfig {
    /// The first part of the brokers' principals.
    pub(crate) service: String,
    /// `None` takes the first in the keytab, or the cache's own.
    pub(crate) principal: Option<String>,
    pub(crate) tickets: Tickets,
}

#[derive(Clone, PartialEq, Eq)]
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

impl fmt::Debug for KerberosConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("KerberosConfig");
        shown.field("service", &quote::id(&self.service));
        shown.field("principal", &self.principal.as_deref().map(quote::id));
        match &self.tickets {
            Tickets::Keytab(path) => shown.field("keytab", path),
            Tickets::Cache { name, renew } => {
                (shown.field("cache", &name.as_deref().map(quote::id))).field("renew", renew)
            }
        };
        shown.finish()
    }
}

pub(super) fn resolve(
    sasl: &SaslOptions,
    jaas: Option<JaasOptions>,
    warnings: &mut Vec<String>,
) -> Result<KerberosConfig> {
    let (kerberos, has_jaas_line) = (&sasl.kerberos, jaas.is_some());
    let mut jaas = jaas.unwrap_or_default();
    let service = agreed("serviceName", &mut jaas, kerberos.service.get()?)?;
    let keytab = kerberos.keytab.get()?;
    // librdkafka's default, which means nothing without a keytab.
    let named = kerberos.principal.get()?;
    let principal = (named.clone()).filter(|name| name != "kafkaclient" || keytab.is_some());
    let principal = agreed("principal", &mut jaas, principal)?;
    if named.is_some() && principal.is_none() {
        warnings.push(
            "sasl.kerberos.principal=kafkaclient is librdkafka's default, so anyone's tickets may \
             be used; to require that principal, write it with its realm"
                .into(),
        );
    }

    let in_jaas = (jaas.take("keyTab"))
        .map(|path| PathBuf::from(path.strip_prefix("file:").unwrap_or(&path)));
    let (use_keytab, use_cache) = (
        jaas.take_flag("useKeyTab"),
        jaas.take_flag("useTicketCache"),
    );
    // Java turns to the keytab only if the cache fails. Here it comes first: it never runs out. If
    // it is missing, the cache stands in only with tickets of the same principal.
    let is_needed = |path: &PathBuf| path.exists() || principal.is_none();
    let in_jaas = in_jaas.filter(|path| !use_cache || (use_keytab && is_needed(path)));
    if (keytab.as_ref().zip(in_jaas.as_ref())).is_some_and(|(one, other)| one != other) {
        return Err(disagreement("keyTab"));
    }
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

    let keytab = keytab.or(in_jaas);
    if (kerberos.kinit_command.get()?).is_some_and(|it| may_log_in(it.expose())) {
        let advice =
            "to log in with a keytab, set sasl.kerberos.keytab and sasl.kerberos.principal";
        match (&keytab, &principal) {
            (Some(_), _) => {}
            (None, Some(_)) => warnings.push(format!(
                "sasl.kerberos.kinit.cmd is not run, and the ticket cache is used as it is; {advice}"
            )),
            (None, None) => {
                return Err(invalid(format!(
                    "sasl.kerberos.kinit.cmd is not run, and the ticket cache may be someone \
                     else's; {advice}"
                )));
            }
        }
    }
    if jvm::sets(jvm::KAFKA_OPTS, "java.security.krb5.conf") && env::var_os("KRB5_CONFIG").is_none()
    {
        warnings
            .push("the krb5.conf that KAFKA_OPTS names is not read; name it in KRB5_CONFIG".into());
    }

    let is_open = !has_jaas_line && !sasl.mechanism.is_typed() && principal.is_none();
    let tickets = match keytab.or_else(|| keytab_in_environment().filter(|_| is_open)) {
        Some(path) => Tickets::Keytab(checked_keytab(&path).map_err(|cause| {
            let path = quote::path(&path);
            invalid(format!("the keytab {path} cannot be used: {cause}")).with_source(cause)
        })?),
        None if use_keytab && !use_cache => {
            return Err(jaas::refusal("useKeyTab=true needs keyTab=\"FILE\""));
        }
        // Java would ask for a password.
        None if has_jaas_line && !use_cache => {
            return Err(jaas::refusal(
                "it needs useKeyTab=true and keyTab=\"FILE\", or else useTicketCache=true",
            ));
        }
        None => {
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

/// MIT's library turns to it only if the cache is empty, whoever's tickets are there.
fn keytab_in_environment() -> Option<PathBuf> {
    let name = env::var("KRB5_CLIENT_KTNAME").ok();
    let name = name.filter(|name| !name.is_empty() && jvm::naming_jaas_file().is_none())?;
    Some(name.strip_prefix("FILE:").unwrap_or(&name).into())
}

fn agreed(option: &str, jaas: &mut JaasOptions, apart: Option<String>) -> Result<Option<String>> {
    match (jaas.take(option), apart) {
        (Some(one), Some(other)) if one != other => Err(disagreement(option)),
        (one, other) => Ok(one.or(other)),
    }
}

fn disagreement(option: &str) -> Error {
    jaas::refusal(format!(
        "its {option} disagrees with the sasl.kerberos setting for it; remove one"
    ))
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

/// Whether a command may get tickets for someone whom no other setting names.
fn may_log_in(command: &str) -> bool {
    // With no keytab, all that librdkafka's own command can do is renew.
    let is_harmless = |word: &str| {
        let word = word.trim_matches(['"', '\'']);
        let program = word.rsplit(['/', '\\']).next().unwrap_or(word);
        ["kinit", "kinit.exe", "true", "echo", ":"].contains(&program)
            || ["-R", "-t", "-k", "||", ""].contains(&word)
            || ["%{sasl.kerberos.keytab}", "%{sasl.kerberos.principal}"].contains(&word)
    };
    // Without `-t`, `-k` logs in with the machine's keytab.
    let has = |flag| command.split_whitespace().any(|word| word == flag);
    !command.split_whitespace().all(is_harmless) || (has("-k") && !has("-t"))
}
