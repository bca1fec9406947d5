//! The client credentials grant (RFC 6749, section 4.4): its request, and what the reply means.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::http::{self, Reply};
use crate::config::{OAuthToken, OidcConfig, Secret};
use crate::error::{Error, ErrorKind, Result};
use crate::net::setup::link::printable;
use crate::net::tls::{self, Tls};

/// Keeps sums of instants from overflowing.
const LONGEST_LIFE: f64 = 365.0 * 24.0 * 60.0 * 60.0;

/// All that a form encodes.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'*');
/// What cannot be in a value that is encoded already.
const ENDS_VALUE: &AsciiSet = &CONTROLS.add(b' ').add(b'&');

pub(super) struct Endpoint {
    settings: OidcConfig,
    tls: Option<Tls>,
}

pub(super) struct Grant {
    pub token: OAuthToken,
    /// Zero if it is not known.
    pub life: Duration,
}

impl Endpoint {
    pub fn new(settings: OidcConfig) -> Result<Self> {
        let tls = settings.tls.as_ref().map(Tls::new).transpose();
        Ok(Self {
            tls: tls.map_err(|error| error.with_message(reworded(&error)))?,
            settings,
        })
    }

    /// A failure that may pass by itself is `Unreachable`.
    pub fn request(&self, deadline: Instant) -> Result<Grant> {
        let address = &self.settings.address;
        let session = self.tls.as_ref().map(|tls| tls.start(&address.host));
        let reply = http::send(address, session.transpose()?, &self.message(), deadline);
        self.grant(&reply.map_err(|cause| self.broken(&cause).with_source(cause))?)
    }

    fn message(&self) -> String {
        let settings = &self.settings;
        let encoded = if settings.urlencode {
            RESERVED
        } else {
            ENDS_VALUE
        };
        let mut form = "grant_type=client_credentials".to_owned();
        for (name, value) in &settings.parameters {
            form += &format!("&{name}={}", utf8_percent_encode(value, encoded));
        }
        format!(
            "POST {} HTTP/1.1\r\nHost: {}\r\nAuthorization: Basic {}\r\nAccept: application/json\r\n\
             User-Agent: batchwright/{}\r\nCache-Control: no-cache\r\nConnection: close\r\n\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{form}",
            settings.target.expose(),
            settings.authority,
            self.basic_credentials(),
            env!("CARGO_PKG_VERSION"),
            form.len(),
        )
    }

    fn basic_credentials(&self) -> String {
        let parts = [
            &self.settings.client_id,
            self.settings.client_secret.expose(),
        ];
        let parts = parts.map(|part| match self.settings.urlencode {
            true => utf8_percent_encode(part, RESERVED).to_string(),
            false => part.to_owned(),
        });
        STANDARD.encode(parts.join(":"))
    }

    pub fn grant(&self, reply: &Reply) -> Result<Grant> {
        let body = encoding_rs::UTF_8.decode(&reply.body).0;
        let json = serde_json::from_str::<Value>(&body);
        if !(200..300).contains(&reply.status) {
            return Err(self.refusal(reply.status, &json.unwrap_or_default()));
        }
        // The body is never quoted: damaged or not, it may hold a token.
        let damaged =
            |what: &str| self.error(ErrorKind::Authentication, &format!("answered with {what}"));
        let json = json.map_err(|_| damaged("something other than JSON; check its URL"))?;
        let field = |name: &str| json[name].as_str().filter(|text| !text.trim().is_empty());
        let value = field("access_token").or(field("id_token"));
        let value = value.ok_or_else(|| damaged("no access_token"))?.trim();
        let token = OAuthToken {
            value: Secret::new(value),
            extensions: self.settings.extensions.clone(),
        };
        if let Some(fault) = token.fault() {
            return Err(damaged(&fault));
        }
        let lives = [seconds(&json["expires_in"]), seconds_to_expiry(value)];
        let life = lives.into_iter().flatten().reduce(f64::min).unwrap_or(0.0);
        let life = Duration::from_secs_f64(life.clamp(0.0, LONGEST_LIFE));
        Ok(Grant { token, life })
    }

    fn refusal(&self, status: u16, json: &Value) -> Error {
        let secret = self.settings.client_secret.expose();
        let encoded = utf8_percent_encode(secret, RESERVED).to_string();
        let secrets = [secret, &encoded, &self.basic_credentials()];
        let reasons = ["error", "error_description"].map(|name| json[name].as_str());
        let reasons = (reasons.into_iter().flatten())
            .filter(|reason| !secrets.iter().any(|secret| reason.contains(secret)));
        let mut what = format!("answered with HTTP status {status}");
        what.extend(reasons.map(|reason| format!(": {}", printable(reason))));
        let (kind, advice) = match status {
            408 | 429 | 500.. => (ErrorKind::Unreachable, ""),
            // Following it would hand the secret to another server.
            300..400 => (
                ErrorKind::Authentication,
                "; set the URL that it redirects to",
            ),
            400 | 401 => (
                ErrorKind::Authentication,
                "; check the client id, secret and scope",
            ),
            _ => (ErrorKind::Authentication, "; check its URL"),
        };
        self.error(kind, &(what + advice))
    }

    fn broken(&self, cause: &io::Error) -> Error {
        if let Some(cause) = cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            let error = tls::explain(cause);
            return self.error(
                error.kind(),
                &format!("failed in TLS: {}", reworded(&error)),
            );
        }
        match cause.kind() {
            io::ErrorKind::InvalidData => self.error(ErrorKind::Authentication, &cause.to_string()),
            _ => self.error(
                ErrorKind::Unreachable,
                &format!("cannot be reached: {cause}"),
            ),
        }
    }

    fn error(&self, kind: ErrorKind, what: &str) -> Error {
        let message = format!("the OAuth token endpoint {} {what}", self.settings.name);
        Error::new(kind, message)
    }
}

/// TLS errors speak of brokers, and of the settings for them.
fn reworded(error: &Error) -> String {
    (error.message().replace("the broker", "the endpoint"))
        .replace("ssl.ca.location", "https.ca.location")
        .replace("security.protocol", "the URL")
}

/// Some providers write a number as text.
fn seconds(value: &Value) -> Option<f64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    number.filter(|number| number.is_finite())
}

/// By the `exp` claim, if the token is a JSON web token. Its signature is the broker's to check.
fn seconds_to_expiry(token: &str) -> Option<f64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    Some(seconds(&claims["exp"])? - now.as_secs_f64())
}
