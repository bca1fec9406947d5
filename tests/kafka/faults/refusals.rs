//! A broker refuses a whole batch. Only the records that are at fault may fail.

use std::time::Duration;

use batchwright::accumulator::{Accumulator, CasAccumulator, SegmentedAccumulator};
use batchwright::producer::Metrics;
use batchwright::record::Codec;
use batchwright::{Config, ErrorKind, Producer, Record};

struct Case<'a> {
    topic_configs: &'a [(&'a str, &'a str)],
    records: Vec<Record<'a>>,
    /// Which records are at fault, by index.
    is_bad: fn(usize) -> bool,
    error: ErrorKind,
}

impl Case<'_> {
    fn run_every_way(&self) -> [Metrics; 4] {
        [
            self.run::<CasAccumulator>(Codec::None),
            self.run::<SegmentedAccumulator>(Codec::None),
            self.run::<CasAccumulator>(Codec::Zstd),
            self.run::<SegmentedAccumulator>(Codec::Lz4),
        ]
    }

    fn run<A: Accumulator>(&self, codec: Codec) -> Metrics {
        let kafka = testbed::shared();
        let topic = kafka.new_topic("refused", 1, self.topic_configs);
        // The linger keeps good and bad records in the same batches.
        let config = Config::builder()
            .bootstrap_servers(kafka.bootstrap())
            .compression(codec)
            .linger(Duration::from_secs(60));
        let producer = Producer::builder(config.build().unwrap())
            .accumulator::<A>()
            .build()
            .unwrap();
        let deliveries: Vec<_> = self
            .records
            .iter()
            .map(|record| producer.send(&topic, *record).unwrap())
            .collect();
        let undelivered = producer.flush().unwrap_err();

        let mut log = kafka.read(&topic).into_iter();
        let mut failed = 0;
        for (index, (record, delivery)) in self.records.iter().zip(deliveries).enumerate() {
            let result = delivery
                .try_result()
                .expect("the flush waits for every piece");
            if (self.is_bad)(index) {
                let error = result.unwrap_err();
                assert_eq!(
                    (error.kind(), error.may_be_written()),
                    (self.error, false),
                    "{error}"
                );
                failed += 1;
            } else {
                let stored = log.next().unwrap();
                assert_eq!(result.unwrap().offset(), Some(stored.offset));
                assert_eq!(
                    (stored.key.as_deref(), stored.value.as_deref()),
                    (record.key, record.value)
                );
            }
        }
        assert_eq!(log.next(), None);
        assert_eq!(undelivered.report().failed(), failed);
        producer.metrics()
    }
}

#[test]
fn a_batch_over_the_topics_limit_is_split_until_only_oversized_records_fail() {
    let is_bad = |index| index % 700 == 350;
    // Random, so that no codec brings a batch under the limit.
    let mut rng = fastrand::Rng::with_seed(1);
    let size = |index| if is_bad(index) { 6_000 } else { 100 };
    let values: Vec<Vec<u8>> = (0..2_000)
        .map(|index| (0..size(index)).map(|_| rng.u8(..)).collect())
        .collect();
    let case = Case {
        topic_configs: &[("max.message.bytes", "4096")],
        records: values.iter().map(Record::new).collect(),
        is_bad,
        error: ErrorKind::RecordTooLarge,
    };
    for metrics in case.run_every_way() {
        assert!(metrics.splits > 0, "{metrics:?}");
    }
}

#[test]
fn null_keys_on_a_compacted_topic_fail_alone() {
    let is_bad = |index| index % 97 == 0;
    let names: Vec<_> = (0..3_000).map(|index| format!("record {index}")).collect();
    let records = names.iter().enumerate().map(|(index, name)| match index {
        _ if is_bad(index) => Record::new(name),
        // An empty key and a null value are both allowed.
        1 => Record::new(name).key(""),
        2 => Record::tombstone(name),
        _ => Record::new(name).key(name),
    });
    let case = Case {
        topic_configs: &[("cleanup.policy", "compact")],
        records: records.collect(),
        is_bad,
        error: ErrorKind::InvalidRecord,
    };
    case.run_every_way();
}

#[test]
fn timestamps_too_far_ahead_fail_alone() {
    let is_bad = |index| index % 50 == 49;
    let year_2500 = 16_725_225_600_000;
    let names: Vec<_> = (0..200).map(|index| format!("record {index}")).collect();
    let records = names.iter().map(Record::new).enumerate();
    let records = records.map(|(index, record)| {
        if is_bad(index) {
            record.timestamp(year_2500)
        } else {
            record
        }
    });
    let case = Case {
        topic_configs: &[("message.timestamp.after.max.ms", "3600000")],
        records: records.collect(),
        is_bad,
        error: ErrorKind::InvalidRecord,
    };
    case.run_every_way();
}
