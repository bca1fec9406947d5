//! The client credentials grant (RFC 6749, section 4.4): its request, and what the reply means.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};
use serde_json::Value;

use super::http::{self, NoTunnel, Reply};
use super::proxy::Proxy;
use crate::config::{OAuthToken, OidcConfig, Secret};
use crate::error::{Error, ErrorKind, Result};
use crate::net::setup::login::echo::Sent;
use crate::net::tls::{self, Tls};

/// Keeps sums of instants from overflowing.
const LONGEST_LIFE: f64 = 365.0 * 24.0 * 60.0 * 60.0;

/// An endpoint that asks for a longer pause is tried after this one, as it may be back sooner.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Where providers put their reasons: RFC 6749's places, Okta's, RFC 9457's, and gateways'.
const REASONS: &str = "/error /error_description /errorCode /errorSummary /title /detail \
    /message /error_message /errorMessage /error/code /error/message";

const PROXY_LOGIN: &str = "; check the user and password in the proxy's URL";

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
    proxy: Option<Proxy>,
    /// Until when it has asked to be left alone, and the refusal with which it did.
    pause: Mutex<Option<(Instant, Error)>>,
}

pub(super) struct Grant {
    pub token: OAuthToken,
    /// Zero if it is not known.
    pub life: Duration,
}

impl Endpoint {
    /// `variable` reads the environment.
    pub fn new(settings: OidcConfig, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let tls = settings.tls.as_ref().map(Tls::new).transpose();
        Ok(Self {
            tls: tls.map_err(|error| error.with_message(reworded(&error)))?,
            proxy: Proxy::of(&settings, variable)?,
            pause: Mutex::new(None),
            settings,
        })
    }

    /// A failure that may pass by itself is `Unreachable`.
    pub fn request(&self, deadline: Instant) -> Result<Grant> {
        if let Some((until, refusal)) = &*self.pause.lock()
            && Instant::now() < *until
        {
            return Err(refusal.clone());
        }
        let (address, proxy) = (&self.settings.address, self.proxy.as_ref());
        let session = self.tls.as_ref().map(|tls| tls.start(&address.host));
        let reply = http::send(
            address,
            proxy,
            session.transpose()?,
            &self.message(),
            deadline,
        );
        let reply = reply.map_err(|cause| self.broken(&cause).with_source(cause))?;
        self.grant(&reply)
            .map_err(|refusal| match reply.retry_after {
                Some(pause) if refusal.kind() == ErrorKind::Unreachable => {
                    self.pause(pause, &refusal)
                }
                _ => refusal,
            })
    }

    fn pause(&self, pause: Duration, refusal: &Error) -> Error {
        let pause = pause.min(LONGEST_PAUSE);
        let seconds = pause.as_secs();
        let refusal = refusal.with_message(format!(
            "{refusal}; it is left alone for {seconds} s (Retry-After)"
        ));
        *self.pause.lock() = Some((Instant::now() + pause, refusal.clone()));
        refusal
    }

    fn message(&self) -> String {
        let settings = &self.settings;
        let encoded = if settings.urlencode {
            RESERVED
        } else {
            ENDS_VALUE
        };
        let pairs = (settings.parameters.iter())
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, encoded)));
        let form = Vec::from_iter(pairs).join("&");
        // Without TLS there is no tunnel, and the proxy passes the request on itself.
        let (origin, pass) = match (&self.proxy, &self.tls) {
            (Some(proxy), None) => (format!("http://{}", settings.authority), proxy.header()),
            _ => Default::default(),
        };
        format!(
            "POST {origin}{} HTTP/1.1\r\nHost: {}\r\n{pass}Authorization: Basic {}\r\nAccept: application/json\r\n\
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
        let sent = self.sent();
        let reasons = REASONS
            .split(' ')
            .filter_map(|place| json.pointer(place)?.as_str());
        let mut what = format!("answered with HTTP status {status}");
        what.extend(
            reasons
                .take(3)
                .map(|reason| format!(": {}", sent.hidden_in(reason))),
        );
        let advice = match status {
            // Following it would hand the secret to another server.
            300..400 => "; set the URL that it redirects to",
            400 | 401 => "; check the client id, secret and scope",
            403 => {
                "; check what the client may ask for, its scope, and oauth.audience in sasl.jaas.config"
            }
            407 => PROXY_LOGIN,
            _ if kind_of(status) == ErrorKind::Unreachable => "",
            _ => "; check its URL",
        };
        self.error(kind_of(status), &(what + advice))
    }

    /// What a request holds that may be secret, in each form in which a server could repeat it.
    fn sent(&self) -> Sent {
        let (settings, mut sent) = (&self.settings, Sent::default());
        let target = settings.target.expose();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let in_query = (query.split('&')).map(|pair| pair.split_once('=').map_or(pair, |it| it.1));
        let basic = self.basic_credentials();
        let pass = self
            .proxy
            .iter()
            .flat_map(|it| &it.authorization)
            .map(Secret::expose);
        for secret in in_query
            .chain(pass)
            .chain([settings.client_secret.expose(), &basic])
        {
            sent.add_secret(secret);
            sent.add_secret(&utf8_percent_encode(secret, RESERVED).to_string());
            sent.add_secret(&percent_decode_str(secret).decode_utf8_lossy());
        }
        let parameters = settings.parameters.iter().map(|(_, value)| value.as_str());
        for id in path
            .split('/')
            .chain(parameters)
            .chain([&*settings.client_id])
        {
            sent.add_id(id);
        }
        sent
    }

    fn broken(&self, cause: &io::Error) -> Error {
        if let Some(cause) = cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            let error = tls::explain(cause);
            return self.error(
                error.kind(),
                &format!("failed in TLS: {}", reworded(&error)),
            );
        }
        if let Some(refusal @ NoTunnel(status)) =
            cause.get_ref().and_then(|inner| inner.downcast_ref())
        {
            let advice = if *status == 407 { PROXY_LOGIN } else { "" };
            return self.error(
                kind_of(*status),
                &format!("cannot be reached: {refusal}{advice}"),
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
        let way = self
            .proxy
            .as_ref()
            .map(|proxy| format!(", through {proxy},"));
        let (name, way) = (&self.settings.name, way.unwrap_or_default());
        let message = format!("the OAuth token endpoint {name}{way} {what}");
        Error::new(kind, message)
    }
}

fn kind_of(status: u16) -> ErrorKind {
    match status {
        408 | 429 | 500.. => ErrorKind::Unreachable,
        _ => ErrorKind::Authentication,
    }
}

/// TLS errors speak of brokers, and of the settings for them.
fn reworded(error: &Error) -> String {
    (error.message().replace("the broker", "the endpoint"))
        .replace(
            "ssl.truststore.location (or ssl.ca.location)",
            "https.ca.location (or ssl.truststore.location inside sasl.jaas.config; the one \
             outside is for brokers alone)",
        )
        .replace("the cluster's", "its")
        .replace(
            "identification.algorithm=",
            "identification.algorithm=\"\" inside sasl.jaas.config",
        )
        .replace(
            "check ssl.keystore.location,",
            "inside sasl.jaas.config, check ssl.keystore.location,",
        )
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
