//! batchwright, through a `TopicWriter` for each thread and topic, one record a call.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use batchwright::{Config, ConfigBuilder, Delivery, Header, Producer, Record, TopicWriter};

use super::Worker;
use super::feed::{Feed, Item, Latencies, Numbers, Work};
use crate::client::Client;
use crate::job::{Job, Turn};

/// How many results may be outstanding before the sender waits for the oldest.
const RESULT_WINDOW: usize = 1 << 17;

pub struct Batchwright(Producer, Client);

impl Batchwright {
    pub fn new(client: Client, job: &Job, settings: &[(String, String)]) -> Result<Self> {
        let config = match client {
            Client::Defaults => Config::builder().bootstrap_servers(&job.bootstrap),
            Client::CasPlain | Client::CasCallbacks => tuning(job, settings),
            _ => tuning(job, settings).set("accumulator", client.to_string()),
        };
        Ok(Self(Producer::new(config.build()?)?, client))
    }

    fn send_all(&self, job: &Job, feed: &mut Feed<'_>) -> Result<()> {
        let headers = Vec::from_iter(job.headers.iter().map(|(name, it)| Header::new(name, it)));
        if self.1 == Client::Lanes {
            let mut lane = self.0.lane(&job.topics[0]);
            return Ok(feed.try_for_each(|item| lane.enqueue(record(item, &headers)))?);
        }
        let mut writers = Vec::from_iter(job.topics.iter().map(|topic| self.0.writer(topic)));
        match &mut writers[..] {
            [writer] if job.results => send_and_await(writer, feed)?,
            [writer] => feed.try_for_each(|item| writer.enqueue(record(item, &headers)))?,
            writers => {
                for (topic, item) in (0..writers.len()).cycle().zip(feed) {
                    writers[topic].enqueue(record(item, &headers))?;
                }
            }
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.0.flush()?;
        Ok(())
    }
}

impl Worker for Batchwright {
    fn run(&mut self, work: &Arc<Work>, length: Duration) -> Result<Turn> {
        if self.1 == Client::CasCallbacks {
            return work.in_chains(length, |work, numbers, ended| {
                let producer = self.0.clone();
                Box::new(Chain {
                    producer,
                    work,
                    numbers,
                    sent: 0,
                    ended,
                })
                .go_on();
            });
        }
        if work.job.tasks > 0 && work.job.rate > 0 {
            return work.paced_in_tasks(length, |work, number| {
                send_each(self.0.clone(), work, number..=number)
            });
        }
        if work.job.tasks > 0 {
            return work.in_tasks(length, |work, numbers| {
                send_each(self.0.clone(), work, numbers)
            });
        }
        if work.job.rate == 0 {
            return work.flat_out(
                length,
                |feed| self.send_all(&work.job, feed),
                || self.flush(),
            );
        }
        let mut writer = self.0.writer(&work.job.topics[0]);
        let latencies = Arc::new(Latencies::default());
        // A failure comes out of the flush.
        let send = |number, due: Option<Instant>| {
            let record = record(work.item(number), &[]);
            let Some(due) = due else {
                return Ok(writer.enqueue(record)?);
            };
            let latencies = latencies.clone();
            (writer.send(record)?).on_result(move |_| latencies.acknowledged(due));
            Ok(())
        };
        work.paced(length, &latencies, send, || self.flush())
    }
}

/// Awaits each record's result before it sends the next. Returns how many have an offset.
async fn send_each(
    producer: Producer,
    work: Arc<Work>,
    numbers: impl Iterator<Item = usize>,
) -> Result<u64> {
    let mut sent = 0;
    for number in numbers {
        let record = record(work.item(number), &[]);
        let delivery = producer.send_async(&work.job.topics[0], record).await?;
        sent += u64::from(delivery.await?.offset().is_some());
    }
    Ok(sent)
}

/// A task whose every record is sent by the last one's callback.
struct Chain {
    producer: Producer,
    work: Arc<Work>,
    numbers: Numbers,
    sent: u64,
    ended: Sender<Result<u64>>,
}

impl Chain {
    fn go_on(mut self: Box<Self>) {
        let Some(number) = self.numbers.next() else {
            return drop(self.ended.send(Ok(self.sent)));
        };
        let record = record(self.work.item(number), &[]);
        match self.producer.try_send(&self.work.job.topics[0], record) {
            Ok(delivery) => delivery.on_result(move |result| match result {
                Ok(delivered) => {
                    self.sent += u64::from(delivered.offset().is_some());
                    self.go_on();
                }
                Err(error) => drop(self.ended.send(Err(error.into()))),
            }),
            Err(error) => drop(self.ended.send(Err(error.into()))),
        }
    }
}

pub fn tuning(job: &Job, settings: &[(String, String)]) -> ConfigBuilder {
    let config = Config::builder().bootstrap_servers(&job.bootstrap);
    let config = match &job.ca {
        Some(ca) => config.set("security.protocol", "SSL").tls_ca_file(ca),
        None => config,
    };
    config
        .max_request_size(job.max_request_size)
        .set("compression.type", &job.codec)
        .linger(Duration::from_millis(job.linger_ms))
        .batch_size(job.batch_size)
        .buffer_memory(job.buffer_memory)
        .set_all(settings.iter().cloned())
}

fn send_and_await(writer: &mut TopicWriter, feed: &mut Feed<'_>) -> Result<()> {
    let await_offset = |delivery: Delivery| {
        ensure!(
            delivery.wait()?.offset().is_some(),
            "a record has no offset"
        );
        Ok(())
    };
    let mut window = VecDeque::with_capacity(RESULT_WINDOW);
    for item in feed {
        if window.len() == RESULT_WINDOW {
            window.pop_front().map(await_offset).transpose()?;
        }
        window.push_back(writer.send(record(item, &[]))?);
    }
    window.into_iter().try_for_each(await_offset)
}

#[inline(always)]
pub fn record<'a>(item: Item<'a>, headers: &'a [Header<'a>]) -> Record<'a> {
    let record = Record::new(item.value).headers(headers);
    item.key.map_or(record, |key| record.key(key))
}
