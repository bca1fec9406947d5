//! The coordinator's answers in each corner, to requests of either protocol.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use testbed::wait_until;

use super::compare;
use super::subject::Subject;
use super::wire::{self, Client};

const LONG_MS: i32 = 600_000;

/// A producer id and an epoch.
type Identity = (i64, i16);

/// One transactional id, and a topic of that name.
struct Script {
    client: Client,
    id: String,
    is_v2: bool,
    /// Each step's error code, and the epoch that it gave or -1.
    answers: Vec<(&'static str, i16, i16)>,
}

impl Script {
    fn new(subject: &dyn Subject, is_v2: bool) -> Self {
        let (mut client, id) = (
            Client::connect(&subject.address(0)),
            subject.topic(1, false),
        );
        let find = FindCoordinatorRequest::default()
            .with_key(id.clone().into())
            .with_key_type(1);
        wait_until("there is a coordinator", || {
            client.call(3, find.clone()).error_code == 0
        });
        let answers = Vec::new();
        Self {
            client,
            id,
            is_v2,
            answers,
        }
    }

    fn id(&self) -> TransactionalId {
        TransactionalId(self.id.clone().into())
    }

    /// Repeats a request while the coordinator is loading, or markers are being written.
    fn step(&mut self, what: &'static str, ask: impl Fn(&mut Self) -> (i16, Identity)) -> Identity {
        let mut answer = (0, (-1, -1));
        wait_until(what, || {
            answer = ask(self);
            ![14, 15, 16, 19, 51].contains(&answer.0)
        });
        let given = if answer.0 == 0 { answer.1 } else { (-1, -1) };
        self.answers.push((what, answer.0, given.1));
        given
    }

    fn init(&mut self, what: &'static str, (id, epoch): Identity, timeout_ms: i32) -> Identity {
        self.step(what, |it| {
            let request = InitProducerIdRequest::default()
                .with_transactional_id(Some(it.id()))
                .with_transaction_timeout_ms(timeout_ms)
                .with_producer_id(id.into())
                .with_producer_epoch(epoch);
            let reply = it.client.call(4, request);
            (
                reply.error_code,
                (reply.producer_id.0, reply.producer_epoch),
            )
        })
    }

    fn start(&mut self, timeout_ms: i32) -> Identity {
        self.init("a start", (-1, -1), timeout_ms)
    }

    fn add(&mut self, (id, epoch): Identity) -> i16 {
        let topic = AddPartitionsToTxnTopic::default().with_name(TopicName(self.id.clone().into()));
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id())
            .with_v3_and_below_producer_id(id.into())
            .with_v3_and_below_producer_epoch(epoch)
            .with_v3_and_below_topics(vec![topic.with_partitions(vec![0])]);
        let reply = self.client.call(3, request);
        reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
    }

    fn produce(&mut self, what: &'static str, (id, epoch): Identity, sequence: i32) {
        let mut batch = wire::batch((id, epoch, sequence), &[None], 1);
        batch[22] |= 0x10;
        let data = PartitionProduceData::default().with_records(Some(wire::resealed(batch).into()));
        let topic = TopicProduceData::default().with_name(TopicName(self.id.clone().into()));
        let request = ProduceRequest::default()
            .with_transactional_id(Some(self.id()))
            .with_acks(-1)
            .with_timeout_ms(60_000)
            .with_topic_data(vec![topic.with_partition_data(vec![data])]);
        self.step(what, |it| {
            let reply = it.client.call(11 + i16::from(it.is_v2), request.clone());
            (
                reply.responses[0].partition_responses[0].error_code,
                (-1, -1),
            )
        });
    }

    /// Opens a transaction with one record.
    fn open(&mut self, identity: Identity, sequence: i32) {
        if !self.is_v2 {
            self.step("adding", |it| (it.add(identity), (-1, -1)));
        }
        self.produce("a first batch", identity, sequence);
    }

    /// Returns the identity to go on with.
    fn end(&mut self, what: &'static str, identity: Identity, commit: bool) -> Identity {
        let given = self.step(what, |it| {
            let request = EndTxnRequest::default()
                .with_transactional_id(it.id())
                .with_producer_id(identity.0.into())
                .with_producer_epoch(identity.1)
                .with_committed(commit);
            let reply = it.client.call(4 + i16::from(it.is_v2), request);
            (
                reply.error_code,
                (reply.producer_id.0, reply.producer_epoch),
            )
        });
        if given.0 < 0 { identity } else { given }
    }
}

fn repeats(it: &mut Script) {
    let ours = it.start(LONG_MS);
    it.end("a commit of nothing", ours, true);
    let ours = it.end("an abort of nothing", ours, false);
    if !it.is_v2 {
        it.produce("a batch that was not added", ours, 0);
    }
    it.open(ours, 0);
    let next = it.end("a commit", ours, true);
    it.end("its repeat", ours, true);
    it.end("an abort after it", ours, false);
    it.produce("a batch after it", ours, 1);
    it.open(next, i32::from(!it.is_v2));
    it.end("its repeat, during the next transaction", ours, true);
    let ours = it.end("that one's abort", next, false);
    it.init("a new epoch", ours, LONG_MS);
    it.init("that request's repeat", ours, LONG_MS);
}

fn successors(it: &mut Script) {
    let ours = it.start(LONG_MS);
    it.open(ours, 0);
    let theirs = it.start(LONG_MS);
    it.produce("a batch after a successor", ours, 1);
    it.end("a commit after a successor", ours, true);
    it.end("an abort after a successor", ours, false);
    it.init("a new epoch after a successor", ours, LONG_MS);
    it.open(theirs, 0);
    it.init("the same, during its transaction", ours, LONG_MS);
    it.end("the successor's commit after that", theirs, true);
}

fn timeouts(it: &mut Script) {
    it.init("no timeout", (-1, -1), 0);
    it.init("a timeout above the cap", (-1, -1), 900_001);
    let ours = it.start(1);
    wait_until("it has timed out", || it.add(ours) == 90);
    it.produce("a batch after the timeout", ours, 0);
    it.end("a commit after the timeout", ours, true);
    it.end("an abort after the timeout", ours, false);
    if !it.is_v2 {
        it.end("an abort in the next epoch", (ours.0, ours.1 + 1), false);
    }
    it.init("a new epoch after the timeout", ours, LONG_MS);
}

#[test]
fn a_timeout_that_a_test_brings_about() {
    let answers = compare(testbed::shared(), |subject| {
        let mut answers = Vec::new();
        for is_v2 in [false, true] {
            let mut it = Script::new(subject, is_v2);
            let ours = it.start(subject.transaction_timeout_ms());
            wait_until("it has timed out", || {
                subject.time_out();
                it.add(ours) == 90
            });
            it.end("a commit", ours, true);
            it.end("an abort", ours, false);
            answers.extend(it.answers.into_iter().map(|it| it.1));
        }
        answers
    });
    assert_eq!(answers, [0, 90, 90, 0, 48, 0]);
}

#[test]
fn the_coordinator() {
    let answers = compare(testbed::shared(), |subject| {
        let mut answers = Vec::new();
        for is_v2 in [false, true] {
            for scenario in [repeats, successors, timeouts] {
                let mut script = Script::new(subject, is_v2);
                scenario(&mut script);
                answers.extend(script.answers.into_iter().map(|it| (is_v2, it)));
            }
        }
        answers
    });
    // This is why a producer that has lost its epoch does not ask for another.
    let disturbed = (answers.iter()).filter(|it| it.1.0 == "the successor's commit after that");
    assert_eq!(Vec::from_iter(disturbed.map(|it| it.1.1)), [90, 48]);
}
