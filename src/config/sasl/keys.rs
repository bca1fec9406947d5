//! Java's and librdkafka's keys for SASL.

use super::login::ScramMechanism;
use super::options::{Handler, Mechanism, SaslOptions};
use super::token::Extensions;
use crate::config::table::{Keys, NO_PLUGINS, Table};
use crate::config::text::Text;
use crate::config::{Secret, class, invalid};
use crate::error::Result;

#[rustfmt::skip]
pub(in crate::config) const KEYS: Table<SaslOptions> = Table {
    java: Keys {
        settings: &[
            ("sasl.mechanism", |o, text| o.mechanism.read(text, mechanism)),
            ("sasl.jaas.config", |o, text| o.jaas.read(text, Text::secret)),
            ("sasl.login.callback.handler.class", |o, text| o.login_handler.read(text, handler)),
            ("sasl.client.callback.handler.class", |o, text| o.client_handler.read(text, handler)),
            ("sasl.oauthbearer.token.endpoint.url", |o, text| o.oauth.url.read(text, trimmed_secret)),
            ("sasl.oauthbearer.client.credentials.client.id", |o, text| o.oauth.client_id.read(text, trimmed_secret)),
            ("sasl.oauthbearer.client.credentials.client.secret", |o, text| o.oauth.client_secret.read(text, trimmed_secret)),
            ("sasl.oauthbearer.scope", |o, text| o.oauth.scope.read(text, Text::string)),
            ("sasl.oauthbearer.header.urlencode", |o, text| o.oauth.urlencode.read(text, Text::boolean)),
            ("sasl.kerberos.service.name", |o, text| o.kerberos.service.read(text, Text::string)),
            ("sasl.kerberos.kinit.cmd", |o, text| o.kerberos.kinit_command.read(text, trimmed_secret)),
            ("sasl.kerberos.min.time.before.relogin", |o, text| o.kerberos.relogin_interval.read(text, Text::millis)),
        ],
        passed_over: "
            sasl.kerberos.ticket.renew.jitter sasl.kerberos.ticket.renew.window.factor
            sasl.login.refresh.buffer.seconds
            sasl.login.refresh.min.period.seconds sasl.login.refresh.window.factor
            sasl.login.refresh.window.jitter sasl.login.retry.backoff.max.ms sasl.login.retry.backoff.ms
            sasl.oauthbearer.allow.unverified.audience sasl.oauthbearer.allow.unverified.issuer
            sasl.oauthbearer.assertion.algorithm sasl.oauthbearer.assertion.claim.exp.seconds
            sasl.oauthbearer.assertion.claim.jti.include sasl.oauthbearer.assertion.claim.nbf.seconds
            sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.expected.audience
            sasl.oauthbearer.expected.issuer
            sasl.oauthbearer.jwks.endpoint.refresh.ms sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms
            sasl.oauthbearer.jwks.endpoint.retry.backoff.ms sasl.oauthbearer.jwks.endpoint.url
            sasl.oauthbearer.jwt.validator.class sasl.oauthbearer.scope.claim.name
            sasl.oauthbearer.sub.claim.name",
        ignored: &[(
            "sasl.login.connect.timeout.ms sasl.login.read.timeout.ms",
            &[],
            "a login, with its request for a token, has until socket.connection.setup.timeout.ms",
        )],
        refused: &[
            ("sasl.login.class", &[], NO_PLUGINS),
            (
                "sasl.oauthbearer.jwt.retriever.class",
                &[
                    "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
                    "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
                    "org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
                ],
                ONLY_CLIENT_SECRETS,
            ),
            (
                "sasl.oauthbearer.assertion.claim.aud sasl.oauthbearer.assertion.claim.iss
                 sasl.oauthbearer.assertion.claim.sub sasl.oauthbearer.assertion.file
                 sasl.oauthbearer.assertion.private.key.file sasl.oauthbearer.assertion.template.file
                 sasl.oauthbearer.assertion.private.key.passphrase",
                &[],
                ONLY_CLIENT_SECRETS,
            ),
        ],
    },
    librdkafka: Keys {
        settings: &[
            ("sasl.username", |o, text| o.username.read_optional(text, credential)),
            ("sasl.password", |o, text| o.password.read_optional(text, credential)),
            ("sasl.oauthbearer.extensions", |o, text| o.oauth.extensions.read(text, extensions)),
            ("https.ca.location", |o, text| o.oauth.tls.trust_file.read(text, Text::path)),
            ("https.ca.pem", |o, text| o.oauth.tls.trust_pem.read(text, Text::secret)),
            ("enable.sasl.oauthbearer.unsecure.jwt", |o, text| o.oauth.unsecured.read(text, Text::boolean)),
            ("sasl.oauthbearer.config", |o, text| o.oauth.unsecured_claims.read(text, Text::string)),
            ("sasl.kerberos.principal", |o, text| o.kerberos.principal.read(text, Text::string)),
            ("sasl.kerberos.keytab", |o, text| o.kerberos.keytab.read(text, Text::path)),
        ],
        passed_over: "",
        ignored: &[],
        refused: &[
            ("sasl.oauthbearer.method", &["default", "oidc"], "expected default or oidc"),
            ("sasl.oauthbearer.grant.type", &["client_credentials"], ONLY_CLIENT_SECRETS),
            ("sasl.oauthbearer.metadata.authentication.type", &["none"], ONLY_CLIENT_SECRETS),
            ("sasl.oauthbearer.assertion.jwt.template.file sasl.oauthbearer.assertion.private.key.pem", &[], ONLY_CLIENT_SECRETS),
        ],
    },
    aliases: &[
        ("sasl.mechanisms", "sasl.mechanism"),
        ("sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"),
        ("sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"),
    ],
};

pub(super) const ONLY_CLIENT_SECRETS: &str = "tokens are fetched only with a client id and secret; get \
    any other kind in a callback given to ConfigBuilder::sasl_oauthbearer, or name a file that holds \
    one with sasl.oauthbearer.token.endpoint.url=file:///path";

fn mechanism(text: &Text) -> Result<Mechanism> {
    let scram = |hash: ScramMechanism| (hash.name(), Mechanism::Scram(hash));
    text.choice(&[
        ("PLAIN", Mechanism::Plain),
        scram(ScramMechanism::Sha256),
        scram(ScramMechanism::Sha512),
        ("OAUTHBEARER", Mechanism::OAuthBearer),
        ("GSSAPI", Mechanism::Gssapi),
        ("AWS_MSK_IAM", Mechanism::AwsMskIam),
    ])
}

fn handler(text: &Text) -> Result<Handler> {
    const STANDARD: &str = "
        org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler
        org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler
        org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler
        io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler";
    const AWS: &str = "
        software.amazon.msk.auth.iam.IAMClientCallbackHandler
        software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";

    match text.word() {
        name if class::is_among(name, STANDARD) => Ok(Handler::Standard),
        name if class::is_among(name, AWS) => Ok(Handler::Aws),
        _ => Err(invalid(format!(
            "{text} cannot be loaded, and only the handlers of Kafka, Strimzi and Amazon MSK are built \
             in; get tokens in a callback given to ConfigBuilder::sasl_oauthbearer, or AWS keys in \
             one given to ConfigBuilder::aws_credentials"
        ))),
    }
}

/// Spaces count, so only empty text restores the default.
fn credential(text: &Text) -> Result<Option<Secret>> {
    (!text.exact().is_empty())
        .then(|| text.secret())
        .transpose()
}

fn trimmed_secret(text: &Text) -> Result<Secret> {
    text.string().map(Secret::new)
}

fn extensions(text: &Text) -> Result<Extensions> {
    let pair = |entry: &str| {
        let (name, value) = entry.split_once('=')?;
        Some((name.trim().to_owned(), value.trim().to_owned()))
    };
    let entries = text.word().split(',');
    let pairs = entries.filter(|entry| !entry.trim().is_empty()).map(pair);
    let pairs: Option<_> = pairs.collect();
    pairs.ok_or_else(|| text.expected("name=value pairs, separated by commas"))
}
