//! The secured broker's listeners, users and access rules.

use std::path::Path;

use crate::builder::Properties;
use crate::port::Port;
use crate::{Certificates, Cluster};

/// A user that PLAIN and both SCRAM mechanisms know.
pub const USER: &str = "tester";
/// The password of [`USER`].
pub const PASSWORD: &str = "tester-secret";
/// Another such user.
pub const UNICODE_USER: &str = "unicode";
/// The password of [`UNICODE_USER`]. SASLprep would change it, and Kafka applies none.
pub const UNICODE_PASSWORD: &str = "p\u{e4}ss,w=\u{2168}\u{a0}\u{5bc6}";
/// A topic that exists, and is denied to every client that has logged in by SASL or certificate.
pub const DENIED_TOPIC: &str = "denied";
/// How long a session lasts on the listeners that demand re-authentication.
pub const REAUTH_MS: u64 = 2_000;

/// A listener of the secured broker, beside its plaintext one.
///
/// Those with SASL offer PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER, the last taking
/// unsigned JSON web tokens (`{"alg":"none"}`, with claims `sub` and `exp`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    /// `SSL`, with a certificate for `localhost` and `127.0.0.1`.
    Ssl,
    /// `SSL` that requires a client certificate.
    SslClientAuth,
    /// `SSL` with a certificate that has expired.
    SslExpired,
    /// `SSL` with a certificate for another host.
    SslWrongHost,
    /// `SASL_PLAINTEXT`.
    SaslPlaintext,
    /// `SASL_SSL`.
    SaslSsl,
    /// `SASL_PLAINTEXT` whose sessions end after [`REAUTH_MS`].
    SaslPlaintextReauth,
    /// `SASL_SSL` whose sessions end after [`REAUTH_MS`].
    SaslSslReauth,
}

impl Listener {
    /// Every listener.
    pub const ALL: [Self; 8] = [
        Self::Ssl,
        Self::SslClientAuth,
        Self::SslExpired,
        Self::SslWrongHost,
        Self::SaslPlaintext,
        Self::SaslSsl,
        Self::SaslPlaintextReauth,
        Self::SaslSslReauth,
    ];

    /// The `security.protocol` that its clients need.
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Ssl | Self::SslClientAuth | Self::SslExpired | Self::SslWrongHost => "SSL",
            Self::SaslPlaintext | Self::SaslPlaintextReauth => "SASL_PLAINTEXT",
            Self::SaslSsl | Self::SaslSslReauth => "SASL_SSL",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ssl | Self::SaslPlaintext | Self::SaslSsl => self.protocol(),
            Self::SslClientAuth => "CLIENT_AUTH",
            Self::SslExpired => "EXPIRED",
            Self::SslWrongHost => "WRONG_HOST",
            Self::SaslPlaintextReauth => "REAUTH",
            Self::SaslSslReauth => "REAUTH_SSL",
        }
    }

    fn setting(self, name: &str, value: impl ToString) -> (String, String) {
        (
            format!("listener.name.{}.{name}", self.name().to_lowercase()),
            value.to_string(),
        )
    }
}

pub(crate) struct Security {
    certificates: Certificates,
    /// In the order of [`Listener::ALL`].
    ports: [Port; 8],
}

impl Security {
    pub(crate) fn new(dir: &Path) -> Self {
        Self {
            certificates: Certificates::generate(dir),
            ports: Listener::ALL.map(|_| Port::claim()),
        }
    }

    /// Each listener's name, protocol and port.
    pub(crate) fn listeners(&self) -> impl Iterator<Item = (&str, &str, &Port)> {
        let listeners = Listener::ALL.into_iter().zip(&self.ports);
        listeners.map(|(listener, port)| (listener.name(), listener.protocol(), port))
    }

    pub(crate) fn properties(&self) -> Properties {
        let files = &self.certificates;
        let mut properties = Vec::from(
            [
                ("num.network.threads", "1"),
                ("ssl.keystore.type", "PEM"),
                (
                    "ssl.keystore.location",
                    &files.broker_keystore.to_string_lossy(),
                ),
                ("ssl.truststore.type", "PEM"),
                ("ssl.truststore.location", &files.ca.to_string_lossy()),
                (
                    "sasl.enabled.mechanisms",
                    "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
                ),
                (
                    "authorizer.class.name",
                    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                ),
                ("allow.everyone.if.no.acl.found", "true"),
                ("super.users", "User:ANONYMOUS"),
            ]
            .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        properties.extend([
            Listener::SslClientAuth.setting("ssl.client.auth", "required"),
            Listener::SslExpired.setting("ssl.keystore.location", files.expired_keystore.display()),
            Listener::SslWrongHost
                .setting("ssl.keystore.location", files.wrong_host_keystore.display()),
        ]);

        let users = format!(r#"user_{USER}="{PASSWORD}" user_{UNICODE_USER}="{UNICODE_PASSWORD}""#);
        let modules = [
            ("plain", "plain.PlainLoginModule", users.as_str()),
            ("scram-sha-256", "scram.ScramLoginModule", ""),
            ("scram-sha-512", "scram.ScramLoginModule", ""),
            (
                "oauthbearer",
                "oauthbearer.OAuthBearerLoginModule",
                r#"unsecuredLoginStringClaim_sub="broker""#,
            ),
        ];
        for listener in Listener::ALL
            .into_iter()
            .filter(|l| l.protocol().starts_with("SASL"))
        {
            for (mechanism, module, options) in modules {
                let jaas = format!("org.apache.kafka.common.security.{module} required {options};");
                properties.push(listener.setting(&format!("{mechanism}.sasl.jaas.config"), jaas));
                if matches!(
                    listener,
                    Listener::SaslPlaintextReauth | Listener::SaslSslReauth
                ) {
                    let name = format!("{mechanism}.connections.max.reauth.ms");
                    properties.push(listener.setting(&name, REAUTH_MS));
                }
            }
        }
        properties
    }
}

impl Cluster {
    /// `host:port` of a listener of a secured broker.
    pub fn address(&self, listener: Listener) -> String {
        self.security().ports[listener as usize].address()
    }

    /// The certificates of a secured broker.
    pub fn certificates(&self) -> &Certificates {
        &self.security().certificates
    }

    /// Adds a user for both SCRAM mechanisms.
    #[track_caller]
    pub fn add_scram_user(&self, user: &str, password: &str) {
        self.agent.call("add user", &[user, password]).done();
    }

    pub(crate) fn add_users_and_acls(&self) {
        self.add_scram_user(USER, PASSWORD);
        self.add_scram_user(UNICODE_USER, UNICODE_PASSWORD);
        self.deny("TOPIC", DENIED_TOPIC);
        self.create_topic(DENIED_TOPIC, 1, &[]);
    }

    fn security(&self) -> &Security {
        self.security
            .as_ref()
            .expect("the cluster was not built with `secured`")
    }
}
