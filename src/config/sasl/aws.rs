//! Amazon MSK IAM: which of its two forms, and whose credentials.

use std::fmt;
use std::sync::Arc;

use super::jaas::{self, JaasOptions};
use super::token::CallbackError;
use crate::config::{Secret, quote};
use crate::error::Result;

/// An AWS access key, with its session token if it is temporary.
#[derive(Clone, PartialEq, Eq)]
pub struct AwsCredentials {
    pub(crate) access_key_id: String,
    pub(crate) secret_access_key: Secret,
    pub(crate) session_token: Option<Secret>,
}

impl AwsCredentials {
    /// A key that does not expire, unless it is given a [session token](Self::session_token).
    pub fn new(access_key_id: impl Into<String>, secret_access_key: impl Into<String>) -> Self {
        Self {
            access_key_id: access_key_id.into(),
            secret_access_key: Secret::new(secret_access_key),
            session_token: None,
        }
    }

    /// Adds the token that comes with temporary credentials.
    #[must_use]
    pub fn session_token(mut self, token: impl Into<String>) -> Self {
        self.session_token = Some(Secret::new(token));
        self
    }
}

impl fmt::Debug for AwsCredentials {
    /// Not even the id: the two arguments of `new` are easily swapped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("AwsCredentials")
            .field("session_token", &self.session_token))
        .finish_non_exhaustive()
    }
}

/// The user's source of credentials.
#[derive(Clone)]
pub(crate) struct AwsCallback(
    pub(crate) Arc<dyn Fn() -> Result<AwsCredentials, CallbackError> + Send + Sync>,
);

impl fmt::Debug for AwsCallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[callback]")
    }
}

#[derive(Clone, Debug, Default)]
pub(in crate::config) struct AwsOptions {
    pub(in crate::config) callback: Option<AwsCallback>,
    pub(in crate::config) region: Option<String>,
}

/// How the signature travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AwsForm {
    /// As JSON, in `AWS_MSK_IAM`.
    OwnMechanism,
    /// As a URL, in a token.
    OAuthBearer,
}

#[derive(Clone)]
pub(crate) struct AwsConfig {
    pub(crate) form: AwsForm,
    /// Comes before the profile and the environment.
    pub(crate) callback: Option<AwsCallback>,
    /// Comes before the environment.
    pub(crate) profile: Option<String>,
    /// Comes before the region in a broker's name.
    pub(crate) region: Option<String>,
}

impl fmt::Debug for AwsConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwsConfig")
            .field("form", &self.form)
            .field("callback", &self.callback)
            .field("profile", &self.profile.as_deref().map(quote::id))
            .field("region", &self.region)
            .finish()
    }
}

pub(super) fn resolve(
    form: AwsForm,
    aws: &AwsOptions,
    mut jaas: JaasOptions,
    warnings: &mut Vec<String>,
) -> Result<AwsConfig> {
    // Passing over a role would log in as someone else. A callback is trusted to assume it.
    if !jaas.take_family("awsRole").is_empty() && aws.callback.is_none() {
        return Err(jaas::refusal(
            "a role (awsRoleArn) cannot be assumed here; put its temporary credentials in the \
             environment and remove the awsRole options, or get them in a callback given to \
             ConfigBuilder::aws_credentials",
        ));
    }
    let profile = jaas.take("awsProfileName");
    // Amazon's library takes anything but exactly `true` for false.
    let bars_defaults = jaas
        .take("awsAddDefaultProviders")
        .is_some_and(|it| it != "true");
    if bars_defaults && profile.is_none() && aws.callback.is_none() {
        return Err(jaas::refusal(
            "awsAddDefaultProviders rules out the environment and the default profile, and nothing \
             else gives keys; set awsProfileName, or call ConfigBuilder::aws_credentials",
        ));
    }
    if jaas.take("awsMskRegionProvider").is_some() && aws.region.is_none() {
        warnings.push(
            "awsMskRegionProvider has no effect: if a broker's name has no region, it is AWS_REGION \
             or the profile's"
                .to_owned(),
        );
    }
    let tuning = "awsDebugCreds awsMaxBackOffTimeMs awsMaxRetries awsShouldUseFips awsStsRegion";
    for name in tuning.split(' ') {
        jaas.take(name);
    }
    jaas.finish("awsProfileName and the others of Amazon's library")?;
    Ok(AwsConfig {
        form,
        callback: aws.callback.clone(),
        profile,
        region: aws.region.clone(),
    })
}
