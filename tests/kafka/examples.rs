//! Each example, run as a program. What it sends is read back by Kafka's consumer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

fn example(name: &str, topic: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "run",
        "--quiet",
        "--all-features",
        "--example",
        name,
        "--",
        &testbed::shared().bootstrap(),
        topic,
    ]);
    cargo
}

fn output_of(name: &str, topic: &str) -> String {
    let output = example(name, topic).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn quick_start() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("quick-start", 3, &[]);
    assert!(output_of("quick_start", &topic).contains("offset: Some(0)"));
    let [record] = &kafka.read(&topic)[..] else {
        panic!("expected one record")
    };
    assert_eq!(record.value.as_deref(), Some(&b"shipped"[..]));
    assert_eq!(
        [record.partition],
        kafka.java_partitions(&["order-17"], 3)[..]
    );
}

#[test]
fn many_threads() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("many-threads", 4, &[]);
    assert!(output_of("many_threads", &topic).starts_with("80000 records"));
    let records = kafka.read(&topic);
    for sensor in 0..8 {
        let key = format!("sensor-{sensor}").into_bytes();
        let readings = records
            .iter()
            .filter(|record| record.key.as_ref() == Some(&key))
            .map(|record| record.value.clone().unwrap());
        assert!(readings.eq((0..10_000u64).map(|reading| reading.to_be_bytes().to_vec())));
    }
}

#[test]
fn custom_partitioner() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("custom-partitioner", 4, &[]);
    assert!(output_of("custom_partitioner", &topic).contains("tenant-0: partition 0"));
    let records = kafka.read(&topic);
    assert_eq!(records.len(), 8);
    assert!(
        records
            .iter()
            .all(|record| (record.partition == 0) == (record.key.as_deref() == Some(b"tenant-0")))
    );
}

#[test]
fn own_producer() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("own-producer", 4, &[]);
    assert_eq!(
        output_of("own_producer", &topic),
        "20000 records acknowledged\n"
    );
    let keys: Vec<_> = (0..100)
        .map(|customer| format!("customer-{customer}"))
        .collect();
    let java = kafka.java_partitions(&keys, 4);
    let records = kafka.read(&topic);
    for partition in 0..4 {
        let read = records
            .iter()
            .filter(|record| record.partition == partition)
            .map(|record| record.value.clone().unwrap());
        let sent = (0..20_000)
            .filter(|order| java[order % 100] == partition)
            .map(|order| format!("order {order}").into_bytes());
        assert!(read.eq(sent));
    }
}

#[test]
fn async_service() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("async-service", 1, &[]);
    let mut service = example("async_service", &topic)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(service.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut client =
        TcpStream::connect(said.next().unwrap().strip_prefix("listening on ").unwrap()).unwrap();
    client.write_all(b"one\ntwo\n").unwrap();
    let mut answers = [0; 18];
    let answered = client.read_exact(&mut answers);

    // The client stays connected: the shutdown must not wait for it.
    assert!(
        Command::new("sh")
            .args(["-c", "kill -INT $0", &service.id().to_string()])
            .status()
            .unwrap()
            .success()
    );
    assert!(service.wait().unwrap().success() && answered.is_ok());
    assert_eq!(&answers, b"offset 0\noffset 1\n");
    assert_eq!(said.next().unwrap(), "2 records acknowledged");
    assert_eq!(
        kafka
            .read(&topic)
            .into_iter()
            .map(|record| record.value.unwrap())
            .collect::<Vec<_>>(),
        [b"one", b"two"]
    );
}

#[test]
fn line_sink() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("lines.log");
    let output = Command::new(env!("CARGO"))
        .args([
            "run",
            "--quiet",
            "--all-features",
            "--example",
            "line_sink",
            "--",
        ])
        .arg(&path)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let (said, text) = (
        String::from_utf8(output.stdout).unwrap(),
        std::fs::read_to_string(path).unwrap(),
    );
    for logger in (0..4).map(|logger| format!("logger {logger}")) {
        let steps = (0..10_000)
            .map(|step| format!("{logger} step {step}"))
            .chain([format!("{logger} done")]);
        assert!(
            text.lines()
                .filter(|line| line.starts_with(&logger))
                .eq(steps)
        );
        let done_on = 1 + text
            .lines()
            .position(|line| line == format!("{logger} done"))
            .unwrap();
        assert!(
            said.contains(&format!("{logger} ended on line {done_on}\n")),
            "{said}"
        );
    }
}
