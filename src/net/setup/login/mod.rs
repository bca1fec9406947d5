//! The SASL login. Each mechanism is a conversation over one [`Exchange`].

#[cfg(feature = "aws-iam")]
mod aws;
mod echo;
mod exchange;
#[cfg(feature = "kerberos")]
mod kerberos;
mod oauth;
#[cfg(feature = "oidc")]
mod oidc;
mod scram;

use std::time::Instant;

use parking_lot::Mutex;

use self::exchange::{Exchange, Mechanism};
use super::link::Link;
use crate::config::{Credentials, SaslConfig};
use crate::error::{ErrorKind, Result};
use crate::protocol::Versions;

/// What all of a producer's logins share.
pub(super) struct Login {
    name: &'static str,
    mechanism: Box<dyn Mechanism>,
    /// Held while credentials are fetched: a source that hangs then keeps one thread, not one for
    /// each attempt.
    turn: Mutex<()>,
}

impl Login {
    /// Fails if a file or library that the login needs cannot be used.
    pub fn new(settings: &SaslConfig) -> Result<Self> {
        let mechanism: Box<dyn Mechanism> = match settings.clone() {
            SaslConfig::Plain(user) => Box::new(Plain(user)),
            SaslConfig::Scram(hash, user) => Box::new(scram::ScramLogin::password(hash, user)),
            SaslConfig::DelegationToken(hash, token) => {
                Box::new(scram::ScramLogin::delegation_token(hash, token))
            }
            SaslConfig::OAuthBearer(source) => Box::new(source),
            #[cfg(feature = "oidc")]
            SaslConfig::Oidc(settings) => Box::new(oidc::Oidc::new(*settings)?),
            #[cfg(feature = "aws-iam")]
            SaslConfig::AwsIam(settings) => Box::new(settings),
            #[cfg(feature = "kerberos")]
            SaslConfig::Kerberos(settings) => Box::new(kerberos::Kerberos::new(settings)?),
        };
        Ok(Self {
            name: settings.mechanism(),
            mechanism,
            turn: Mutex::new(()),
        })
    }

    /// Returns when the connection should be replaced, if its session will expire. `doubtful` is
    /// the kind of a failure that wrong settings and an outage can both cause.
    pub fn run(
        &self,
        link: &mut Link<'_>,
        host: &str,
        versions: Versions,
        doubtful: ErrorKind,
    ) -> Result<Option<Instant>> {
        let mut exchange = Exchange::start(link, versions, self.name, &self.turn, doubtful)?;
        self.mechanism.log_in(&mut exchange, host)?;
        Ok(exchange.renew_at())
    }
}

struct Plain(Credentials);

impl Mechanism for Plain {
    fn log_in(&self, exchange: &mut Exchange<'_, '_>, _: &str) -> Result<()> {
        let Credentials { username, password } = &self.0;
        exchange.sent.add_id(username);
        exchange.sent.add_secret(password.expose());
        let message = format!("\0{username}\0{}", password.expose());
        exchange.say(message).map(drop)
    }
}
