//! The proxy that the environment names for a token endpoint, by curl's rules, which are librdkafka's.

use std::fmt;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use crate::config::{BrokerAddress, OidcConfig, Secret};
use crate::error::{Error, ErrorKind, Result};

pub(super) struct Proxy {
    pub address: BrokerAddress,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<Secret>,
    variable: &'static str,
}

impl Proxy {
    /// A proxy could not reach an endpoint on this machine, so such a one never has any.
    pub fn of(endpoint: &OidcConfig, get: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let first = |names: &[&'static str]| {
            let value = |name| get(name).filter(|value| !value.trim().is_empty());
            names.iter().find_map(|&name| Some((name, value(name)?)))
        };
        let named = match endpoint.tls {
            _ if endpoint.is_local() => None,
            Some(_) => first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            // A web server sets `HTTP_PROXY` from a request's header.
            None => first(&["http_proxy", "all_proxy", "ALL_PROXY"]),
        };
        let Some((variable, url)) = named else {
            return Ok(None);
        };
        // No error quotes the URL, which may hold a password.
        let unusable = || {
            let message = format!(
                "{variable} is not http://[user:password@]host:port, the only kind of proxy that \
                 the token endpoint can be reached by; to go without, add {} to no_proxy",
                endpoint.address.host
            );
            Error::new(ErrorKind::Config, message)
        };
        let target = format!("https://{}", endpoint.authority);
        let target: Uri = target.parse().map_err(|_| unusable())?;
        let through = |url: &str, exceptions: &str| {
            let matcher = Matcher::builder().all(url).no(exceptions).build_lossy();
            matcher.intercept(&target)
        };
        // An exception holds even if the proxy's URL cannot be read, so this tries one that can.
        let exceptions = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
        if through("http://proxy", &exceptions).is_none() {
            return Ok(None);
        }
        let found = through(url.trim(), "").filter(|it| it.uri().scheme_str() == Some("http"));
        let found = found.ok_or_else(unusable)?;
        let host = found.uri().host().ok_or_else(unusable)?;
        let authorization = found.basic_auth().and_then(|value| value.to_str().ok());
        // A `/` in the password would make the user's name the host.
        if url.contains('@') && authorization.is_none() {
            return Err(unusable());
        }
        Ok(Some(Self {
            address: BrokerAddress {
                host: host.trim_matches(['[', ']']).to_owned(),
                port: found.uri().port_u16().unwrap_or(80),
            },
            authorization: authorization.map(Secret::new),
            variable,
        }))
    }

    /// The line of a request's head that lets it through, if one is needed.
    pub fn header(&self) -> String {
        let line = |value: &Secret| format!("Proxy-Authorization: {}\r\n", value.expose());
        self.authorization.as_ref().map(line).unwrap_or_default()
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy {} ({})", self.address, self.variable)
    }
}
