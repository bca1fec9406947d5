//! OAUTHBEARER: where its tokens come from.

use std::path::PathBuf;

use super::jaas::{self, JaasOptions};
use super::keys::ONLY_CLIENT_SECRETS;
use super::options::OAuthOptions;
use super::token::{EXTENSION_RULE, Extensions, unfit_extension};
use crate::config::file::read_text;
use crate::config::{OAuthToken, SaslConfig, TokenSource, invalid, quote};
use crate::error::Result;

pub(super) fn resolve(
    oauth: &OAuthOptions,
    mut jaas: JaasOptions,
    warnings: &mut Vec<String>,
) -> Result<SaslConfig> {
    let extensions = extensions(oauth, &mut jaas)?;
    // Options that start with `oauth.` are those of Strimzi's handler.
    let url = oauth.url.get()?.map(|url| url.expose().to_owned());
    // Kafka's handler would go to the endpoint, and Strimzi's take the token.
    let names_token = ["oauth.access.token", "oauth.access.token.location"];
    if let Some(option) = names_token.iter().find(|it| url.is_some() && jaas.has(it)) {
        return Err(jaas::refusal(format!(
            "its {option} and sasl.oauthbearer.token.endpoint.url both give a token; remove one"
        )));
    }
    let url = match (url, jaas.take("oauth.token.endpoint.uri")) {
        (Some(one), Some(other)) if one != other.trim() => {
            return Err(jaas::refusal(
                "its oauth.token.endpoint.uri disagrees with sasl.oauthbearer.token.endpoint.url; remove one",
            ));
        }
        (one, other) => one.or(other),
    };
    let in_url = url.as_deref().and_then(|url| url.strip_prefix("file:"));
    let in_url = in_url.map(|path| path.strip_prefix("//").unwrap_or(path).to_owned());
    let file = jaas.take("oauth.access.token.location").or(in_url);

    let token = jaas.take("oauth.access.token");
    if file.is_some() && token.is_some() {
        warnings.push("oauth.access.token has no effect, as a token file is named too".into());
    }
    let names_client = (oauth.client_secret.key().is_some())
        || ["clientSecret", "oauth.client.secret"]
            .iter()
            .any(|it| jaas.has(it));

    let source = match (&oauth.callback, token, file, url) {
        (Some(callback), None, None, None) => callback.clone(),
        (Some(_), ..) => {
            return Err(invalid(
                "the settings name a token or its endpoint, and a token callback is set too; remove one",
            ));
        }
        (None, _, Some(file), _) => token_file(file.into())?,
        (None, Some(token), None, _) => TokenSource::new(move || Ok(OAuthToken::new(token.trim()))),
        (None, None, None, Some(url)) => return endpoint(&url, oauth, jaas, extensions, warnings),
        (None, None, None, None) => unsecured(oauth, jaas)?,
    };
    if names_client {
        warnings.push(
            "the OAuth client id and secret have no effect, as the token does not come from an endpoint"
                .into(),
        );
    }
    Ok(SaslConfig::OAuthBearer(source.with_extensions(extensions)))
}

fn extensions(oauth: &OAuthOptions, jaas: &mut JaasOptions) -> Result<Extensions> {
    let mut extensions = oauth.extensions.get()?.unwrap_or_default();
    for prefix in [
        "extension_",
        "oauth.sasl.extension.",
        "unsecuredLoginExtension_",
    ] {
        extensions.extend(jaas.take_family(prefix));
    }
    match unfit_extension(&extensions) {
        Some(_) => Err(invalid(format!(
            "in sasl.oauthbearer.extensions and sasl.jaas.config, {EXTENSION_RULE}"
        ))),
        None => Ok(extensions),
    }
}

/// Reads the file for each login, so that whatever renews the token need only rewrite it.
fn token_file(path: PathBuf) -> Result<TokenSource> {
    let read = move || {
        read_text(&path).map_err(|cause| {
            let path = quote::path(&path);
            invalid(format!("the token file {path} cannot be read: {cause}")).with_source(cause)
        })
    };
    read()?;
    Ok(TokenSource::new(move || {
        Ok(OAuthToken::new(read()?.trim()))
    }))
}

fn endpoint(
    url: &str,
    oauth: &OAuthOptions,
    jaas: JaasOptions,
    extensions: Extensions,
    warnings: &mut Vec<String>,
) -> Result<SaslConfig> {
    let other_grants = [
        "oauth.refresh.",
        "oauth.password.",
        "oauth.client.assertion",
    ];
    if other_grants.iter().any(|grant| jaas.has_family(grant)) {
        return Err(jaas::refusal(ONLY_CLIENT_SECRETS));
    }
    #[cfg(feature = "oidc")]
    return super::oidc::resolve(url, oauth, jaas, extensions, warnings)
        .map(|oidc| SaslConfig::Oidc(Box::new(oidc)));
    #[cfg(not(feature = "oidc"))]
    {
        let _ = (url, oauth, extensions, &mut *warnings);
        Err(crate::config::needs_feature(
            "a token endpoint",
            "feature `oidc`",
        ))
    }
}

fn unsecured(oauth: &OAuthOptions, jaas: JaasOptions) -> Result<TokenSource> {
    if oauth.unsecured.get()? != Some(true) && !jaas.has_family("unsecuredLogin") {
        return Err(invalid(
            "sasl.mechanism=OAUTHBEARER needs a token: set sasl.oauthbearer.token.endpoint.url, or \
             give a callback to ConfigBuilder::sasl_oauthbearer",
        ));
    }
    #[cfg(feature = "oidc")]
    return super::unsecured::resolve(oauth, jaas);
    #[cfg(not(feature = "oidc"))]
    Err(crate::config::needs_feature(
        "an unsigned token",
        "feature `oidc`",
    ))
}
