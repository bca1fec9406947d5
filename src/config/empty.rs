//! The settings whose defaults an empty value must not bring back in silence: an unset shell
//! variable would change who logs in, whom they trust, or whether they are in a transaction.

use super::SecurityProtocol;

/// Java refuses each of these if it is empty and in use. librdkafka does so with `sasl.mechanisms`.
const REFUSED: &str = "
    transactional.id security.protocol
    ssl.truststore.location ssl.truststore.certificates
    ssl.keystore.location ssl.keystore.certificate.chain ssl.keystore.key
    sasl.mechanism sasl.mechanisms sasl.jaas.config sasl.oauthbearer.token.endpoint.url
    sasl.oauthbearer.client.credentials.client.id sasl.oauthbearer.client.credentials.client.secret";

/// Only librdkafka has these names, and it takes an empty value for none.
const WARNED_OF: &str = "
    ssl.ca.location ssl.ca.pem ssl.certificate.location ssl.certificate.pem ssl.key.location ssl.key.pem
    https.ca.location https.ca.pem sasl.kerberos.keytab sasl.kerberos.principal";

pub(super) fn is_refused(key: &str) -> bool {
    REFUSED.split_whitespace().any(|name| name == key)
}

/// The warning for a key that was left empty, if `protocol` would have used it.
pub(super) fn warning(key: &str, protocol: SecurityProtocol) -> Option<String> {
    let is_used = match key.starts_with("ssl.") {
        true => protocol.has_tls(),
        false => protocol.has_sasl(),
    };
    (is_used && WARNED_OF.split_whitespace().any(|name| name == key))
        .then(|| format!("{key} is empty, which counts as not set"))
}

/// A placeholder shows that a value was meant, so more settings refuse an empty one.
/// A key's password is not among those: if it is wrongly empty, the key does not open.
pub(super) fn is_refused_from_placeholder(setting: &str) -> bool {
    let starts = "security. ssl. https. sasl. enable.sasl. transactional.id spool.dir stop.on.failure partitioner";
    starts.split(' ').any(|start| setting.starts_with(start))
        && !["ssl.key.password", "ssl.keystore.password"].contains(&setting)
}

pub(super) fn fault(what: &str) -> String {
    format!("{what} is empty; give it a value, or remove it from the settings")
}
