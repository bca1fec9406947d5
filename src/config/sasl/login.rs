//! A resolved login.

use std::fmt;

use super::token::TokenSource;
use crate::config::{Secret, quote};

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

/// Neither part is empty or holds a NUL.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub(crate) username: String,
    pub(crate) password: Secret,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Credentials")
            .field("username", &quote::id(&self.username)))
        .finish_non_exhaustive()
    }
}

/// A login.
#[derive(Clone)]
pub(crate) enum SaslConfig {
    Plain(Credentials),
    Scram(ScramMechanism, Credentials),
    /// SCRAM, with the token's id and HMAC.
    DelegationToken(ScramMechanism, Credentials),
    OAuthBearer(TokenSource),
    #[cfg(feature = "oidc")]
    Oidc(Box<super::OidcConfig>),
    #[cfg(feature = "aws-iam")]
    AwsIam(super::AwsConfig),
    #[cfg(feature = "kerberos")]
    Kerberos(super::KerberosConfig),
}

impl SaslConfig {
    /// Whether it logs in as whoever this account on this machine happens to be.
    pub(super) fn is_ambient(&self) -> bool {
        match self {
            #[cfg(feature = "aws-iam")]
            Self::AwsIam(aws) => aws.callback.is_none() && aws.profile.is_none(),
            #[cfg(feature = "kerberos")]
            Self::Kerberos(kerberos) => {
                kerberos.principal.is_none()
                    && matches!(kerberos.tickets, super::Tickets::Cache { name: None, .. })
            }
            _ => false,
        }
    }

    /// The name that SaslHandshake carries.
    pub(crate) fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            Self::Scram(hash, _) | Self::DelegationToken(hash, _) => hash.name(),
            Self::OAuthBearer(_) => "OAUTHBEARER",
            #[cfg(feature = "oidc")]
            Self::Oidc(_) => "OAUTHBEARER",
            #[cfg(feature = "aws-iam")]
            Self::AwsIam(aws) => match aws.form {
                super::AwsForm::OwnMechanism => "AWS_MSK_IAM",
                super::AwsForm::OAuthBearer => "OAUTHBEARER",
            },
            #[cfg(feature = "kerberos")]
            Self::Kerberos(_) => "GSSAPI",
        }
    }
}

impl fmt::Debug for SaslConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details: &dyn fmt::Debug = match self {
            Self::Plain(user) | Self::Scram(_, user) | Self::DelegationToken(_, user) => user,
            Self::OAuthBearer(source) => source,
            #[cfg(feature = "oidc")]
            Self::Oidc(oidc) => oidc,
            #[cfg(feature = "aws-iam")]
            Self::AwsIam(aws) => aws,
            #[cfg(feature = "kerberos")]
            Self::Kerberos(kerberos) => kerberos,
        };
        f.debug_tuple(self.mechanism()).field(details).finish()
    }
}
