//! The fake cluster beside real Kafka: each scenario must get the same answers from both.

mod librdkafka;
mod limits;
mod subject;
mod transactions;
pub mod wire;

use std::fmt::Debug;
use std::time::Duration;

use batchwright::record::Codec;
use batchwright::testing::FakeCluster;
use batchwright::{Config, Header, Producer, Record};
use testbed::Cluster;

use subject::{SMALL_LIMIT, Subject};
use wire::{Client, batch, timed_batch};

/// Returns the answers, for the test to make sure that they are not alike by being empty.
fn compare<T: PartialEq + Debug>(
    kafka: &Cluster,
    scenario: impl Fn(&dyn Subject) -> Vec<T>,
) -> Vec<T> {
    let fake = FakeCluster::start(kafka.nodes().len()).unwrap();
    let (real, fake) = (scenario(kafka), scenario(&fake));
    let differences = Vec::from_iter(real.iter().zip(&fake).filter(|(real, fake)| real != fake));
    assert!(
        differences.is_empty(),
        "Kafka, then the fake: {differences:#?}"
    );
    assert_eq!(real.len(), fake.len());
    real
}

#[test]
fn sequences_and_epochs() {
    let answers = compare(testbed::shared(), |subject| {
        let topic = subject.topic(1, false);
        let mut client = Client::connect(&subject.address(0));
        let [first, second, third] = [(); 3].map(|()| client.producer_id());
        let steps = [
            (
                "a stranger in mid-sequence, on an empty log",
                third,
                0,
                50,
                1,
            ),
            ("a first batch", first, 0, 0, 2),
            ("its repeat", first, 0, 0, 2),
            ("its repeat with another length", first, 0, 0, 1),
            ("a gap", first, 0, 3, 1),
            ("the next", first, 0, 2, 1),
            ("the next", first, 0, 3, 1),
            ("the next", first, 0, 4, 1),
            ("the next", first, 0, 5, 1),
            ("the fifth last again", first, 0, 0, 2),
            ("the next", first, 0, 6, 1),
            ("the sixth last again", first, 0, 0, 2),
            ("a new epoch in mid-sequence", first, 1, 7, 1),
            ("a new epoch", first, 1, 0, 1),
            ("the old epoch", first, 0, 7, 1),
            ("a repeat from the old epoch", first, 0, 6, 1),
            (
                "a stranger near the last sequence",
                second,
                0,
                i32::MAX - 1,
                3,
            ),
            ("past the wrap", second, 0, 1, 1),
            ("no producer id", -1, -1, -1, 1),
            ("no producer id again", -1, -1, -1, 1),
            ("a producer id and no sequence", first, 1, -1, 1),
        ];
        let answers = steps.map(|(what, id, epoch, sequence, records)| {
            let batch = batch((id, epoch, sequence), &vec![Some("k"); records], 1);
            (what, client.produce(&topic, 0, -1, batch))
        });
        answers.into()
    });
    assert_eq!(answers[2].1.offset, answers[1].1.offset);
    assert_eq!(answers[4].1.code, 45);
}

#[test]
fn bad_batches_and_bad_requests() {
    let answers = compare(testbed::shared(), |subject| {
        let (topic, mut client) = (subject.topic(1, true), Client::connect(&subject.address(0)));
        let plain = |keys: &[_], len| batch((-1, -1, -1), keys, len);
        let good = plain(&[Some("k"); 2], 1);
        let edited = |edit: fn(&mut Vec<u8>)| {
            let mut bytes = good.clone();
            edit(&mut bytes);
            bytes
        };
        let sized = |len: usize| {
            let overhead = plain(&[Some("k")], 1000).len() - 1000;
            plain(&[Some("k")], len - overhead)
        };
        let key = Some("k");
        let batches = [
            ("a good one", good.clone()),
            ("a wrong checksum", edited(|it| it[17] ^= 1)),
            ("cut short", edited(|it| it.truncate(it.len() - 1))),
            ("empty", Vec::new()),
            ("two batches", good.repeat(2)),
            (
                "a count that is not the last offset's",
                wire::resealed(edited(|it| it[60] = 3)),
            ),
            (
                "fewer records than counted",
                wire::resealed(edited(|it| (it[26], it[60]) = (2, 3))),
            ),
            ("as large as allowed", sized(SMALL_LIMIT)),
            ("a byte larger", sized(SMALL_LIMIT + 1)),
            ("null keys", plain(&[Some("k"), None, Some(""), None], 1)),
            ("a base offset", edited(|it| it[7] = 1)),
            (
                "the control bit",
                wire::resealed(edited(|it| it[22] |= 0x20)),
            ),
            (
                "the broker's time bit",
                wire::resealed(edited(|it| it[22] |= 0x08)),
            ),
            ("a little ahead", timed_batch(&[(key, 0), (key, 55)])),
            ("far ahead", timed_batch(&[(key, 0), (key, 90), (key, 0)])),
            ("far ahead with no key", timed_batch(&[(None, 90)])),
            (
                "one of each",
                timed_batch(&[(None, 0), (key, 0), (key, 90)]),
            ),
        ];
        let mut answers =
            Vec::from(batches.map(|(what, it)| (what, client.produce(&topic, 0, -1, it))));
        let requests = [
            ("an unknown topic", "never-made", 0, -1),
            ("an unknown partition", &topic, 1, -1),
            ("a negative partition", &topic, -1, -1),
            ("acks=2", &topic, 0, 2),
            ("acks=1", &topic, 0, 1),
        ];
        answers.extend(requests.map(|(what, topic, partition, acks)| {
            (what, client.produce(topic, partition, acks, good.clone()))
        }));
        answers
    });
    assert_eq!(answers[9].1.culprits, [1, 3]);
    let codes = answers[10..17].iter().map(|it| it.1.code);
    assert_eq!(Vec::from_iter(codes), [87, 87, 0, 0, 32, 87, 32]);
}

#[test]
fn metadata_offsets_and_reads() {
    let answers = compare(testbed::shared(), |subject| {
        let (topic, mut client) = (
            subject.topic(3, false),
            Client::connect(&subject.address(0)),
        );
        for _ in 0..3 {
            client.produce(&topic, 0, -1, batch((-1, -1, -1), &[None; 2], 10));
        }
        let mut answers = Vec::new();
        answers.extend([&*topic, "never-made", "a b"].map(|topic| client.describe(topic)));
        answers.extend([-1, -2, 0, i64::MAX].map(|time| client.offset_at(&topic, time)));
        answers.extend([0, 3, 6, 7].map(|offset| client.fetch(&topic, offset)));
        answers
    });
    assert_eq!(
        [&answers[0], &answers[8]],
        [&(0, vec![0, 1, 2]), &(0, vec![2, 4])]
    );
}

#[test]
fn a_producers_results_and_the_log_with_every_codec() {
    let answers = compare(testbed::shared(), |subject| {
        let mut rng = fastrand::Rng::with_seed(1);
        let noise = Vec::from_iter((0..2 * SMALL_LIMIT).map(|_| rng.u8(..)));
        let headers = [
            Header::new("h", "v"),
            Header {
                name: "h",
                value: None,
            },
        ];
        let codecs = [
            Codec::None,
            Codec::Gzip,
            Codec::Snappy,
            Codec::Lz4,
            Codec::Zstd,
        ];
        let run = |codec| {
            let topic = subject.topic(3, true);
            let config = Config::builder()
                .bootstrap_servers(subject.address(0))
                .compression(codec)
                .linger(Duration::from_secs(60));
            let producer = Producer::new(config.build().unwrap()).unwrap();
            let deliveries = Vec::from_iter((0..300).map(|at| {
                let (key, value) = (&noise[at..at + at % 9], &noise[at..at + 100]);
                let record = match at % 50 {
                    10 => Record::new(value).partition(1),
                    20 => Record::new(&noise).key(key),
                    30 => Record::tombstone(key).headers(&headers),
                    _ => Record::new(value).key(key),
                };
                producer
                    .send(&topic, record.timestamp(*wire::TIMESTAMP + at as i64))
                    .unwrap()
            }));
            producer.flush().unwrap_err();
            let results = (deliveries.into_iter())
                .map(|it| it.wait().map_err(|it| (it.kind(), it.broker_code())));
            (Vec::from_iter(results), subject.read(&topic))
        };
        codecs.map(run).into()
    });
    assert!(answers.iter().all(|(_, log)| log.len() == 288));
}

#[test]
fn a_write_that_is_not_replicated_and_a_leader_that_moves() {
    let kafka = Cluster::builder().nodes(2).start();
    let answers = compare(&kafka, |subject| {
        let topic = subject.topic(1, false);
        let mut clients = [0, 1].map(|broker| Client::connect(&subject.address(broker)));
        let (id, mut answers) = (clients[0].producer_id(), Vec::new());
        let write = |client: &mut Client, sequence| {
            client.produce(&topic, 0, -1, batch((id, 0, sequence), &[None], 1))
        };
        let leader = clients
            .iter_mut()
            .find_map(|it| (write(it, 0).code == 0).then_some(it));
        let leader = leader.unwrap();
        leader.produce_timeout_ms = 100;
        subject.without_replication(&topic, &mut || answers.push(write(leader, 1).code));
        leader.produce_timeout_ms = 60_000;
        testbed::wait_until("it is replicated", || subject.read(&topic).len() == 2);
        answers
    });
    assert_eq!(answers, [7]);

    let answers = compare(&kafka, |subject| {
        let topic = subject.topic(1, false);
        let mut clients = [0, 1].map(|broker| Client::connect(&subject.address(broker)));
        let (id, mut answers) = (clients[0].producer_id(), Vec::new());
        // The new leader recognises the batch that the old one stored.
        for (leader, sequence) in [(0, 0), (1, 0), (1, 1)] {
            subject.lead(&topic, leader);
            let batch = batch((id, 0, sequence), &[None], 1);
            answers.push(clients[leader].produce(&topic, 0, -1, batch));
        }
        answers.push(clients[0].produce(&topic, 0, -1, batch((id, 0, 2), &[None], 1)));
        answers
    });
    let places = answers.iter().map(|it| (it.code, it.offset));
    assert_eq!(Vec::from_iter(places), [(0, 0), (0, 0), (0, 1), (6, -1)]);
}

#[test]
fn a_restart_forgets_all_but_a_producers_last_batch_and_that_too_if_it_is_old() {
    let answers = compare(&Cluster::builder().start(), |subject| {
        let topic = subject.topic(1, false);
        let id = Client::connect(&subject.address(0)).producer_id();
        let send = |sequence| {
            let batch = batch((id, 0, sequence), &[None], 1);
            Client::connect(&subject.address(0)).produce(&topic, 0, -1, batch)
        };
        let old_id = Client::connect(&subject.address(0)).producer_id();
        let send_old = || {
            let batch = wire::encode((old_id, 0, 0), [(None, -25 * 60)].into_iter(), 1);
            Client::connect(&subject.address(0)).produce(&topic, 0, -1, batch)
        };
        let mut answers = Vec::from([0, 1, 0].map(send));
        answers.push(send_old());
        subject.restart(&topic);
        answers.extend([0, 1, 2].map(send));
        answers.push(send_old());
        answers
    });
    assert_eq!(
        Vec::from_iter(answers.iter().map(|it| (it.code, it.offset))),
        [
            (0, 0),
            (0, 1),
            (0, 0),
            (0, 2),
            (45, -1),
            (0, 1),
            (0, 3),
            (0, 4)
        ]
    );
}
