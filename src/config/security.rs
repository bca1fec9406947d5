//! Resolved TLS and SASL settings, in types that keep secrets out of `Debug`.

use std::fmt;
use std::sync::Arc;

#[cfg(feature = "sasl")]
use crate::error::{Error, ErrorKind};

/// How connections are protected (`security.protocol`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecurityProtocol {
    /// No encryption and no login.
    Plaintext,
    /// TLS.
    Ssl,
    /// A SASL login, with no encryption.
    SaslPlaintext,
    /// A SASL login over TLS.
    SaslSsl,
}

impl SecurityProtocol {
    pub(super) const ALL: [Self; 4] = [
        Self::Plaintext,
        Self::Ssl,
        Self::SaslPlaintext,
        Self::SaslSsl,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Ssl => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }

    pub(super) fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub(super) fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

/// The hash of a SCRAM login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScramMechanism {
    /// `SCRAM-SHA-256`.
    Sha256,
    /// `SCRAM-SHA-512`.
    Sha512,
}

impl ScramMechanism {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }
}

/// Text that must not be printed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    #[cfg(any(feature = "tls", feature = "sasl"))]
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TlsConfig {
    /// The certificates to trust. `None` trusts the system's.
    pub(crate) ca: Option<Pem>,
    pub(crate) identity: Option<ClientIdentity>,
    /// If `false`, the chain is still verified; only the name in it is not.
    pub(crate) verify_hostname: bool,
    /// If `false`, TLS 1.2 is offered too.
    pub(crate) require_tls13: bool,
}

/// A client certificate. Both parts may be the same text, as in Java's PEM key store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClientIdentity {
    pub(crate) chain: Pem,
    pub(crate) key: Pem,
}

/// PEM text, already read from its file, with one section marker to a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pem {
    /// The setting and file that it came from, for error messages.
    pub(crate) origin: String,
    pub(crate) text: Secret,
}

/// A login. User names and passwords are not empty and hold no NUL.
#[derive(Clone)]
pub(crate) enum SaslConfig {
    Plain {
        username: String,
        password: Secret,
    },
    Scram {
        mechanism: ScramMechanism,
        username: String,
        password: Secret,
    },
    OAuthBearer(TokenSource),
}

impl SaslConfig {
    /// The name that SaslHandshake carries.
    pub(crate) fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain { .. } => "PLAIN",
            Self::Scram { mechanism, .. } => mechanism.name(),
            Self::OAuthBearer(_) => "OAUTHBEARER",
        }
    }
}

impl fmt::Debug for SaslConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut login = f.debug_tuple(self.mechanism());
        match self {
            Self::Plain { username, password }
            | Self::Scram {
                username, password, ..
            } => login.field(username).field(password),
            Self::OAuthBearer(source) => login.field(source),
        }
        .finish()
    }
}

/// An OAUTHBEARER token and the SASL extensions to send with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuthToken {
    pub(crate) value: Secret,
    pub(crate) extensions: Vec<(String, String)>,
}

impl OAuthToken {
    /// The token as the identity provider gave it, without the word `Bearer`.
    pub fn new(token: impl Into<String>) -> Self {
        Self {
            value: Secret::new(token),
            extensions: Vec::new(),
        }
    }

    /// Adds an extension, such as Confluent Cloud's `logicalCluster`. A name is letters only.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), value.into()));
        self
    }

    /// Why the token cannot be framed in the client's first message (RFC 7628, section 3.1).
    #[cfg(feature = "sasl")]
    fn fault(&self) -> Option<String> {
        let token = self.value.expose();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Some("a token that is empty or holds a space or a control character".into());
        }
        let is_text = |byte: u8| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte);
        let (name, _) = self.extensions.iter().find(|(name, value)| {
            name.is_empty()
                || name == "auth"
                || !name.bytes().all(|byte| byte.is_ascii_alphabetic())
                || value.is_empty()
                || !value.bytes().all(is_text)
        })?;
        Some(format!(
            "the extension {name:?}, but a name must be letters (and not `auth`) and a value ASCII text"
        ))
    }
}

pub(super) type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// The user's token callback.
#[derive(Clone)]
pub(crate) struct TokenSource(Arc<dyn Fn() -> Result<OAuthToken, CallbackError> + Send + Sync>);

impl TokenSource {
    pub(crate) fn new(
        callback: impl Fn() -> Result<OAuthToken, CallbackError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(callback))
    }

    /// Adds the extensions of a JAAS line to each token.
    pub(super) fn with_extensions(self, extensions: Vec<(String, String)>) -> Self {
        Self::new(move || {
            let mut token = (self.0)()?;
            token.extensions.extend_from_slice(&extensions);
            Ok(token)
        })
    }

    /// A token that is safe to frame. This runs the user's code, which may block or panic.
    #[cfg(feature = "sasl")]
    pub(crate) fn fetch(&self) -> Result<OAuthToken, Error> {
        let failed = |what| {
            let message = format!("the OAUTHBEARER token callback {what}");
            Error::new(ErrorKind::Authentication, message)
        };
        let token = (self.0)().map_err(|cause| failed(format!("failed: {cause}")))?;
        match token.fault() {
            Some(fault) => Err(failed(format!("returned {fault}"))),
            None => Ok(token),
        }
    }
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[callback]")
    }
}
