//! OAuth's client credentials, as Java's, Strimzi's and librdkafka's settings give them.

use std::fmt;
use std::net::IpAddr;

use http::Uri;

use super::jaas::{self, JaasOptions};
use super::options::OAuthOptions;
use super::token::Extensions;
use crate::config::setting::Setting;
use crate::config::table::Use;
use crate::config::text::Text;
use crate::config::{BrokerAddress, Secret, TlsConfig, invalid, quote, tls};
use crate::error::Result;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";

#[derive(Clone)]
pub(crate) struct OidcConfig {
    /// As much of the endpoint's URL as messages may show.
    pub(crate) name: String,
    pub(crate) address: BrokerAddress,
    /// The value of the `Host` header.
    pub(crate) authority: String,
    /// The path and query. Like `authority`, it holds no space or control character.
    pub(crate) target: Secret,
    /// `None` for `http://`.
    pub(crate) tls: Option<TlsConfig>,
    pub(crate) client_id: String,
    pub(crate) client_secret: Secret,
    /// The request's `grant_type`, and its `scope` and `audience` if they are set.
    pub(crate) parameters: Vec<(&'static str, String)>,
    /// If `false`, the id, the secret and the parameters are taken to be encoded already.
    pub(crate) urlencode: bool,
    pub(crate) extensions: Extensions,
}

impl OidcConfig {
    /// Whether the endpoint is on this machine.
    pub(crate) fn is_local(&self) -> bool {
        let host = &self.address.host;
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Debug for OidcConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = (self.parameters.iter()).map(|(name, value)| (name, quote::id(value)));
        f.debug_struct("OidcConfig")
            .field("url", &self.name)
            .field("tls", &self.tls)
            .field("client_id", &quote::id(&self.client_id))
            .field("parameters", &Vec::from_iter(parameters))
            .field("urlencode", &self.urlencode)
            .finish_non_exhaustive()
    }
}

pub(super) fn resolve(
    url: &str,
    oauth: &OAuthOptions,
    mut jaas: JaasOptions,
    extensions: Extensions,
    warnings: &mut Vec<String>,
) -> Result<OidcConfig> {
    let is_strimzi = jaas.has_family("oauth.client.");
    // As in Java, a key of its own comes before the JAAS line.
    let mut value = |apart: Option<String>, [kafka, strimzi]: [&str; 2]| {
        let trimmed = |value: Option<String>| value.map(|value| value.trim().to_owned());
        match (
            trimmed(apart.or(jaas.take(kafka))),
            trimmed(jaas.take(strimzi)),
        ) {
            (Some(one), Some(other)) if one != other => Err(jaas::refusal(format!(
                "its {strimzi} disagrees with Kafka's setting for the same; remove one"
            ))),
            (one, other) => Ok(one.or(other).filter(|value| !value.is_empty())),
        }
    };
    let exposed = |setting: &Setting<Secret>| -> Result<_> {
        Ok(setting.get()?.map(|secret| secret.expose().to_owned()))
    };
    let id = value(exposed(&oauth.client_id)?, ["clientId", "oauth.client.id"])?;
    let secret = value(
        exposed(&oauth.client_secret)?,
        ["clientSecret", "oauth.client.secret"],
    )?;
    let scope = value(oauth.scope.get()?, ["scope", "oauth.scope"])?;
    let grant = jaas.take("oauth.client.credentials.grant.type");
    let parameters = [
        ("grant_type", grant.or(Some("client_credentials".into()))),
        ("scope", scope),
        ("audience", jaas.take("oauth.audience")),
    ];

    let tls_options = tls_options(oauth, &mut jaas)?;
    warnings.extend(ignored_strimzi_options(&mut jaas));
    jaas.finish("clientId, clientSecret, scope, extension_NAME, ssl.* and oauth.*")?;
    let (Some(client_id), Some(secret)) = (id, secret) else {
        return Err(invalid(format!(
            "{URL} needs a client id and secret: set clientId and clientSecret in sasl.jaas.config, \
             or sasl.oauthbearer.client.id and sasl.oauthbearer.client.secret"
        )));
    };

    let (uri, address, is_https) = parse_url(url)?;
    let authority = uri.authority().map(ToString::to_string).unwrap_or_default();
    let scheme = if is_https { "https" } else { "http" };
    // A webhook's or a tenant's key may be a part of the path.
    let path = quote::id(uri.path().trim_start_matches('/'));
    let query = uri.query().map(|query| format!("?{query}"));
    let oidc = OidcConfig {
        name: format!("{scheme}://{authority}/{path}"),
        address,
        authority,
        target: Secret::new(uri.path().to_owned() + &query.unwrap_or_default()),
        tls: is_https.then(|| tls::resolve(&tls_options)).transpose()?,
        client_id,
        client_secret: Secret::new(secret),
        parameters: (parameters.into_iter())
            .filter_map(|(name, value)| Some((name, value?)))
            .collect(),
        urlencode: oauth.urlencode.get()?.unwrap_or(is_strimzi),
        extensions,
    };
    if !is_https && !oidc.is_local() {
        warnings.push(format!(
            "{URL} is not https, so the client secret travels unencrypted"
        ));
    }
    Ok(oidc)
}

/// Takes the rest of Strimzi's options, and warns of all but those that tune its own HTTP client
/// or say how it reads a token.
fn ignored_strimzi_options(jaas: &mut JaasOptions) -> Option<String> {
    let tuning = "http. connect.timeout. read.timeout. include.accept.header enable.metrics \
        config.id access.token.is.jwt username. fallback.username.";
    let names = jaas.take_family("oauth.").into_iter().map(|(name, _)| name);
    let names = names.filter(|name| !tuning.split(' ').any(|start| name.starts_with(start)));
    let names: Vec<_> = (names.take(20))
        .map(|name| format!("oauth.{}", quote::id(&name)))
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "in sasl.jaas.config, these have no effect: {}",
            names.join(", ")
        )
    })
}

/// No error quotes the URL, which may hold a secret.
fn parse_url(url: &str) -> Result<(Uri, BrokerAddress, bool)> {
    let malformed = || {
        invalid(format!(
            "{URL} is not valid: expected https://host/path or file:///path"
        ))
    };
    let uri: Uri = url.trim().parse().map_err(|_| malformed())?;
    let (is_https, default_port) = match uri.scheme_str() {
        Some("https") => (true, 443),
        Some("http") => (false, 80),
        _ => return Err(malformed()),
    };
    let authority = uri.authority().ok_or_else(malformed)?;
    if authority.as_str().contains('@') {
        return Err(invalid(format!(
            "{URL} cannot hold credentials; set them as the client id and secret"
        )));
    }
    let host = authority.host();
    let port = match authority.port_u16() {
        None if host == authority.as_str() => default_port,
        port => port.ok_or_else(malformed)?,
    };
    let host = host.trim_matches(['[', ']']).to_owned();
    if host.is_empty() || host.split('.').any(|label| label.len() > 63) {
        return Err(malformed());
    }
    Ok((uri, BrokerAddress { host, port }, is_https))
}

/// In Java the endpoint's TLS settings stand in the JAAS line. The brokers' do not apply to it.
fn tls_options(oauth: &OAuthOptions, jaas: &mut JaasOptions) -> Result<tls::TlsOptions> {
    let mut options = oauth.tls.clone();
    for (name, value) in [jaas.take_family("ssl."), jaas.take_family("oauth.ssl.")].concat() {
        let key = (tls::KEYS.keys()).find(|key| key.name.strip_prefix("ssl.") == Some(&name));
        let key = key.ok_or_else(|| jaas::refusal("it has an ssl. option that is not known"))?;
        match key.usage {
            Use::Sets(setting) => {
                tls::KEYS.read(&mut options, setting, &Text::new(key.name, value))
            }
            Use::Refused(lack) if lack.applies_to(&value) => {
                return Err(jaas::refusal(format!("{}: {}", key.name, lack.reason)));
            }
            _ => {}
        }
    }
    Ok(options)
}
