//! The spool while a real broker is stopped, and while its producer is killed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use batchwright::{Config, Delivered, Producer, Record, spool};
use testbed::{Cluster, wait_until};

use crate::cli::{Running, produce};

fn value(number: u64, len: usize) -> String {
    format!("{number:012}{:.<1$}", "", len - 12)
}

/// The numbers in the topic, having checked that each is there once and each partition is in order.
fn read_in_order(kafka: &Cluster, topic: &str) -> BTreeSet<u64> {
    let (mut numbers, mut last) = (BTreeSet::new(), BTreeMap::new());
    for record in kafka.read(topic) {
        let text = String::from_utf8(record.value.unwrap()).unwrap();
        let number = text[..12].parse().unwrap();
        assert_eq!(text, value(number, text.len()));
        assert!(numbers.insert(number), "{number} is repeated");
        let before = last.insert(record.partition, number);
        assert!(before < Some(number), "{number} follows {before:?}");
    }
    numbers
}

fn waiting(dir: &std::path::Path) -> u64 {
    spool::list(dir)
        .unwrap()
        .partitions
        .iter()
        .map(|it| it.records)
        .sum()
}

fn resident_bytes(pid: u32) -> usize {
    let ps = std::process::Command::new("ps")
        .args(["-o", "rss=", "-p", &pid.to_string()])
        .output();
    String::from_utf8(ps.unwrap().stdout)
        .unwrap()
        .trim()
        .parse::<usize>()
        .unwrap()
        << 10
}

#[test]
fn twenty_pools_of_records_outlast_a_stopped_broker_in_flat_memory() {
    const POOL: usize = 2 << 20;
    const LEN: usize = 1000;
    const PER_POOL: u64 = (POOL / LEN + 1) as u64;

    let kafka = Cluster::builder().start();
    let (topic, dir) = (kafka.new_topic("outage", 4, &[]), kafka.dir().join("spool"));
    let settings = format!(
        "--command-property buffer.memory={POOL} spool.segment.bytes=1000000 spool.dir={}",
        dir.display()
    );
    let mut producer = Running::start(&mut produce(&kafka, &topic, &settings));
    let mut sent = 0;
    let mut send = |producer: &mut Running, count: u64| {
        (sent..sent + count).for_each(|number| producer.write(value(number, LEN) + "\n"));
        sent += count;
        sent
    };
    send(&mut producer, 100);
    wait_until("the first records arrive", || {
        kafka.end_offsets(&topic).iter().sum::<i64>() == 100
    });
    assert_eq!(waiting(&dir), 0);

    kafka.node(1).stop();
    send(&mut producer, 4 * PER_POOL);
    let early = resident_bytes(producer.id());
    send(&mut producer, 16 * PER_POOL);
    wait_until("the records are on disk", || waiting(&dir) == 20 * PER_POOL);
    let late = resident_bytes(producer.id());

    kafka.node(1).start();
    let total = send(&mut producer, PER_POOL);
    wait_until("all arrive", || {
        kafka.end_offsets(&topic).iter().sum::<i64>() >= total as i64
    });
    let replayed = resident_bytes(producer.id());
    println!("resident bytes: {early} after 4 pools, {late} after 20, {replayed} after replay");
    assert!(late.max(replayed) < early + 2 * POOL);

    producer.end_input().ended(0, &["spooled"]);
    assert!(read_in_order(&kafka, &topic).into_iter().eq(0..total));
    assert_eq!(waiting(&dir), 0);
}

const VICTIM: &str = "BATCHWRIGHT_SPOOL_VICTIM";

fn settings(bootstrap: &str, dir: &str) -> Config {
    let builder = Config::builder()
        .bootstrap_servers(bootstrap)
        .spool_dir(dir);
    let builder = builder
        .buffer_memory(256 << 10)
        .batch_size(2048)
        .spool_segment_bytes(50_000);
    builder.set("spool.sync", "10").build().unwrap()
}

/// Sends until it is killed, and prints each result.
fn be_the_victim(orders: &str) -> ! {
    let [bootstrap, topic, first, dir] = orders.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!("{orders}");
    };
    let producer = Producer::new(settings(bootstrap, dir)).unwrap();
    for number in first.parse::<u64>().unwrap().. {
        let text = value(number, 100);
        let record = Record::new(&text).partition(number as u32 % 3);
        producer
            .send(topic, record)
            .unwrap()
            .on_result(move |result| match result {
                Ok(Delivered::Spooled { .. }) => println!("\nspooled {number};"),
                Ok(_) => println!("\nacknowledged {number};"),
                Err(error) => println!("\nfailed {error};"),
            });
        if number % 20 == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    unreachable!("the numbers do not run out")
}

/// The test runs itself as the process to kill.
#[test]
fn a_producer_killed_at_random_moments_loses_and_repeats_nothing() {
    if let Ok(orders) = std::env::var(VICTIM) {
        be_the_victim(&orders);
    }
    let kafka = Cluster::builder().start();
    let (topic, dir) = (kafka.new_topic("killed", 3, &[]), kafka.dir().join("spool"));
    let (bootstrap, dir) = (kafka.bootstrap(), dir.to_str().unwrap());
    let mut rng = fastrand::Rng::with_seed(8);
    let (mut reported, mut spooled, mut killed_replaying) = (BTreeSet::new(), 0, 0);

    for round in 0..24_u64 {
        match round {
            1 => kafka.node(1).kill(),
            9 => kafka.node(1).start(),
            _ => {}
        }
        let before = (round > 8).then(|| kafka.end_offsets(&topic));
        let mut victim = kafka.command(std::env::current_exe().unwrap());
        victim.args([
            "--exact",
            std::thread::current().name().unwrap(),
            "--nocapture",
        ]);
        victim.env(
            VICTIM,
            format!("{bootstrap} {topic} {} {dir}", round * 1_000_000),
        );
        let mut victim = victim.stdout(Stdio::piped()).spawn().unwrap();

        let results_before_kill = rng.usize(1..if round < 9 { 15_000 } else { 1500 });
        let mut results = 0;
        for line in BufReader::new(victim.stdout.take().unwrap()).lines() {
            let line = line.unwrap();
            let Some((outcome, number)) = line.strip_suffix(';').and_then(|it| it.split_once(' '))
            else {
                continue;
            };
            assert_ne!(outcome, "failed", "{number}");
            reported.insert(number.parse::<u64>().unwrap());
            spooled += usize::from(outcome == "spooled");
            results += 1;
            if results == results_before_kill {
                std::thread::sleep(Duration::from_micros(rng.u64(..15_000)));
                victim.kill().unwrap();
            }
        }
        assert_eq!(victim.wait().unwrap().code(), None, "it ended by itself");
        let has_moved = before.is_some_and(|before| before != kafka.end_offsets(&topic));
        killed_replaying += usize::from(has_moved && waiting(dir.as_ref()) > 0);
    }

    let producer = Producer::new(settings(&bootstrap, dir)).unwrap();
    wait_until("the spool is empty", || {
        producer.spool_status().unwrap().waiting_records == 0
    });
    let found = read_in_order(&kafka, &topic);
    println!(
        "{spooled} spooled, {} found, {killed_replaying} kills during replay",
        found.len()
    );
    assert_eq!(reported.difference(&found).next(), None);
    assert!(spooled > 10_000 && killed_replaying > 0);
    assert_eq!(spool::list(dir).unwrap().set_aside, []);
}
