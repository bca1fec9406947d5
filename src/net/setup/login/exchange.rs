//! One login's rounds with a broker, whatever the mechanism.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::echo::Sent;
use crate::error::{Error, ErrorKind, Result};
use crate::net::setup::link::{Link, printable};
use crate::net::setup::wait::Stage;
use crate::protocol::sasl::{self, AuthenticateResponse, HandshakeResponse};
use crate::protocol::{ErrorCode, Versions};

/// Keeps sums of instants from overflowing. Renewing early does no harm.
const LONGEST_SESSION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Kafka's own words, which repeat nothing. Hiding one of them would give away a password like it.
const WRONG_PASSWORD: &str = "Authentication failed: Invalid username or password";

pub(super) trait Mechanism: Send + Sync {
    /// Logs in to the broker at `host`. It runs on a set-up thread, so it may block.
    fn log_in(&self, exchange: &mut Exchange<'_, '_>, host: &str) -> Result<()>;
}

pub(super) struct Exchange<'a, 'b> {
    link: &'a mut Link<'b>,
    version: i16,
    mechanism: &'static str,
    turn: &'a Mutex<()>,
    doubtful: ErrorKind,
    /// What is kept out of errors, should the broker repeat it.
    pub sent: Sent,
    renew_at: Option<Instant>,
}

impl<'a, 'b> Exchange<'a, 'b> {
    /// Agrees on the mechanism.
    pub fn start(
        link: &'a mut Link<'b>,
        versions: Versions,
        mechanism: &'static str,
        turn: &'a Mutex<()>,
        doubtful: ErrorKind,
    ) -> Result<Self> {
        let (Some(handshake), Some(version)) =
            (versions.sasl_handshake, versions.sasl_authenticate)
        else {
            return Err(not_a_sasl_listener());
        };
        link.waiter.enter(Stage::Login)?;
        link.on_close = (
            doubtful,
            "the broker closed the connection during SASL authentication; check the credentials",
        );
        choose_mechanism(link, handshake, mechanism)?;
        Ok(Self {
            link,
            version,
            mechanism,
            turn,
            doubtful,
            sent: Sent::default(),
            renew_at: None,
        })
    }

    /// Gets credentials from `source`, which is named in errors. `get` is given the attempt's
    /// deadline, runs for one login at a time, and may block or panic.
    pub fn fetch<T>(
        &self,
        source: &'static str,
        get: impl FnOnce(Instant) -> Result<T>,
    ) -> Result<T> {
        let waiter = &self.link.waiter;
        waiter.enter(Stage::Credentials(source))?;
        let turn = self.turn.try_lock_until(waiter.deadline);
        let _turn = turn.ok_or_else(|| waiter.progress.timed_out())?;
        waiter.check()?;
        let fetched = catch_unwind(AssertUnwindSafe(|| get(waiter.deadline)))
            .unwrap_or_else(|_| Err(refused(format!("{source} panicked"))))
            .map_err(|error| match error.kind() {
                ErrorKind::Unreachable => error,
                // Once a source has worked, its failure is an outage, to be waited out.
                _ => error.with_kind(self.doubtful),
            })?;
        waiter.enter(Stage::Login)?;
        Ok(fetched)
    }

    /// One round: our message, and the broker's.
    pub fn say(&mut self, message: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        // The broker's clock for the session starts after this.
        let asked_at = Instant::now();
        let frame = self.link.ask(self.version, |header| {
            sasl::authenticate_request(header, message.as_ref())
        })?;
        let reply = AuthenticateResponse::decode(&frame, self.version)?;
        if reply.error != ErrorCode::NONE {
            let code = reply.error.to_string();
            let error = self.refusal(reply.error_message.unwrap_or(&code));
            return Err(error.with_broker_code(reply.error.0));
        }
        if reply.session_lifetime_ms > 0 {
            let lifetime = Duration::from_millis(reply.session_lifetime_ms as u64);
            // Spread out, so that connections opened together are not all replaced together.
            let share = 0.75 + 0.1 * fastrand::f64();
            self.renew_at = Some(asked_at + lifetime.min(LONGEST_SESSION).mul_f64(share));
        }
        Ok(reply.message.to_vec())
    }

    /// The error for a login that the broker refused, in its own words.
    pub fn refusal(&self, reason: &str) -> Error {
        let reason = match reason {
            WRONG_PASSWORD => reason.to_owned(),
            _ => self.sent.hidden_in(reason),
        };
        refused(format!(
            "SASL {} authentication failed; the broker says: {reason}",
            self.mechanism
        ))
    }

    pub fn renew_at(&self) -> Option<Instant> {
        self.renew_at
    }
}

fn choose_mechanism(link: &mut Link<'_>, version: i16, mechanism: &str) -> Result<()> {
    let frame = link.ask(version, |header| sasl::handshake_request(header, mechanism))?;
    let reply = HandshakeResponse::decode(&frame, version)?;
    let error = match reply.error {
        ErrorCode::NONE => return Ok(()),
        ErrorCode::ILLEGAL_SASL_STATE => not_a_sasl_listener(),
        ErrorCode::UNSUPPORTED_SASL_MECHANISM => refused(format!(
            "the broker does not offer sasl.mechanism={mechanism}, only {}",
            printable(&reply.mechanisms.join(", "))
        )),
        code => refused(format!("the broker refused the SASL handshake with {code}")),
    };
    Err(error.with_broker_code(reply.error.0))
}

fn not_a_sasl_listener() -> Error {
    refused("this listener takes no SASL login; check the port and security.protocol")
}

pub(super) fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, message)
}
