//! GSSAPI with Kerberos (RFC 4752), and keeping its tickets fresh.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::echo::Sent;
use super::exchange::{Exchange, Mechanism, refused};
use crate::config::{KerberosConfig, Tickets, quote};
use crate::error::{Error, ErrorKind, Result};
use crate::gssapi::{Context, Credential, Failure, Library, MemoryCache, Naming, Store};
use crate::net::setup::link::printable;

const FAILED: &str = "Kerberos authentication failed";

/// Neither signing nor encryption of what follows, which Kafka leaves to TLS.
const NO_SECURITY_LAYER: u8 = 1;

/// The share of its remaining life after which a cached ticket is renewed.
const RENEW_SHARE: f64 = 0.6;
/// How often a cache with no ticket is looked at.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

pub(super) struct Kerberos {
    library: &'static Library,
    settings: KerberosConfig,
    /// Holds what is got with a keytab. The library gets a new ticket when half of one's life is over.
    own_cache: Mutex<Arc<MemoryCache>>,
    /// Dropping it ends the thread that renews the user's cache.
    _renewing: Option<mpsc::Sender<()>>,
}

impl Kerberos {
    pub fn new(settings: KerberosConfig) -> Result<Self> {
        let library = Library::load().map_err(|cause| {
            let message = format!(
                "Kerberos needs MIT's GSSAPI library (libgssapi-krb5-2 on Debian, krb5-libs on Red Hat): {cause}"
            );
            Error::new(ErrorKind::Config, message)
        })?;
        let renewing = match &settings.tickets {
            Tickets::Cache { name, renew: true } => Some(start_renewing(
                library,
                settings.principal.clone(),
                name.clone(),
            )?),
            _ => None,
        };
        Ok(Self {
            library,
            settings,
            own_cache: Mutex::new(Arc::new(MemoryCache::new(library))),
            _renewing: renewing,
        })
    }

    /// Gets a ticket for the broker. As in Java, it is for the host as it is given. Only if the KDC
    /// has none is it for what DNS calls the host, as in librdkafka.
    fn start(&self, host: &str) -> Result<Start> {
        let own_cache = Arc::clone(&self.own_cache.lock());
        let service = &self.settings.service;
        let principal = format!("{}/{host}", quote::id(service));
        let ask = |naming| {
            let context = Context::new(self.credential(&own_cache)?, service, host, naming);
            Ok::<_, Error>(context.and_then(|mut it| it.step(&[]).map(|token| (it, token))))
        };
        let no_ticket = |failure| self.failed(&format!("no ticket for {principal}"), &failure);
        let ((context, token), ticket) = match ask(Naming::AsGiven)? {
            Ok(started) => (started, principal),
            Err(failure) if failure.is_kdc_unreachable() => return Err(no_ticket(failure)),
            Err(failure) => match ask(Naming::Canonical)? {
                Ok(started) => (
                    started,
                    format!("the host's name in DNS, as the KDC has no {principal}"),
                ),
                Err(second) if second.is_kdc_unreachable() => return Err(no_ticket(second)),
                Err(_) => return Err(no_ticket(failure)),
            },
        };
        Ok(Start {
            context,
            token,
            ticket,
        })
    }

    /// After a refusal, the tickets may be for keys that have been replaced. In an outage they stay.
    fn distrust_tickets(&self, error: &Error) {
        if error.kind() == ErrorKind::Authentication {
            *self.own_cache.lock() = Arc::new(MemoryCache::new(self.library));
        }
    }

    fn credential(&self, own_cache: &MemoryCache) -> Result<Credential> {
        let principal = self.settings.principal.as_deref();
        let store = match &self.settings.tickets {
            Tickets::Keytab(path) => Store::Keytab(path, own_cache),
            Tickets::Cache { name, .. } => Store::Cache(name.as_deref()),
        };
        Credential::acquire(self.library, principal, store).map_err(|failure| match store {
            Store::Keytab(path, _) if failure.is_cache_missing() => refused(format!(
                "{FAILED}: the keytab {} has no key for {}; `klist -k` lists those that it has",
                path.display(),
                principal.map_or("anyone", quote::id)
            )),
            Store::Keytab(path, _) => self.failed(
                &format!("no ticket with the keytab {}", path.display()),
                &failure,
            ),
            Store::Cache(_) => self.failed(
                "no ticket in the cache; run kinit, or set a keytab in sasl.jaas.config",
                &failure,
            ),
        })
    }

    fn converse(&self, exchange: &mut Exchange<'_, '_>, start: Start) -> Result<()> {
        let Start {
            mut context,
            mut token,
            ticket,
        } = start;
        let unproven = |failure| self.failed("the broker did not prove who it is", &failure);
        // A broker that lacks the ticket's key says only that the credentials are invalid.
        let with_ticket = |error: Error| match error.broker_code() {
            Some(_) => error.with_message(format!("{error} (the ticket was for {ticket})")),
            None => error,
        };
        // The last token is empty, and must be sent all the same.
        let offer = loop {
            let reply = exchange.say(&token).map_err(with_ticket)?;
            if context.is_established() {
                break context.unwrap(&reply).map_err(unproven)?;
            }
            token = context.step(&reply).map_err(unproven)?;
        };
        if !matches!(offer[..], [layers, _, _, _] if layers & NO_SECURITY_LAYER != 0) {
            return Err(refused(format!(
                "{FAILED}: the broker wants a SASL security layer; use SASL_SSL instead"
            )));
        }
        let choice = context.wrap(&[NO_SECURITY_LAYER, 0, 0, 0]);
        exchange.say(choice.map_err(unproven)?).map(drop)
    }

    fn failed(&self, what: &str, failure: &Failure) -> Error {
        let cause = names_in(&self.settings).hidden_in(&failure.message);
        match failure.is_kdc_unreachable() {
            true => Error::new(
                ErrorKind::Unreachable,
                format!("the Kerberos KDC cannot be reached: {cause}"),
            ),
            false => refused(format!("{FAILED}: {what}: {cause}")),
        }
    }
}

/// A login that has its ticket.
struct Start {
    context: Context,
    /// The first to send.
    token: Vec<u8>,
    /// Whom the ticket is for, in words.
    ticket: String,
}

impl Mechanism for Kerberos {
    fn log_in(&self, exchange: &mut Exchange<'_, '_>, host: &str) -> Result<()> {
        let distrust = |error: &Error| self.distrust_tickets(error);
        let start = exchange.fetch("the Kerberos KDC", |_| {
            self.start(host).inspect_err(distrust)
        })?;
        self.converse(exchange, start).inspect_err(distrust)
    }
}

/// What the library's errors repeat of the settings.
fn names_in(settings: &KerberosConfig) -> Sent {
    let mut names = Sent::default();
    names.add_id(&settings.service);
    names.add_id(settings.principal.as_deref().unwrap_or_default());
    if let Tickets::Cache {
        name: Some(name), ..
    } = &settings.tickets
    {
        let path = name.strip_prefix("FILE:").unwrap_or(name);
        if quote::path(path.as_ref()) != path {
            names.add_id(name);
        }
    }
    names
}

/// Renews the user's ticket with `kinit -R`, as Java and librdkafka do. It cannot wait for the
/// next login, by when the ticket may be past renewing.
fn start_renewing(
    library: &'static Library,
    principal: Option<String>,
    cache: Option<String>,
) -> Result<mpsc::Sender<()>> {
    let (keep, stop) = mpsc::channel();
    let run = move || {
        let store = Store::Cache(cache.as_deref());
        let life = || {
            Some(
                Credential::acquire(library, principal.as_deref(), store)
                    .ok()?
                    .life(),
            )
        };
        let mut has_warned = false;
        loop {
            let left = life().filter(|life| !life.is_zero());
            let renew_after =
                left.map(|life| life.mul_f64(RENEW_SHARE).max(Duration::from_secs(1)));
            if stop.recv_timeout(renew_after.unwrap_or(LOOK_AGAIN))
                != Err(RecvTimeoutError::Timeout)
            {
                return;
            }
            match renew_after.map(|_| kinit_renew(principal.as_deref(), cache.as_deref())) {
                Some(Err(cause)) if !has_warned => {
                    tracing::warn!(
                        "cannot renew the Kerberos ticket; run kinit before it expires: {cause}"
                    );
                    has_warned = true;
                }
                Some(Ok(())) => has_warned = false,
                _ => {}
            }
        }
    };
    let thread = thread::Builder::new().name("batchwright-kinit".into());
    thread.spawn(run).map_err(|cause| {
        Error::new(
            ErrorKind::Config,
            format!("cannot start a thread to renew tickets: {cause}"),
        )
    })?;
    Ok(keep)
}

fn kinit_renew(principal: Option<&str>, cache: Option<&str>) -> Result<(), String> {
    let mut kinit = Command::new("kinit");
    kinit.arg("-R").stdin(Stdio::null());
    kinit.args(cache.iter().flat_map(|name| ["-c", name]));
    kinit.arg("--").args(principal);
    match kinit.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(printable(String::from_utf8_lossy(&output.stderr).trim())),
        Err(cause) => Err(format!("cannot run kinit: {cause}")),
    }
}
