//! OAUTHBEARER tokens, and the callback that supplies them.

use std::fmt;
use std::sync::Arc;

use crate::config::{Secret, quote};
#[cfg(feature = "sasl")]
use crate::error::{Error, ErrorKind};

/// An OAUTHBEARER token and the SASL extensions to send with it.
#[derive(Clone, PartialEq, Eq)]
pub struct OAuthToken {
    pub(crate) value: Secret,
    pub(crate) extensions: Extensions,
}

pub(crate) type Extensions = Vec<(String, String)>;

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
    pub(crate) fn fault(&self) -> Option<String> {
        let token = self.value.expose();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Some("a token that is empty or holds a space or a control character".into());
        }
        let name = quote::id(unfit_extension(&self.extensions)?);
        Some(format!("the extension {name:?}, but {EXTENSION_RULE}"))
    }
}

impl fmt::Debug for OAuthToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown =
            (self.extensions.iter()).map(|(name, value)| (quote::id(name), quote::id(value)));
        (f.debug_struct("OAuthToken")
            .field("extensions", &Vec::from_iter(shown)))
        .finish_non_exhaustive()
    }
}

pub(super) const EXTENSION_RULE: &str =
    "an extension's name must be letters (and not `auth`) and its value ASCII text";

/// The name of the first extension that breaks [`EXTENSION_RULE`].
pub(super) fn unfit_extension(extensions: &Extensions) -> Option<&str> {
    let is_text = |byte: u8| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte);
    let unfit = extensions.iter().find(|(name, value)| {
        name.is_empty()
            || name == "auth"
            || !name.bytes().all(|byte| byte.is_ascii_alphabetic())
            || value.is_empty()
            || !value.bytes().all(is_text)
    });
    unfit.map(|(name, _)| name.as_str())
}

pub(in crate::config) type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// The user's token callback.
#[derive(Clone)]
pub(crate) struct TokenSource(Arc<dyn Fn() -> Result<OAuthToken, CallbackError> + Send + Sync>);

impl TokenSource {
    pub(crate) fn new(
        callback: impl Fn() -> Result<OAuthToken, CallbackError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(callback))
    }

    /// Adds the extensions of the settings to each token.
    pub(super) fn with_extensions(self, extensions: Extensions) -> Self {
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
        let token =
            (self.0)().map_err(|cause| failed(format!("failed: {cause}")).with_source(cause))?;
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
