//! Java's and librdkafka's keys for TLS.

use super::options::TlsOptions;
use crate::config::Secret;
use crate::config::table::{Keys, NO_PLUGINS, Table};
use crate::config::text::Text;
use crate::error::Result;

#[rustfmt::skip]
pub(in crate::config) const KEYS: Table<TlsOptions> = Table {
    java: Keys {
        settings: &[
            ("ssl.enabled.protocols", |o, text| o.require_tls13.read(text, only_tls13)),
            ("ssl.truststore.location", |o, text| o.trust_file.read(text, Text::path)),
            ("ssl.truststore.certificates", |o, text| o.trust_pem.read(text, Text::secret)),
            ("ssl.truststore.password", |o, text| o.trust_password.read(text, password)),
            ("ssl.keystore.password", |o, text| o.key_store_password.read(text, password)),
            ("ssl.key.password", |o, text| o.key_password.read(text, password)),
            ("ssl.keystore.location", |o, text| o.key_store.read(text, Text::path)),
            ("ssl.keystore.certificate.chain", |o, text| o.chain_pem.read(text, Text::secret)),
            ("ssl.keystore.key", |o, text| o.key_pem.read(text, Text::secret)),
            ("ssl.endpoint.identification.algorithm", |o, text| o.verify_hostname.read_optional(text, verify_hostname)),
        ],
        // The JVM's.
        passed_over: "ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation",
        ignored: &[],
        refused: &[
            ("ssl.engine.factory.class", &[], NO_PLUGINS),
            ("security.providers ssl.provider ssl.cipher.suites", &[], NO_TLS_TUNING),
            // To Java, `SSL` is only an older name for `TLS`.
            ("ssl.protocol", &["TLS", "SSL", "TLSv1.2", "TLSv1.3"], "only TLSv1.2 and TLSv1.3 are supported"),
            // A store is recognised by its contents, as files named and declared JKS are often PKCS12.
            ("ssl.truststore.type ssl.keystore.type", &["PEM", "JKS", "JCEKS", "PKCS12", "P12", "PFX"], "stores must be PEM, PKCS12, JKS or JCEKS"),
        ],
    },
    librdkafka: Keys {
        settings: &[
            ("ssl.certificate.location", |o, text| o.chain_file.read(text, Text::path)),
            ("ssl.key.location", |o, text| o.key_file.read(text, Text::path)),
        ],
        passed_over: "",
        ignored: &[],
        refused: &[
            (
                "enable.ssl.certificate.verification",
                &["true"],
                "certificates are always verified; trust the broker's with ssl.ca.location, and if it \
                 names another host set ssl.endpoint.identification.algorithm=none",
            ),
            ("ssl.crl.location", &[], "revocation lists are not checked"),
            ("ssl.ca.certificate.stores", &["Root"], "only the system's roots or a file's certificates can be trusted"),
            ("ssl.curves.list ssl.sigalgs.list ssl.providers ssl.engine.location", &[], NO_TLS_TUNING),
            ("ssl.engine.id", &["dynamic"], NO_TLS_TUNING),
        ],
    },
    aliases: &[
        ("ssl.ca.location", "ssl.truststore.location"),
        ("ssl.ca.pem", "ssl.truststore.certificates"),
        ("ssl.certificate.pem", "ssl.keystore.certificate.chain"),
        ("ssl.key.pem", "ssl.keystore.key"),
    ],
};

const NO_TLS_TUNING: &str = "TLS is by rustls, whose ciphers and providers cannot be chosen here";

/// Java trims a password too.
fn password(text: &Text) -> Result<Secret> {
    text.string().map(Secret::new)
}

fn verify_hostname(text: &Text) -> Result<Option<bool>> {
    // Java turns the check off with an empty value.
    if text.word().is_empty() {
        return Ok(Some(false));
    }
    text.choice(&[("https", true), ("none", false)]).map(Some)
}

fn only_tls13(text: &Text) -> Result<bool> {
    let lists = |version| {
        text.word()
            .split(',')
            .any(|listed| listed.trim().eq_ignore_ascii_case(version))
    };
    match (lists("TLSv1.2"), lists("TLSv1.3")) {
        (false, false) => Err(text.expected("a list with TLSv1.2 or TLSv1.3")),
        (tls12, _) => Ok(!tls12),
    }
}
