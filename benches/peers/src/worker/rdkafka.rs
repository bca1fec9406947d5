//! rdkafka, through `ThreadedProducer` and its delivery callback, which is cheaper than a future.
//! Tasks use `FutureProducer`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, FutureProducer, FutureRecord, Producer, ProducerContext,
    ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::Worker;
use super::feed::{Item, Latencies, Work};
use crate::job::{Job, Turn};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Rdkafka(ThreadedProducer<Reports>, Option<OwnedHeaders>);

pub struct RdkafkaTasks(FutureProducer);

struct Reports {
    /// Due times travel with their records as nanoseconds since this, or 0 for none.
    epoch: Instant,
    latencies: Latencies,
    /// Relaxed: only a count, which is read after a flush.
    with_offset: AtomicU64,
}

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, due: usize) {
        match result {
            Ok(_) if due > 0 => self
                .latencies
                .acknowledged(self.epoch + Duration::from_nanos(due as u64)),
            Ok(message) => drop(
                self.with_offset
                    .fetch_add((message.offset() >= 0).into(), Relaxed),
            ),
            Err((error, _)) => {
                eprintln!("rdkafka failed a record: {error}");
                std::process::exit(1);
            }
        }
    }
}

fn config(job: &Job) -> ClientConfig {
    let settings = job.librdkafka_settings();
    let mut config = ClientConfig::from_iter(settings.map(|(name, value)| (name.into(), value)));
    config.set("bootstrap.servers", &job.bootstrap);
    config.set("enable.metrics.push", "false");
    if let Some(ca) = &job.ca {
        config.set("security.protocol", "SSL");
        config.set("ssl.ca.location", ca.to_string_lossy());
    }
    config
}

impl RdkafkaTasks {
    pub fn new(job: &Job) -> Result<Self> {
        Ok(Self(config(job).create()?))
    }
}

impl Worker for RdkafkaTasks {
    fn run(&mut self, work: &Arc<Work>, length: Duration) -> Result<Turn> {
        if work.job.rate > 0 {
            return work.paced_in_tasks(length, |work, number| {
                send_each(self.0.clone(), work, number..=number)
            });
        }
        work.in_tasks(length, |work, numbers| {
            send_each(self.0.clone(), work, numbers)
        })
    }
}

async fn send_each(
    producer: FutureProducer,
    work: Arc<Work>,
    numbers: impl Iterator<Item = usize>,
) -> Result<u64> {
    let mut sent = 0;
    for number in numbers {
        let Item { key, value } = work.item(number);
        let mut record = FutureRecord::to(&work.job.topics[0]).payload(value);
        record.key = key;
        let result = producer.send(record, PATIENCE).await;
        sent += u64::from(result.map_err(|(error, _)| error)?.offset >= 0);
    }
    Ok(sent)
}

impl Rdkafka {
    pub fn new(job: &Job) -> Result<Self> {
        let reports = Reports {
            epoch: Instant::now(),
            latencies: Latencies::default(),
            with_offset: AtomicU64::new(0),
        };
        let mut config = config(job);
        config.set(
            "delivery.report.only.error",
            (!job.results && job.rate == 0).to_string(),
        );
        if job.transactions.is_some() {
            config.set("transactional.id", "rdkafka");
        }
        let producer: ThreadedProducer<_> = config.create_with_context(reports)?;
        if job.transactions.is_some() {
            producer.init_transactions(PATIENCE)?;
        }
        let add = |all: OwnedHeaders, (key, value): &(String, String)| {
            all.insert(Header {
                key,
                value: Some(value),
            })
        };
        let headers = job.headers.iter().fold(OwnedHeaders::new(), add);
        Ok(Self(producer, (!job.headers.is_empty()).then_some(headers)))
    }

    fn send(&self, topic: &str, item: Item<'_>, due: usize) -> Result<()> {
        let mut record = BaseRecord::with_opaque_to(topic, due).payload(item.value);
        (record.key, record.headers) = (item.key, self.1.clone());
        loop {
            match self.0.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => {
                    // The API has no blocking send. Spinning here would count against its CPU.
                    std::thread::sleep(Duration::from_millis(1));
                    record = refused;
                }
                Err((error, _)) => return Err(error.into()),
            }
        }
    }

    /// The library's own `flush` waits in steps of 100 ms, which would lower its rate on a short turn.
    /// Its commit starts with that flush too.
    fn flush(&self) -> Result<()> {
        while self.0.in_flight_count() > 0 {
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(())
    }
}

impl Worker for Rdkafka {
    fn run(&mut self, work: &Arc<Work>, length: Duration) -> Result<Turn> {
        let (reports, topic) = (self.0.context(), &work.job.topics[0]);
        if work.job.transactions.is_some() {
            return work.in_transactions(length, |mut records| {
                self.0.begin_transaction()?;
                records.try_for_each(|item| self.send(topic, item, 0))?;
                self.flush()?;
                Ok(self.0.commit_transaction(PATIENCE)?)
            });
        }
        if work.job.rate > 0 {
            let send = |number, due: Option<Instant>| {
                let due = due.map_or(0, |due| (due - reports.epoch).as_nanos() as usize);
                self.send(topic, work.item(number), due)
            };
            return work.paced(length, &reports.latencies, send, || self.flush());
        }
        let turn = work.flat_out(
            length,
            |feed| {
                let topics = work.job.topics.iter().cycle();
                topics
                    .zip(feed)
                    .try_for_each(|(topic, item)| self.send(topic, item, 0))
            },
            || self.flush(),
        )?;
        let results = reports.with_offset.swap(0, Relaxed);
        ensure!(
            !work.job.results || results == turn.records,
            "{results} results for {} records",
            turn.records
        );
        Ok(turn)
    }
}
