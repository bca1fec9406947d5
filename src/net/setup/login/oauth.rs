//! OAUTHBEARER (RFC 7628), wherever the token comes from.

use super::exchange::{Exchange, Mechanism};
use crate::config::{OAuthToken, TokenSource};
use crate::error::Result;

impl Mechanism for TokenSource {
    fn log_in(&self, exchange: &mut Exchange<'_, '_>, _: &str) -> Result<()> {
        let token = exchange.fetch("the OAUTHBEARER token callback", |_| self.fetch())?;
        present(exchange, &token)
    }
}

/// `token` must have no [fault](OAuthToken::fault).
pub(super) fn present(exchange: &mut Exchange<'_, '_>, token: &OAuthToken) -> Result<()> {
    exchange.sent.add_secret(token.value.expose());
    let mut message = format!("n,,\x01auth=Bearer {}\x01", token.value.expose());
    for (name, value) in &token.extensions {
        exchange.sent.add_id(value);
        message.extend([name, "=", value, "\x01"]);
    }
    message.push('\x01');
    let objection = exchange.say(message)?;
    if objection.is_empty() {
        return Ok(());
    }
    // A refusal comes first as JSON with no error code. Acknowledged, it comes as an error.
    Err(match exchange.say("\x01") {
        Err(error) if error.broker_code().is_some() => error,
        _ => exchange.refusal(&String::from_utf8_lossy(&objection)),
    })
}
