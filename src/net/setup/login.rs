//! The SASL login: PLAIN, SCRAM or OAUTHBEARER.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::Connector;
use super::link::Link;
use super::scram::Scram;
use super::wait::Stage;
use crate::config::{OAuthToken, SaslConfig, Secret, TokenSource};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::sasl::{self, AuthenticateResponse, HandshakeResponse};
use crate::protocol::{ErrorCode, Versions};

/// Keeps sums of instants from overflowing. Renewing early does no harm.
const LONGEST_SESSION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A shorter secret could be a word of the broker's message, and hiding it would give it away.
const SHORTEST_HIDDEN: usize = 9;

struct Login<'a, 'b> {
    link: &'a mut Link<'b>,
    mechanism: &'static str,
    version: i16,
    renew_at: Option<Instant>,
}

impl Connector {
    /// Returns when the connection should be replaced, if its session will expire.
    pub(super) fn log_in(
        &self,
        link: &mut Link<'_>,
        settings: &SaslConfig,
        versions: Versions,
    ) -> Result<Option<Instant>> {
        let (Some(handshake), Some(version)) =
            (versions.sasl_handshake, versions.sasl_authenticate)
        else {
            return Err(not_a_sasl_listener());
        };
        link.waiter.enter(Stage::Login)?;
        link.on_close = (
            self.blame(ErrorKind::Authentication),
            "the broker closed the connection during SASL authentication; check the credentials",
        );
        let mut login = Login {
            link,
            mechanism: settings.mechanism(),
            version,
            renew_at: None,
        };
        login.choose_mechanism(handshake)?;
        match settings {
            SaslConfig::Plain { username, password } => {
                login.say(&format!("\0{username}\0{}", password.expose()), password)?;
            }
            SaslConfig::Scram {
                mechanism,
                username,
                password,
            } => {
                let scram = Scram::new(*mechanism, username)?;
                let challenge = login.say(&scram.first_message(), password)?;
                let (proof, expected) = scram.answer(&challenge, password.expose())?;
                expected.verify(&login.say(&proof, password)?)?;
            }
            SaslConfig::OAuthBearer(source) => {
                let token = self.fetch_token(source, login.link)?;
                login.present(&token)?;
            }
        }
        Ok(login.renew_at)
    }

    fn fetch_token(&self, source: &TokenSource, link: &Link<'_>) -> Result<OAuthToken> {
        let waiter = &link.waiter;
        waiter.enter(Stage::Token)?;
        // One call at a time: a callback that hangs then keeps one thread, not one per attempt.
        let turn = self.token_turn.try_lock_until(waiter.deadline);
        let _turn = turn.ok_or_else(|| waiter.progress.timed_out())?;
        waiter.check()?;
        // Once tokens have worked, a failure is an outage of their provider, to be waited out.
        let failed = |message: &str| Error::new(self.blame(ErrorKind::Authentication), message);
        let token = catch_unwind(AssertUnwindSafe(|| source.fetch()))
            .map_err(|_| failed("the OAUTHBEARER token callback panicked"))?
            .map_err(|error| failed(error.message()))?;
        waiter.enter(Stage::Login)?;
        Ok(token)
    }
}

impl Login<'_, '_> {
    fn choose_mechanism(&mut self, version: i16) -> Result<()> {
        let mechanism = self.mechanism;
        let frame = self
            .link
            .ask(version, |header| sasl::handshake_request(header, mechanism))?;
        let reply = HandshakeResponse::decode(&frame, version)?;
        let error = match reply.error {
            ErrorCode::NONE => return Ok(()),
            ErrorCode::ILLEGAL_SASL_STATE => not_a_sasl_listener(),
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => refused(format!(
                "the broker does not offer sasl.mechanism={mechanism}, only {}",
                super::printable(&reply.mechanisms.join(", "))
            )),
            code => refused(format!("the broker refused the SASL handshake with {code}")),
        };
        Err(error.with_broker_code(reply.error.0))
    }

    /// OAUTHBEARER's exchange (RFC 7628).
    fn present(&mut self, token: &OAuthToken) -> Result<()> {
        let mut message = format!("n,,\x01auth=Bearer {}\x01", token.value.expose());
        for (name, value) in &token.extensions {
            message.extend([name, "=", value, "\x01"]);
        }
        message.push('\x01');
        let objection = self.say(&message, &token.value)?;
        if objection.is_empty() {
            return Ok(());
        }
        // A refusal comes first as JSON with no error code. Acknowledged, it comes as an error.
        Err(match self.say("\x01", &token.value) {
            Err(error) if error.broker_code().is_some() => error,
            _ => self.failure(&String::from_utf8_lossy(&objection), &token.value),
        })
    }

    /// One round: our message, and the broker's.
    fn say(&mut self, message: &str, secret: &Secret) -> Result<Vec<u8>> {
        // The broker's clock for the session starts after this.
        let asked_at = Instant::now();
        let frame = self.link.ask(self.version, |header| {
            sasl::authenticate_request(header, message.as_bytes())
        })?;
        let reply = AuthenticateResponse::decode(&frame, self.version)?;
        if reply.error != ErrorCode::NONE {
            let code = reply.error.to_string();
            let error = self.failure(reply.error_message.unwrap_or(&code), secret);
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

    fn failure(&self, reason: &str, secret: &Secret) -> Error {
        let reason = match secret.expose() {
            secret if secret.len() >= SHORTEST_HIDDEN => reason.replace(secret, "[hidden]"),
            _ => reason.to_owned(),
        };
        refused(format!(
            "SASL {} authentication failed; the broker says: {}",
            self.mechanism,
            super::printable(&reason)
        ))
    }
}

fn not_a_sasl_listener() -> Error {
    refused("this listener takes no SASL login; check the port and security.protocol".into())
}

fn refused(message: String) -> Error {
    Error::new(ErrorKind::Authentication, message)
}
