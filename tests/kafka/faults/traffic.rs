//! Steady load from several threads, and the check that the log holds exactly what was sent.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use batchwright::accumulator::{Accumulator, CasAccumulator, SegmentedAccumulator};
use batchwright::producer::Metrics;
use batchwright::{Config, Delivery, Producer, Record, TopicWriter};
use testbed::{Cluster, wait_until};

const BURST: usize = 4;
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Style {
    Keyed,
    Keyless,
    Bulk,
}

const STYLES: [Style; 3] = [Style::Keyed, Style::Keyless, Style::Bulk];

/// One producer with a thread for each [`Style`], sending to a topic of its own.
pub struct Traffic<'k> {
    kafka: &'k Cluster,
    pub topic: String,
    stop: Arc<AtomicBool>,
    senders: [JoinHandle<Vec<Delivery>>; 3],
    close: Box<dyn FnOnce() -> Metrics>,
}

impl<'k> Traffic<'k> {
    pub fn with_each_accumulator(
        kafka: &'k Cluster,
        partitions: u32,
        config: &Config,
    ) -> [Self; 2] {
        [
            Self::start::<CasAccumulator>(kafka, kafka.new_topic("cas", partitions, &[]), config),
            Self::start::<SegmentedAccumulator>(
                kafka,
                kafka.new_topic("segmented", partitions, &[]),
                config,
            ),
        ]
    }

    fn start<A: Accumulator>(kafka: &'k Cluster, topic: String, config: &Config) -> Self {
        let producer = Producer::builder(config.clone())
            .accumulator::<A>()
            .build()
            .unwrap();
        let stop = Arc::new(AtomicBool::new(false));
        let senders = STYLES.map(|style| {
            let (writer, stop) = (producer.writer(&topic), stop.clone());
            thread::spawn(move || send_until(&stop, writer, style))
        });
        let close = Box::new(move || {
            producer.close(Duration::from_secs(120)).unwrap();
            producer.metrics()
        });
        Self {
            kafka,
            topic,
            stop,
            senders,
            close,
        }
    }

    /// Returns once every partition has taken new records.
    pub fn wait_for_progress(&self) {
        let before = self.kafka.end_offsets(&self.topic);
        wait_until(
            &format!("every partition of {} has grown", self.topic),
            || {
                let now = self.kafka.end_offsets(&self.topic);
                now.iter()
                    .zip(&before)
                    .all(|(now, before)| *now > before + 20)
            },
        );
    }

    /// Stops, and has Kafka's consumer confirm that every record is in the log once, at the place
    /// reported, and after those that its thread sent to that partition before it.
    pub fn verify(self) -> Metrics {
        // Relaxed: only a flag. The joins carry the data.
        self.stop.store(true, Ordering::Relaxed);
        let sent = self.senders.map(|sender| sender.join().unwrap());
        let metrics = (self.close)();

        let topic = &self.topic;
        let mut log = HashMap::new();
        for record in self.kafka.read(topic) {
            let value = String::from_utf8(record.value.unwrap()).unwrap();
            let earlier = log.insert(value, (record.partition, record.offset));
            assert_eq!(earlier, None, "a record is repeated in {topic}");
        }
        for (style, deliveries) in STYLES.into_iter().zip(sent) {
            assert!(!deliveries.is_empty());
            let mut last_offsets = HashMap::new();
            for (number, delivery) in deliveries.into_iter().enumerate() {
                let (delivered, sent) = (delivery.wait().unwrap(), value(style, number));
                let Some(place @ (partition, offset)) = log.remove(&sent) else {
                    panic!("{sent} is missing from {topic}");
                };
                // A restarted broker can vouch for a batch without remembering its offset.
                let reported = (delivered.partition(), delivered.offset().unwrap_or(offset));
                assert_eq!(reported, place, "{sent} in {topic}");
                let previous = last_offsets.insert(partition, offset);
                assert!(
                    previous < Some(offset),
                    "{sent} is out of order in {topic} at {place:?}"
                );
            }
        }
        assert_eq!(log.len(), 0, "{topic} has records that were never sent");
        metrics
    }
}

fn value(style: Style, number: usize) -> String {
    format!("{style:?} {number}")
}

fn send_until<A: Accumulator>(
    stop: &AtomicBool,
    mut writer: TopicWriter<A>,
    style: Style,
) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let values: [_; BURST] =
            std::array::from_fn(|index| value(style, deliveries.len() + index));
        let records = values.each_ref().map(|value| match style {
            Style::Keyless => Record::new(value),
            Style::Keyed | Style::Bulk => Record::new(value).key(value),
        });
        match style {
            Style::Bulk => writer.send_many(&records, Some(&mut deliveries)).unwrap(),
            _ => deliveries.extend(records.map(|record| writer.send(record).unwrap())),
        }
        // Only a pace, which leaves the brokers some of the machine.
        thread::sleep(PAUSE);
    }
    deliveries
}
