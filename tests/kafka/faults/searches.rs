//! Searches of real logs: with a slow clock, under a quota, and where records have been deleted.

use std::time::Duration;

use batchwright::{Config, Producer, Record};
use testbed::{Cluster, wait_until};

use super::doubt::{Client, TWO_DAYS_MS};
use super::proxy::{FETCH, Proxy};
use crate::cli::{Running, values};
use crate::fidelity::wire;

/// Another producer writes this many records of 10 kB.
fn others_write(kafka: &Cluster, topic: &str, records: usize) {
    let other = Producer::new(Config::new(kafka.bootstrap()).unwrap()).unwrap();
    let value = "x".repeat(10_000);
    (0..records).for_each(|_| other.enqueue(topic, Record::new(&value)).unwrap());
    other.flush().unwrap();
}

fn ours(kafka: &Cluster, topic: &str) -> Vec<String> {
    let values = values(kafka, topic).into_iter();
    values.filter(|it| it.starts_with('r')).collect()
}

#[test]
fn a_restart_repeats_nothing_for_a_slow_clock_and_fails_nothing_under_a_quota() {
    let kafka = Cluster::builder().start();
    let slow_clocks = ["-25h", "-48h"].map(|offset| {
        let (topic, proxy) = (
            kafka.new_topic("slow-clock", 1, &[]),
            Proxy::start(&kafka.bootstrap()),
        );
        let mut command = kafka.command("faketime");
        command.args([
            "-m",
            "--exclude-monotonic",
            "-f",
            offset,
            env!("CARGO_BIN_EXE_batchwright"),
        ]);
        command.args([
            "produce",
            "--topic",
            &topic,
            "--bootstrap-server",
            &proxy.bootstrap(),
        ]);
        let mut running = Running::start(&mut command);
        for (stored, line) in [(1, "r0\n"), (2, "r1\n")] {
            proxy.rules().drops_produce_replies = stored > 1;
            running.write(line);
            wait_until("the line is stored", || {
                proxy.rules().produce_replies == stored
            });
        }
        proxy.rules().drops_produce_replies = false;
        (topic, running, proxy)
    });

    // Ten seconds' worth is 1 MB. Others write more than that before one producer's batches, which
    // it need not read, and after another's lost request, which it has to.
    let [before, after] = ["before", "after"].map(|name| {
        let topic = kafka.new_topic(name, 1, &[]);
        wire::Client::connect(&kafka.bootstrap()).set_quota(&topic, "consumer_byte_rate", 100_000);
        let config = Config::builder().set("client.id", &topic);
        Client::start(&kafka.bootstrap(), config, topic, 0)
    });
    others_write(&kafka, &before.topic, 1500);
    let stored = before.store_unanswered(["r1", "r2", "r3"]);
    after.proxy.rules().allowance = Some(0);
    let lost = after.launch("r1");
    others_write(&kafka, &after.topic, 120);
    let beside = kafka.new_topic("beside", 1, &[]);

    kafka.node(1).stop();
    after.proxy.rules().allowance = None;
    kafka.node(1).start();

    wait_until("the search has begun", || {
        after.proxy.rules().count(FETCH) > 1
    });
    let other = after.producer.send(&beside, Record::new("r0")).unwrap();
    other.wait().unwrap();
    let offsets = stored.map(|it| it.wait().unwrap().offset());
    assert_eq!(offsets, [1501, 1502, 1503].map(Some));
    assert!(before.proxy.rules().count(FETCH) <= 2);
    assert_eq!(lost.wait().unwrap().offset(), Some(121));
    assert!(after.producer.metrics().throttle_time > Duration::ZERO);
    assert_eq!(ours(&kafka, &before.topic), ["r0", "r1", "r2", "r3"]);
    assert_eq!(ours(&kafka, &after.topic), ["r0", "r1"]);

    for (topic, running, _proxy) in slow_clocks {
        running.end_input().ended(0, &["2 records"]);
        let age = batchwright::Now::read().unix_ms - kafka.read(&topic)[0].timestamp;
        assert!(age > TWO_DAYS_MS / 2, "the clock was not slow");
        assert_eq!(ours(&kafka, &topic), ["r0", "r1"]);
    }
}

/// On two nodes.
pub fn an_old_first_batch_is_delivered_where_records_have_been_deleted(kafka: &Cluster) {
    for has_moved in [true, false] {
        let topic = kafka.new_topic("backfill", 1, &[("min.insync.replicas", "1")]);
        kafka.move_partition(&topic, 1);
        others_write(kafka, &topic, 200);
        kafka.delete_records(&topic, 1);
        let client = Client::idle(&kafka.bootstrap(), Config::builder(), topic, TWO_DAYS_MS);
        client.proxy.rules().allowance = Some(0);
        let delivery = client.launch("r0");
        match has_moved {
            true => kafka.move_partition(&client.topic, 2),
            false => client.proxy.cut(),
        }
        client.proxy.rules().allowance = None;
        assert_eq!(delivery.wait().unwrap().offset(), Some(200));
        assert_eq!(ours(kafka, &client.topic), ["r0"]);
        assert_eq!(client.proxy.rules().count(FETCH), 0);
    }
}
