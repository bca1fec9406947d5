//! Each example, run as a program. What it sends is read back by Kafka's consumer.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::process::{Child, Command, Stdio};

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

fn signal(child: &Child, name: &str) {
    let arguments = ["-c", "kill -$0 $1", name, &child.id().to_string()];
    assert!(
        Command::new("sh")
            .args(arguments)
            .status()
            .unwrap()
            .success()
    );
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
    signal(&service, "INT");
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

/// One producer outlives the topic's growth, and is then sent keys that a second has put in
/// partitions which it has not seen. Last, the two race over the same new keys.
#[test]
fn key_directory() {
    let (kafka, redis) = (testbed::shared(), testbed::Redis::start());
    let topic = kafka.new_topic("key-directory", 2, &[]);
    let start = || {
        let mut command = example("key_directory", &topic);
        command
            .arg(redis.address())
            .stdin(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let feed = |child: &Child, keys: Range<u32>| {
        let lines = String::from_iter(keys.map(|key| format!("key-{key} value\n")));
        child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(lines.as_bytes())
            .unwrap();
    };
    let wait_for = |count| {
        testbed::wait_until("they are sent", || {
            kafka.end_offsets(&topic).iter().sum::<i64>() == count
        })
    };
    let older = start();
    feed(&older, 0..100);
    wait_for(100);
    kafka.grow_topic(&topic, 8);
    let newer = start();
    feed(&newer, 0..200);
    wait_for(300);

    // While a look-up hangs, known keys go on.
    redis.ask(&["CLIENT", "PAUSE", "600000", "WRITE"]);
    feed(&older, 100..1200);
    feed(&newer, 200..1200);
    feed(&older, 0..1);
    wait_for(301);
    redis.ask(&["CLIENT", "UNPAUSE"]);
    for mut child in [older, newer] {
        assert!(child.wait().unwrap().success());
    }

    let mut partitions = BTreeMap::<u32, Vec<_>>::new();
    for record in kafka.read(&topic) {
        let key = String::from_utf8(record.key.unwrap()).unwrap();
        partitions
            .entry(key[4..].parse().unwrap())
            .or_default()
            .push(record.partition);
    }
    assert_eq!(partitions.len(), 1200);
    assert!(
        partitions
            .values()
            .all(|all| all.len() >= 2 && all.iter().all(|it| *it == all[0]))
    );
    let used = |keys: Range<u32>| BTreeSet::from_iter(keys.map(|key| partitions[&key][0])).len();
    assert_eq!((used(0..100), used(100..200)), (2, 8));
}

#[test]
fn outbox() {
    let kafka = testbed::shared();
    let topic = kafka.new_topic("outbox", 1, &[]);
    let mut service = example("outbox", &topic)
        .arg("1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(service.stdout.take().unwrap()).lines();
    let greeting = said.next().unwrap().unwrap();
    let rows = format!("a 1\nb {}\nb 2\na 3\n", "x".repeat(2 << 20));
    (service.stdin.take().unwrap().write_all(rows.as_bytes())).unwrap();
    testbed::wait_until("two rows arrive", || kafka.end_offsets(&topic)[0] >= 2);
    let (mut client, mut health) = (
        TcpStream::connect(greeting.rsplit(' ').next().unwrap()).unwrap(),
        String::new(),
    );
    client.write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
    client.read_to_string(&mut health).unwrap();

    signal(&service, "TERM");
    assert!(service.wait().unwrap().success());
    assert!(health.starts_with("HTTP/1.0 200"), "{health}");
    assert_eq!(said.next().unwrap().unwrap(), "2 rows are left");
    let values = kafka.read(&topic).into_iter().map(|it| it.value.unwrap());
    assert_eq!(Vec::from_iter(values), [b"1", b"3"]);
}
