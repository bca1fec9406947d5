//! OAUTHBEARER with tokens from an OAuth endpoint, which are kept while they are fresh.

mod endpoint;
mod http;
mod proxy;
#[cfg(test)]
mod tests;

use std::env;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::endpoint::{Endpoint, Grant};
use super::exchange::{Exchange, Mechanism};
use super::oauth;
use crate::config::{OAuthToken, OidcConfig};
use crate::error::{ErrorKind, Result};

/// The share of its life for which a token is fresh. A connection is replaced after three quarters
/// of its session at the earliest, so it then gets a new token.
const FRESH_SHARE: f64 = 2.0 / 3.0;
/// A token with less left than this could expire on its way to the broker.
const MARGIN: Duration = Duration::from_secs(1);

pub(super) struct Oidc {
    endpoint: Endpoint,
    cache: Cache,
}

impl Oidc {
    pub fn new(settings: OidcConfig) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(settings, |name| env::var(name).ok())?,
            cache: Cache::default(),
        })
    }
}

impl Mechanism for Oidc {
    fn log_in(&self, exchange: &mut Exchange<'_, '_>, _: &str) -> Result<()> {
        let token = exchange.fetch("the OAuth token endpoint", |deadline| {
            let request = |deadline| self.endpoint.request(deadline);
            self.cache.token(Instant::now, deadline, request)
        })?;
        oauth::present(exchange, &token).inspect_err(|error| {
            if error.kind() == ErrorKind::Authentication {
                self.cache.forget(&token);
            }
        })
    }
}

#[derive(Default)]
struct Cache(Mutex<Option<Cached>>);

#[derive(Clone)]
struct Cached {
    token: OAuthToken,
    stale_at: Instant,
    expires_at: Instant,
}

impl Cache {
    /// A fresh token; or, while the endpoint fails, a stale one that has not expired.
    fn token(
        &self,
        now: impl Fn() -> Instant,
        deadline: Instant,
        request: impl FnOnce(Instant) -> Result<Grant>,
    ) -> Result<OAuthToken> {
        let asked_at = now();
        let is_usable = |cached: &Cached| now() + MARGIN < cached.expires_at;
        let cached = self.0.lock().clone().filter(is_usable);
        let deadline = match &cached {
            Some(cached) if asked_at < cached.stale_at => return Ok(cached.token.clone()),
            // An endpoint that hangs must leave time to log in with the old token.
            Some(cached) => asked_at + (deadline.min(cached.expires_at) - asked_at) / 2,
            None => deadline,
        };
        match (request(deadline), cached.filter(is_usable)) {
            (Ok(Grant { token, life }), _) => {
                *self.0.lock() = Some(Cached {
                    token: token.clone(),
                    stale_at: asked_at + life.mul_f64(FRESH_SHARE),
                    expires_at: asked_at + life,
                });
                Ok(token)
            }
            (Err(error), Some(cached)) => {
                tracing::warn!("{error}; using the last token until it expires");
                Ok(cached.token)
            }
            (Err(error), None) => Err(error),
        }
    }

    /// Drops a token that a broker refused: it may be revoked, or signed with a retired key.
    fn forget(&self, token: &OAuthToken) {
        self.0.lock().take_if(|cached| cached.token == *token);
    }
}
