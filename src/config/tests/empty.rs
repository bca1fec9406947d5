//! `key=`, as an unset shell variable leaves it.

use super::*;

#[track_caller]
fn each_is_refused(base: &str, keys: &str) {
    for key in keys.split_whitespace() {
        let words = [&format!("{key} is empty")[..]];
        refused(with(base).set(key, ""), &words);
        refused(
            with(&format!("{base}\n{key}=earlier")).set(key, " "),
            &words,
        );
        refused(with(&format!("{base}\n{key}=")), &words);
    }
}

#[test]
fn an_empty_value_turns_off_no_transaction_protocol_store_or_login() {
    each_is_refused("", "transactional.id security.protocol");
    #[cfg(feature = "tls")]
    each_is_refused(
        "security.protocol=SSL",
        "ssl.truststore.location ssl.truststore.certificates ssl.keystore.location
         ssl.keystore.certificate.chain ssl.keystore.key",
    );
    #[cfg(feature = "sasl")]
    each_is_refused(
        "security.protocol=SASL_PLAINTEXT",
        "sasl.mechanism sasl.mechanisms sasl.jaas.config",
    );
}

#[cfg(feature = "oidc")]
#[test]
fn an_empty_value_changes_no_oauth_client_or_its_trust() {
    let login = |more: &str| {
        format!(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER
             sasl.jaas.config=OAuthBearerLoginModule required clientId=other clientSecret=b \
             oauth.token.endpoint.uri='https://localhost/t' {more};"
        )
    };
    each_is_refused(
        &login(""),
        "sasl.oauthbearer.token.endpoint.url sasl.oauthbearer.client.credentials.client.id
         sasl.oauthbearer.client.credentials.client.secret",
    );
    refused(
        with(&login("ssl.truststore.location=''")),
        &["ssl.truststore.location is empty"],
    );
}

#[test]
fn an_empty_value_that_is_unused_or_replaced_does_no_harm() {
    let unused = "security.protocol=PLAINTEXT\nssl.truststore.location=\nsasl.mechanism=
        sasl.jaas.config=\nssl.ca.pem=\npartitioner=murmur2_random";
    assert_eq!(shown(with(unused)), shown(with("")));
    assert_eq!(built(unused).warnings(), [""; 0]);
    let replaced = built("transactional.id=\ntransactional.id=t");
    assert_eq!(replaced.transactional_id(), Some("t"));
}

#[cfg(all(feature = "tls", feature = "kerberos"))]
#[test]
fn an_empty_value_under_librdkafkas_own_name_gets_a_warning() {
    let base = "security.protocol=SASL_SSL\npartitioner=jump";
    for key in ["ssl.ca.location", "ssl.key.pem", "sasl.kerberos.keytab"] {
        let builder = with(base).set(key, "");
        assert_eq!(shown(builder.clone()), shown(with(base)));
        assert_eq!(
            builder.build().unwrap().warnings(),
            [format!("{key} is empty, which counts as not set")]
        );
    }
    let replaced = format!("{base}\nssl.ca.location=\nssl.truststore.location=probe");
    assert_eq!(built(&replaced).warnings(), [""; 0]);
}
