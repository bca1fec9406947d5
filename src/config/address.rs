//! Broker lists, in the forms that Kafka's clients accept.

use std::fmt;
use std::net::Ipv6Addr;

use super::quote;

const DEFAULT_PORT: u16 = 9092;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BrokerAddress {
    /// A name or an IP address, with no brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl fmt::Display for BrokerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// One entry of a broker list.
pub(super) struct Listed<'a> {
    /// What stood before `://`: a listener's name, often that of a security protocol.
    pub(super) scheme: Option<&'a str>,
    pub(super) address: BrokerAddress,
}

/// Splits at commas, semicolons and white space. The error says what is wrong with an entry.
pub(super) fn parse_list(list: &str) -> Result<Vec<Listed<'_>>, String> {
    if list.contains('@') {
        // Not quoted, as it may hold a password.
        return Err(
            "an address cannot hold credentials; use sasl.username and sasl.password".into(),
        );
    }
    if list.contains('=') {
        // Not quoted either: a stray backslash has joined the next line, which may be a secret.
        return Err("another setting runs on from the list; is there a stray backslash?".into());
    }
    // Java logs a list in square brackets, and JSON writes it so.
    let in_brackets = list
        .strip_prefix('[')
        .and_then(|list| list.strip_suffix(']'));
    parse_entries(list).or_else(|fault| in_brackets.map_or(Err(fault), parse_entries))
}

fn parse_entries(list: &str) -> Result<Vec<Listed<'_>>, String> {
    list.split(|c: char| c == ',' || c == ';' || c.is_whitespace())
        .map(|entry| entry.trim_matches(['"', '\'']))
        .filter(|entry| !entry.is_empty())
        .zip(1..)
        .map(|(entry, number)| {
            // What stands where a port should may be a password, after its user's name.
            let port = entry.rsplit_once(':').map_or("", |(_, port)| port);
            let is_shown = quote::id(entry) == entry && quote::value(port) == port;
            parse_entry(entry).map_err(|fault| match is_shown {
                true => format!("\"{entry}\" {fault}"),
                false => format!("entry {number} {fault}"),
            })
        })
        .collect()
}

fn parse_entry(entry: &str) -> Result<Listed<'_>, &'static str> {
    let (scheme, rest) = match entry.split_once("://") {
        Some((scheme, rest)) => (Some(scheme), rest),
        None => (None, entry),
    };
    let rest = rest.trim_end_matches('/');
    let (host, port) = match rest.rsplit_once(':') {
        Some((host, port)) if !rest.ends_with(']') && !host.ends_with(':') => (host, Some(port)),
        _ => (rest, None),
    };
    let port = match port {
        Some(port) => port.parse().ok().filter(|&port| port != 0),
        None => Some(DEFAULT_PORT),
    };
    let port = port.ok_or("needs a port from 1 to 65535")?;
    let bracketed = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    // librdkafka and Go read `:9092` as this machine.
    let host = bracketed.unwrap_or(if rest.starts_with(':') && host.is_empty() {
        "localhost"
    } else {
        host
    });
    if !is_host(host) {
        return Err("is not host:port, or [address]:port for IPv6");
    }
    let host = host.to_owned();
    Ok(Listed {
        scheme,
        address: BrokerAddress { host, port },
    })
}

fn is_host(host: &str) -> bool {
    let is_name = |name: &str| {
        (1..=255).contains(&name.len())
            && name.split('.').all(|label| label.len() <= 63)
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    match host.split_once('%') {
        Some((address, zone)) => address.parse::<Ipv6Addr>().is_ok() && is_name(zone),
        None => is_name(host) || host.parse::<Ipv6Addr>().is_ok(),
    }
}
