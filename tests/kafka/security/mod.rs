//! TLS and SASL against a real broker: what must work, and how each mistake is reported.

mod process;
mod sasl;
mod tls;

use std::time::{Duration, Instant};

use batchwright::{Config, ConfigBuilder, Error, ErrorKind, Producer, Record};
use testbed::{DENIED_TOPIC, Listener, PASSWORD, UNICODE_PASSWORD, secured};

/// The value of every timeout, which no failure may wait out.
const FAR_OFF: Duration = Duration::from_secs(120);

fn at(address: String, protocol: &str) -> ConfigBuilder {
    let far_off = FAR_OFF.as_millis().to_string();
    let settings = Config::builder()
        .bootstrap_servers(address)
        .set("security.protocol", protocol)
        .set("socket.connection.setup.timeout.ms", &far_off)
        .max_block(FAR_OFF);
    match protocol.ends_with("SSL") {
        true => settings.tls_ca_file(&secured().certificates().ca),
        false => settings,
    }
}

/// The listener's address and protocol, and trust in the broker's CA.
fn on(listener: Listener) -> ConfigBuilder {
    at(secured().address(listener), listener.protocol())
}

fn start(settings: ConfigBuilder) -> Producer {
    Producer::new(settings.build().unwrap()).unwrap()
}

/// Sends `values` to a new topic, and has the Java consumer find them there.
#[track_caller]
fn assert_carries(settings: ConfigBuilder, values: &[Vec<u8>]) {
    let topic = secured().new_topic("secure", 1, &[]);
    let producer = start(settings);
    for value in values {
        producer.enqueue(&topic, Record::new(value)).unwrap();
    }
    producer.flush().unwrap();
    let read = secured().read(&topic);
    assert!(
        read.iter()
            .map(|record| record.value.as_ref().unwrap())
            .eq(values)
    );
}

#[track_caller]
fn assert_works(settings: ConfigBuilder) {
    assert_carries(settings, &[b"one".to_vec(), b"two".to_vec()]);
}

/// Checks a blocking send and one that does not wait, and that nothing printable holds a secret.
#[track_caller]
fn assert_fails(settings: ConfigBuilder, kind: ErrorKind, cause: &str) -> Error {
    let config = settings.build().unwrap();
    let producer = Producer::new(config.clone()).unwrap();
    let (record, started) = (Record::new("never written"), Instant::now());
    let parked = producer.try_send(DENIED_TOPIC, record);
    let blocking = producer.send(DENIED_TOPIC, record);
    let errors = [parked, blocking].map(|sent| sent.and_then(|it| it.wait()).unwrap_err());
    assert!(started.elapsed() < FAR_OFF);
    for error in &errors {
        assert!(
            error.kind() == kind && error.message().contains(cause),
            "{error:?}"
        );
        assert!(!error.may_be_written());
    }
    let (brokers, closed) = (producer.brokers(), producer.close(FAR_OFF));
    let printed = format!("{errors:?} {config:?} {producer:?} {brokers:?} {closed:?}");
    for secret in [
        PASSWORD,
        UNICODE_PASSWORD,
        sasl::WRONG_PASSWORD,
        "PRIVATE KEY",
        "eyJ",
    ] {
        assert!(!printed.contains(secret), "{printed}");
    }
    let [error, _] = errors;
    error
}
