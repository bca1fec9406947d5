//! Opening a connection: DNS, TCP, TLS, ApiVersions and SASL.
//!
//! Each attempt has a short-lived thread, so a slow name server, a source of credentials or key
//! stretching never holds up the I/O thread, which gets the socket only when it is ready.

mod dial;
mod link;
#[cfg(feature = "sasl")]
mod login;
mod wait;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use self::link::{Link, printable};
use self::wait::{SetupState, SetupWaiter, Stage};
use super::transport::Transport;
use crate::config::{BrokerAddress, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::sasl::{self, HandshakeResponse};
use crate::protocol::{ApiVersionsRequest, ErrorCode, FrameSplitter, Negotiation, Versions};

/// A connection that is ready for requests, and registered with no poll.
pub(super) struct Established {
    pub transport: Transport,
    pub replies: FrameSplitter,
    pub versions: Versions,
    /// When to replace it, so as to be ahead of its SASL session's expiry.
    pub renew_at: Option<Instant>,
}

/// An attempt in progress. Dropping it ends its thread, once any lookup or callback has returned.
pub(super) struct PendingConnection(Arc<SetupState>);

impl PendingConnection {
    /// The error for running out of time now, which says at what step.
    pub fn timed_out(&self) -> Error {
        self.0.timed_out()
    }
}

impl Drop for PendingConnection {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// What all attempts share. The flags are Relaxed: each is a hint that guards no other data.
pub(super) struct Connector {
    config: Config,
    #[cfg(feature = "tls")]
    tls: Option<super::tls::Tls>,
    #[cfg(feature = "sasl")]
    login: Option<login::Login>,
    has_connected: AtomicBool,
    has_failed: AtomicBool,
    suspects_sasl: AtomicBool,
}

impl Connector {
    /// Fails if the settings for TLS or the login cannot be used.
    pub fn new(config: &Config) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            #[cfg(feature = "tls")]
            tls: config.tls.as_ref().map(super::tls::Tls::new).transpose()?,
            #[cfg(feature = "sasl")]
            login: config.sasl.as_ref().map(login::Login::new).transpose()?,
            config: config.clone(),
            has_connected: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            suspects_sasl: AtomicBool::new(false),
        }))
    }

    /// Starts an attempt, whose thread calls `report` exactly once.
    pub fn start(
        self: &Arc<Self>,
        address: BrokerAddress,
        deadline: Instant,
        report: impl FnOnce(Result<Established>) + Send + 'static,
    ) -> io::Result<PendingConnection> {
        let waiter = SetupWaiter::new(deadline)?;
        let attempt = PendingConnection(Arc::clone(&waiter.progress));
        let connector = Arc::clone(self);
        let run = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| connector.open(&address, waiter)));
            let outcome = outcome
                .unwrap_or_else(|_| Err(Error::new(ErrorKind::Unreachable, "connecting panicked")));
            match outcome {
                Ok(_) => connector.has_connected.store(true, Ordering::Relaxed),
                Err(_) => connector.has_failed.store(true, Ordering::Relaxed),
            }
            report(outcome);
        };
        thread::Builder::new()
            .name("batchwright-dial".into())
            .spawn(run)?;
        Ok(attempt)
    }

    /// Notes that a broker hung up on a connection's first request, as a SASL listener does to a
    /// client that has not logged in. Attempts then ask, until one finds otherwise.
    pub fn suspect_sasl(&self) {
        self.suspects_sasl.store(true, Ordering::Relaxed);
    }

    fn open(&self, address: &BrokerAddress, mut waiter: SetupWaiter) -> Result<Established> {
        let mut addresses = dial::resolve(address)?;
        if self.has_failed.load(Ordering::Relaxed) {
            // An address that accepts and then fails must not come first every time.
            fastrand::shuffle(&mut addresses);
        }
        let socket = dial::connect(&addresses, &self.config, &mut waiter)?;
        #[cfg(any(feature = "tls", feature = "sasl"))]
        let host = match socket.peer_addr() {
            Ok(peer)
                if self.config.canonical_bootstrap && self.config.bootstrap.contains(address) =>
            {
                waiter.enter(Stage::Resolving)?;
                dial::canonical_name(peer)
            }
            _ => address.host.clone(),
        };
        let mut link = Link::new(Transport::new(socket), waiter, &self.config.client_id);

        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            link.waiter.enter(Stage::Tls)?;
            link.on_close = (
                self.blame(ErrorKind::Tls),
                "the peer closed the connection during the TLS handshake, as a plaintext \
                 listener does; check the port and security.protocol",
            );
            link.start_tls(tls.start(&host)?)?;
        }

        let versions = self.negotiate(&mut link)?;
        #[cfg(feature = "sasl")]
        let renew_at = match &self.login {
            Some(login) => {
                let doubtful = self.blame(ErrorKind::Authentication);
                login.run(&mut link, &host, versions, doubtful)?
            }
            None => None,
        };
        #[cfg(not(feature = "sasl"))]
        let renew_at = None;
        if self.config.sasl.is_none() {
            self.check_no_login_is_needed(&mut link, versions)?;
        }
        link.waiter.release(&mut link.transport.socket)?;
        Ok(Established {
            transport: link.transport,
            replies: link.replies,
            versions,
            renew_at,
        })
    }

    fn negotiate(&self, link: &mut Link<'_>) -> Result<Versions> {
        link.waiter.enter(Stage::Versions)?;
        // In TLS 1.3 the broker judges our certificate after our side of the handshake is done.
        link.on_close = match self.config.tls {
            Some(_) => (
                self.blame(ErrorKind::Tls),
                "the broker closed the connection right after the TLS handshake; \
                 it may need a client certificate that it trusts",
            ),
            None => (
                ErrorKind::Unreachable,
                "the peer closed the connection without answering; \
                 it may be starting or stopping, expect TLS, or not be Kafka",
            ),
        };
        let mut version = ApiVersionsRequest::NEWEST;
        loop {
            let reply = link.ask(version, ApiVersionsRequest::encode)?;
            match Negotiation::decode(&reply, version)? {
                Negotiation::Agreed(versions) => return Ok(versions),
                Negotiation::AskAgain(older) => version = older,
            }
        }
    }

    /// Asked for a mechanism that does not exist, only a SASL listener lists those that do.
    fn check_no_login_is_needed(&self, link: &mut Link<'_>, versions: Versions) -> Result<()> {
        let suspected = |_: &i16| self.suspects_sasl.load(Ordering::Relaxed);
        let Some(version) = versions.sasl_handshake.filter(suspected) else {
            return Ok(());
        };
        link.waiter.enter(Stage::Login)?;
        link.on_close = (ErrorKind::Unreachable, "the broker closed the connection");
        let frame = link.ask(version, |header| sasl::handshake_request(header, "NONE"));
        if let Ok(frame) = &frame
            && let Ok(reply) = HandshakeResponse::decode(frame, version)
            && reply.error == ErrorCode::UNSUPPORTED_SASL_MECHANISM
            && !reply.mechanisms.is_empty()
        {
            let protocol = match self.config.tls {
                Some(_) => "SASL_SSL",
                None => "SASL_PLAINTEXT",
            };
            let message = format!(
                "this listener needs a SASL login ({}); set security.protocol={protocol}",
                printable(&reply.mechanisms.join(", "))
            );
            return Err(Error::new(ErrorKind::Authentication, message));
        }
        self.suspects_sasl.store(false, Ordering::Relaxed);
        frame.map(drop)
    }

    /// For a failure that wrong settings and an outage can both cause: the settings are blamed,
    /// with `kind`, only if they have never worked.
    fn blame(&self, kind: ErrorKind) -> ErrorKind {
        match self.has_connected.load(Ordering::Relaxed) {
            true => ErrorKind::Unreachable,
            false => kind,
        }
    }
}
