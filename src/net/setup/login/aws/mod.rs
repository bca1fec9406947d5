//! Amazon MSK IAM: a signed request to connect, sent as JSON or as an OAUTHBEARER token.

mod identity;
mod signature;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Map, Value};

use self::identity::Environment;
use self::signature::SignedRequest;
use super::exchange::{Exchange, Mechanism};
use super::oauth;
use crate::config::{AwsConfig, AwsForm, OAuthToken};
use crate::error::Result;

const USER_AGENT: &str = concat!("batchwright/", env!("CARGO_PKG_VERSION"));

impl Mechanism for AwsConfig {
    fn log_in(&self, exchange: &mut Exchange<'_, '_>, host: &str) -> Result<()> {
        let (credentials, region) = exchange.fetch("the source of AWS credentials", |_| {
            let environment = Environment::of_process();
            Ok((
                environment.credentials(self)?,
                environment.region(self, host)?,
            ))
        })?;
        let host = match self.form {
            AwsForm::OwnMechanism => host.to_owned(),
            AwsForm::OAuthBearer => format!("kafka.{region}.amazonaws.com"),
        };
        let request = SignedRequest::new(host, &region, &credentials, SystemTime::now());
        for secret in request.secrets() {
            exchange.sent.add_secret(secret.expose());
        }
        match self.form {
            AwsForm::OAuthBearer => oauth::present(exchange, &token(&request)),
            AwsForm::OwnMechanism => match exchange.say(payload(&request))?.is_empty() {
                true => Err(exchange.refusal("nothing, where MSK gives a request id")),
                false => Ok(()),
            },
        }
    }
}

fn payload(request: &SignedRequest) -> String {
    let fixed = [
        ("version", "2020_10_22"),
        ("host", &request.host),
        ("user-agent", USER_AGENT),
    ];
    let query = (request.query.iter()).map(|(name, value)| (*name, value.as_str()));
    let fields = fixed.into_iter().chain(query);
    let fields: Map<_, _> =
        (fields.map(|(name, value)| (name.to_lowercase(), value.into()))).collect();
    Value::Object(fields).to_string()
}

fn token(request: &SignedRequest) -> OAuthToken {
    let agent = signature::encode(USER_AGENT);
    OAuthToken::new(URL_SAFE_NO_PAD.encode(format!("{}&User-Agent={agent}", request.url())))
}
