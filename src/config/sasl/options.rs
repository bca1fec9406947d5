//! The SASL options, as the user set them.

use std::path::PathBuf;
use std::time::Duration;

use super::jaas::Module;
use super::login::ScramMechanism;
use super::token::{Extensions, TokenSource};
use crate::config::Secret;
use crate::config::setting::Setting;
use crate::config::tls::TlsOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::config) enum Mechanism {
    Plain,
    Scram(ScramMechanism),
    OAuthBearer,
    Gssapi,
    AwsMskIam,
}

/// Whose Java class would get the credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::config) enum Handler {
    /// Kafka's or Strimzi's, which the other settings describe in full.
    Standard,
    Aws,
}

#[derive(Clone, Debug, Default)]
pub(in crate::config) struct SaslOptions {
    pub(in crate::config) mechanism: Setting<Mechanism>,
    pub(in crate::config) jaas: Setting<Secret>,
    pub(in crate::config) login_handler: Setting<Handler>,
    pub(in crate::config) client_handler: Setting<Handler>,
    pub(in crate::config) username: Setting<Secret>,
    pub(in crate::config) password: Setting<Secret>,
    pub(in crate::config) is_delegation_token: bool,
    pub(in crate::config) oauth: OAuthOptions,
    pub(in crate::config) kerberos: KerberosOptions,
    #[cfg(feature = "aws-iam")]
    pub(in crate::config) aws: super::aws::AwsOptions,
}

#[derive(Clone, Debug, Default)]
pub(in crate::config) struct OAuthOptions {
    pub(in crate::config) callback: Option<TokenSource>,
    /// Its query may hold a secret.
    pub(in crate::config) url: Setting<Secret>,
    pub(in crate::config) client_id: Setting<Secret>,
    pub(in crate::config) client_secret: Setting<Secret>,
    pub(in crate::config) scope: Setting<String>,
    pub(in crate::config) urlencode: Setting<bool>,
    pub(in crate::config) extensions: Setting<Extensions>,
    /// For the token endpoint.
    pub(in crate::config) tls: TlsOptions,
    /// librdkafka's unsigned tokens, and their claims.
    pub(in crate::config) unsecured: Setting<bool>,
    pub(in crate::config) unsecured_claims: Setting<String>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::config) struct KerberosOptions {
    pub(in crate::config) service: Setting<String>,
    pub(in crate::config) principal: Setting<String>,
    pub(in crate::config) keytab: Setting<PathBuf>,
    pub(in crate::config) kinit_command: Setting<Secret>,
    pub(in crate::config) relogin_interval: Setting<Duration>,
}

impl SaslOptions {
    /// The cargo feature that this login most likely needs. Each brings `sasl` with it.
    pub(in crate::config) fn feature(&self) -> &'static str {
        let has_aws_handler = self.login_handler.get() == Ok(Some(Handler::Aws));
        let url = self.oauth.url.get().ok().flatten();
        match self.mechanism.get().ok().flatten() {
            None | Some(Mechanism::Gssapi) => "kerberos",
            Some(Mechanism::AwsMskIam) => "aws-iam",
            Some(Mechanism::OAuthBearer) if has_aws_handler => "aws-iam",
            Some(Mechanism::OAuthBearer)
                if url.is_some_and(|url| url.expose().starts_with("http")) =>
            {
                "oidc"
            }
            Some(_) => "sasl",
        }
    }

    /// The name of a credential that is set. Whoever sets one expects a login.
    pub(in crate::config) fn credential_key(&self) -> Option<&'static str> {
        (self.jaas.key())
            .or(self.credentials().next().map(|(_, key)| key))
            .or(self.mechanism.key().filter(|_| self.mechanism.is_typed()))
    }

    /// The credentials that are set apart from the JAAS line, each with the login that takes it.
    pub(super) fn credentials(&self) -> impl Iterator<Item = (Module, &'static str)> {
        let oauth = &self.oauth;
        let keys = [
            (Module::Password, self.username.key()),
            (Module::Password, self.password.key()),
            (Module::OAuthBearer, oauth.url.key()),
            (Module::OAuthBearer, oauth.client_id.key()),
            (Module::OAuthBearer, oauth.client_secret.key()),
            (
                Module::OAuthBearer,
                oauth.callback.as_ref().map(|_| "a token callback"),
            ),
            (Module::Kerberos, self.kerberos.keytab.key()),
            #[cfg(feature = "aws-iam")]
            (
                Module::AwsIam,
                self.aws.callback.as_ref().map(|_| "an AWS callback"),
            ),
        ];
        keys.into_iter()
            .filter_map(|(login, key)| Some((login, key?)))
    }
}
