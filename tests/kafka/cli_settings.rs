//! Settings against the real thing: Java's own list of keys, its key stores, and secured listeners.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;

use batchwright::Config;
use testbed::{KAFKA_4, Listener, PASSWORD, UNICODE_PASSWORD, UNICODE_USER, USER};

use crate::cli::{Finished, batchwright, run, values};

const PRINT_DEFAULTS: &str = r#"
import java.util.List;
import org.apache.kafka.clients.producer.ProducerConfig;

public class Defaults {
    public static void main(String[] arguments) {
        ProducerConfig.configNames().forEach(name -> {
            Object value = ProducerConfig.configDef().defaultValues().get(name);
            Object text = value instanceof List<?> list ? String.join(",", list.stream().map(Object::toString).toList())
                : value instanceof Class<?> type ? type.getName()
                : value;
            System.out.println(name + "=" + (text == null ? "" : text));
        });
    }
}
"#;

const PRINT_OTHER_KEYS: &str = r#"
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.server.config.AbstractKafkaConfig;

public class OtherKeys {
    public static void main(String[] arguments) {
        Stream.of(AbstractKafkaConfig.CONFIG_DEF, ConsumerConfig.configDef(), AdminClientConfig.configDef())
            .forEach(keys -> keys.names().forEach(System.out::println));
    }
}
"#;

/// What a Java class prints.
fn java(class: &str, source: &str) -> String {
    let classes = testbed::compile_java(&[(&format!("{class}.java"), source)]);
    let mut classpath = OsString::from(classes);
    classpath.extend([":".as_ref(), testbed::kafka_classpath(KAFKA_4).as_os_str()]);
    let mut java = testbed::shared().command("java");
    run(java.arg("-cp").arg(classpath).arg(class), "")
        .ended(0, &[])
        .stdout
}

fn java_defaults() -> BTreeMap<String, String> {
    let listed = java("Defaults", PRINT_DEFAULTS);
    let pairs = listed.lines().map(|line| line.split_once('=').unwrap());
    pairs
        .map(|(name, default)| (name.to_owned(), default.to_owned()))
        .collect()
}

#[test]
fn no_key_of_a_broker_a_consumer_or_an_admin_client_is_taken_for_a_mistake() {
    let listed = java("OtherKeys", PRINT_OTHER_KEYS);
    assert!(listed.lines().count() > 400);
    let refusal = |key| {
        let builder = Config::builder().set(key, "");
        let error = builder.bootstrap_servers("localhost:9092").build().err()?;
        error.message().contains("unknown setting").then_some(error)
    };
    assert_eq!(Vec::from_iter(listed.lines().filter_map(refusal)), []);
}

#[test]
fn every_java_key_is_known_and_the_docs_give_its_default() {
    let defaults = java_defaults();
    assert!(defaults.len() > 100);
    // A default of null is listed as empty, which Java too refuses for `transactional.id`.
    for left_out in [
        &["transactional.id"][..],
        &["transactional.id", "security.protocol"],
    ] {
        let pairs = (defaults.iter()).filter(|(key, _)| !left_out.contains(&key.as_str()));
        let builder = Config::builder()
            .set_all(pairs)
            .bootstrap_servers("localhost:9092");
        let config = builder.build().expect("Java's keys, at their defaults");
        assert_eq!(config.warnings(), [""; 0]);
    }

    let page = include_str!("../../docs/configuration.md");
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Setting |"))
        .skip(2);
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let default = defaults.get(cells[1].trim_matches('`'));
        assert_eq!(default.is_none(), cells[4] == "-", "{row}");
        let claimed = if cells[4] == "same" {
            cells[3]
        } else {
            cells[4]
        };
        if claimed.starts_with('`') {
            assert_eq!(format!("`{}`", default.unwrap()), claimed, "{row}");
        }
    }
}

/// Sends one line with a settings file, and nothing but the file.
fn send(listener: Listener, topic: &str, settings: &str, flags: &str, line: &str) -> Finished {
    let kafka = testbed::secured();
    let file = tempfile::NamedTempFile::new().unwrap();
    let (address, protocol) = (kafka.address(listener), listener.protocol().to_lowercase());
    let text =
        format!("\u{feff}bootstrap.servers={address}\nsecurity.protocol={protocol}\n{settings}\n");
    fs::write(&file, text.replace('\n', " \r\n")).unwrap();
    let mut command = batchwright(
        kafka,
        &format!("produce --topic {topic} {flags} --producer.config"),
    );
    run(command.arg(file.path()), line)
}

#[test]
fn files_written_for_either_client_log_in() {
    let kafka = testbed::secured();
    let topic = kafka.new_topic("cli-login", 1, &[]);
    let ca = kafka.certificates().ca.display();
    let java = format!(
        "ssl.truststore.type=PEM\nssl.truststore.location={ca}\nsasl.mechanism=SCRAM-SHA-512\ngroup.id=g\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  \
         username='{UNICODE_USER}' \\\n  password=\"{UNICODE_PASSWORD}\";"
    );
    let done = send(Listener::SaslSsl, &topic, &java, "-vv", "java").ended(0, &[]);
    assert!(!done.stderr.contains(UNICODE_PASSWORD));

    let librdkafka = format!(
        "ssl.ca.location={ca}\nsasl.mechanisms=PLAIN\nsasl.username={USER}\nsasl.password={PASSWORD}"
    );
    let with = |flags, line| send(Listener::SaslSsl, &topic, &librdkafka, flags, line);
    with("", "keyless").ended(0, &["WARN", "needs a partitioner"]);
    // Before any input.
    with("--property parse.key=true", "").ended(
        1,
        &[
            "partitioner=consistent_random",
            "partitioner=murmur2_random",
        ],
    );
    with(
        "--property parse.key=true --producer-property partitioner=consistent_random",
        "k\tkeyed",
    )
    .ended(0, &[]);
    let done =
        with("-vv --producer-property sasl.password=hunter2", "refused").ended(1, &["password"]);
    assert!(!done.stderr.contains("hunter2"));
    assert_eq!(values(kafka, &topic), ["java", "keyless", "keyed"]);
}
