//! Which login the settings ask for.

use super::jaas::{self, JaasOptions, Module};
use super::options::{Handler, Mechanism, SaslOptions};
use super::{oauth, password};
use crate::config::{SaslConfig, invalid, jvm};
use crate::error::Result;

pub(in crate::config) fn resolve(
    sasl: &SaslOptions,
    warnings: &mut Vec<String>,
) -> Result<SaslConfig> {
    let jaas = sasl.jaas.given()?;
    let jaas = jaas.map(|line| jaas::parse(line.value.expose().trim()));
    let jaas = jaas.transpose().map_err(jaas::refusal)?;
    let module = jaas.as_ref().map(|jaas| jaas.module);
    let options = jaas.map(|jaas| jaas.options).unwrap_or_default();

    let mechanism = mechanism(sasl, module)?;
    let handlers = [sasl.login_handler.given()?, sasl.client_handler.given()?];
    let handlers = handlers
        .into_iter()
        .flatten()
        .map(|handler| match handler.value {
            Handler::Standard => (Module::OAuthBearer, handler.key),
            Handler::Aws => (Module::AwsIam, handler.key),
        });
    let has_aws_handler = handlers.clone().any(|(kind, _)| kind == Module::AwsIam);
    let (kind, login) = match mechanism {
        Mechanism::Plain => (Module::Password, password::plain(sasl, options)?),
        Mechanism::Scram(hash) => (Module::Password, password::scram(hash, sasl, options)?),
        Mechanism::OAuthBearer if !has_aws_handler => (
            Module::OAuthBearer,
            oauth::resolve(&sasl.oauth, options, warnings)?,
        ),
        Mechanism::OAuthBearer | Mechanism::AwsMskIam => {
            (Module::AwsIam, aws_iam(mechanism, sasl, options, warnings)?)
        }
        Mechanism::Gssapi => (
            Module::Kerberos,
            kerberos(sasl, module.map(|_| options), warnings)?,
        ),
    };

    // Whoever happens to be logged in here never stands in for an identity that is named.
    if let Some((_, key)) = (sasl.credentials().chain(handlers)).find(|(of, _)| *of != kind) {
        let unused = format!("{key} is not used by this {} login", login.mechanism());
        if login.is_ambient() {
            return Err(invalid(format!(
                "{unused}, which would be as this account's own identity; correct sasl.mechanism, or remove it"
            )));
        }
        warnings.push(unused);
    }
    let is_chosen = module.is_some() || sasl.mechanism.is_typed();
    match jvm::naming_jaas_file().filter(|_| login.is_ambient() && !is_chosen) {
        Some(variable) => Err(invalid(format!(
            "{variable} names a JAAS file, which is not read; copy the login module of its \
             KafkaClient section into sasl.jaas.config"
        ))),
        None => Ok(login),
    }
}

fn mechanism(sasl: &SaslOptions, module: Option<Module>) -> Result<Mechanism> {
    let Some(mechanism) = sasl.mechanism.get()? else {
        // Kerberos is the other clients' default. No other mechanism is ever guessed: PLAIN would
        // hand the password itself to the broker.
        let kerberos = &sasl.kerberos;
        let is_kerberos = module == Some(Module::Kerberos)
            || kerberos.keytab.key().is_some()
            || sasl.credential_key().is_none();
        return is_kerberos.then_some(Mechanism::Gssapi).ok_or_else(|| {
            invalid(
                "sasl.mechanism must be set: its default, GSSAPI, does not take such credentials",
            )
        });
    };
    let (needed, name) = match mechanism {
        Mechanism::Plain => (Module::Password, "PlainLoginModule"),
        Mechanism::Scram(_) => (Module::Password, "ScramLoginModule"),
        Mechanism::OAuthBearer => (Module::OAuthBearer, "OAuthBearerLoginModule"),
        Mechanism::Gssapi => (Module::Kerberos, "Krb5LoginModule"),
        Mechanism::AwsMskIam => (Module::AwsIam, "IAMLoginModule"),
    };
    match module {
        Some(module) if module != needed => Err(jaas::refusal(format!(
            "its login module does not go with sasl.mechanism, which needs {name}"
        ))),
        _ => Ok(mechanism),
    }
}

#[cfg(feature = "aws-iam")]
fn aws_iam(
    mechanism: Mechanism,
    sasl: &SaslOptions,
    jaas: JaasOptions,
    warnings: &mut Vec<String>,
) -> Result<SaslConfig> {
    let form = match mechanism {
        Mechanism::OAuthBearer => super::AwsForm::OAuthBearer,
        _ => super::AwsForm::OwnMechanism,
    };
    super::aws::resolve(form, &sasl.aws, jaas, warnings).map(SaslConfig::AwsIam)
}

#[cfg(not(feature = "aws-iam"))]
fn aws_iam(
    _: Mechanism,
    _: &SaslOptions,
    _: JaasOptions,
    _: &mut Vec<String>,
) -> Result<SaslConfig> {
    Err(crate::config::needs_feature(
        "Amazon MSK IAM",
        "feature `aws-iam`",
    ))
}

#[cfg(feature = "kerberos")]
fn kerberos(
    sasl: &SaslOptions,
    jaas: Option<JaasOptions>,
    warnings: &mut Vec<String>,
) -> Result<SaslConfig> {
    super::kerberos::resolve(sasl, jaas, warnings).map(SaslConfig::Kerberos)
}

#[cfg(not(feature = "kerberos"))]
fn kerberos(_: &SaslOptions, _: Option<JaasOptions>, _: &mut Vec<String>) -> Result<SaslConfig> {
    let what = "Kerberos (GSSAPI, which is the default of sasl.mechanism)";
    Err(crate::config::needs_feature(what, "feature `kerberos`"))
}
