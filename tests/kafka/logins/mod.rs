//! Logins that need more than a password, against one real broker and the servers behind it.
//!
//! Kerberos and AWS read the process's environment, so most tests run the command.

mod aws;
mod delegation;
mod kerberos;
mod oidc;
mod provider;
mod vendors;

use std::fs;
use std::process::Command;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use batchwright::{Config, ConfigBuilder, Producer, Record};
use tempfile::TempDir;
use testbed::{Cluster, Kdc, REALM, REAUTH_MS};

use self::provider::Provider;
use crate::cli::{Finished, Running, batchwright, run, values};

const SECURITY: &str = "org.apache.kafka.common.security";

struct Servers {
    kafka: Cluster,
    kdc: Kdc,
    provider: Provider,
}

static SERVERS: LazyLock<Servers> = LazyLock::new(|| {
    let (kdc, provider) = (Kdc::start(), Provider::start());
    let keys = format!("file://{}", provider.public_keys().display());
    let bare_oauth = format!(
        "oauthbearer.sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required;"
    );
    let oidc = format!(
        "sasl.enabled.mechanisms=OAUTHBEARER\n{bare_oauth}
         oauthbearer.sasl.server.callback.handler.class={SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler
         oauthbearer.connections.max.reauth.ms=3600000
         sasl.oauthbearer.jwks.endpoint.url={keys}\nsasl.oauthbearer.clock.skew.seconds=0
         sasl.oauthbearer.expected.audience=kafka\nsasl.oauthbearer.expected.issuer=provider"
    );
    let iam = format!(
        "sasl.enabled.mechanisms=AWS_MSK_IAM,OAUTHBEARER\n{bare_oauth}
         oauthbearer.sasl.server.callback.handler.class=MskIam$Validator
         aws_msk_iam.sasl.jaas.config=MskIam$Module required;
         aws_msk_iam.connections.max.reauth.ms={REAUTH_MS}
         oauthbearer.connections.max.reauth.ms={REAUTH_MS}"
    );
    let kerberos = |service: &str, host: &str| {
        let keytab = kdc.add_principal(&format!("{service}/{host}"), 86_400);
        format!(
            "host={host}\nsasl.enabled.mechanisms=GSSAPI\ngssapi.connections.max.reauth.ms={REAUTH_MS}
             gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true \
             storeKey=true serviceName={service} keyTab={keytab:?} principal=\"{service}/{host}@{REALM}\";"
        )
    };
    let kafka = Cluster::builder()
        .secured()
        .property("delegation.token.secret.key", "for-tests-only")
        .java_option(format!(
            "-Djava.security.krb5.conf={}",
            kdc.settings().display()
        ))
        .java_option(format!(
            "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}"
        ))
        .tls_listener("oidc", &oidc)
        .tls_listener("iam", &iam)
        .tls_listener("kerberos", &kerberos("kafka", "localhost"))
        .tls_listener("alias", &kerberos("aliased", "127.0.0.1"))
        .tls_listener("hosted", &vendors::listener())
        .start_shared();
    Servers {
        kafka,
        kdc,
        provider,
    }
});

fn kafka() -> &'static Cluster {
    &SERVERS.kafka
}

/// Someone with a settings file, a topic, an empty home and no environment but what a test adds.
struct User {
    home: TempDir,
    topic: String,
}

impl User {
    /// For one of the `SASL_SSL` listeners above.
    fn of(listener: &str, login: &str) -> Self {
        Self::with_file(&format!("{}\n{login}\n", reaching(listener)))
    }

    fn with_file(settings: &str) -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("client.properties"), settings).unwrap();
        let topic = kafka().new_topic("login", 1, &[]);
        Self { home, topic }
    }

    /// It logs all that it can, for tests to search for secrets.
    fn command(&self) -> Command {
        let mut command = batchwright(kafka(), &format!("produce -vv --topic {}", self.topic));
        command
            .arg("--command-config")
            .arg(self.home.path().join("client.properties"))
            .current_dir(&self.home)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home.path())
            .env("KRB5_CONFIG", SERVERS.kdc.settings())
            .env("KRB5CCNAME", self.home.path().join("tickets"));
        command
    }

    /// Sends a line, which the Java consumer must find.
    #[track_caller]
    fn sends(&self, variables: &[(&str, &str)]) -> Finished {
        let before = values(kafka(), &self.topic).len();
        let done = run(self.command().envs(variables.iter().copied()), "hello").ended(0, &[]);
        assert_eq!(values(kafka(), &self.topic)[before..], ["hello"]);
        done
    }

    #[track_caller]
    fn is_refused(&self, variables: &[(&str, &str)], words: &[&str]) -> Finished {
        let done = run(self.command().envs(variables.iter().copied()), "hello").ended(1, words);
        assert_eq!(kafka().end_offsets(&self.topic), [0]);
        done
    }

    #[track_caller]
    fn streams_until(&self, is_done: impl FnMut() -> bool) {
        let mut running = Running::start(&mut self.command());
        let sent = stream(is_done, |value| running.write(format!("{value}\n")));
        let log = running.end_input().ended(0, &[]).stderr;
        assert!(
            !log.contains("authentication failed"),
            "renewed too late: {log}"
        );
        assert!(values(kafka(), &self.topic) == sent);
    }
}

fn reaching(listener: &str) -> String {
    format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_SSL\nssl.truststore.location={}",
        kafka().tls_address(listener),
        kafka().certificates().ca.display()
    )
}

fn builder(listener: &str) -> ConfigBuilder {
    Config::builder().properties(&reaching(listener))
}

/// Sends numbers until `is_done`, and for a session more. Returns them.
fn stream(mut is_done: impl FnMut() -> bool, mut send: impl FnMut(&str)) -> Vec<String> {
    let (mut sent, started, mut end) = (Vec::new(), Instant::now(), None);
    while end.is_none_or(|end| Instant::now() < end) {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "nothing was renewed"
        );
        sent.push(sent.len().to_string());
        send(sent.last().unwrap());
        thread::sleep(Duration::from_millis(5));
        end = end.or_else(|| is_done().then(|| Instant::now() + Duration::from_millis(REAUTH_MS)));
    }
    sent
}

/// Checks that a producer loses, repeats and reorders nothing while it renews its login.
#[track_caller]
fn assert_streams_until(settings: ConfigBuilder, mut is_done: impl FnMut(&Producer) -> bool) {
    let topic = kafka().new_topic("renewed", 1, &[]);
    let producer = Producer::new(settings.build().unwrap()).unwrap();
    let sent = stream(
        || is_done(&producer),
        |value| producer.enqueue(&topic, Record::new(value)).unwrap(),
    );
    producer.flush().unwrap();
    assert!(values(kafka(), &topic) == sent);
}
