//! batchwright, through a `TopicWriter` for each thread and topic, one record a call.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use batchwright::accumulator::Accumulator;
use batchwright::{Config, ConfigBuilder, Delivery, Producer, Record, TopicWriter};

use super::Worker;
use super::feed::{Feed, Item, Latencies, Work};
use crate::job::{Job, Turn};

/// How many results may be outstanding before the sender waits for the oldest.
const RESULT_WINDOW: usize = 1 << 17;

pub struct Batchwright<A: Accumulator>(Producer<A>);

impl<A: Accumulator> Batchwright<A> {
    pub fn with_defaults(job: &Job) -> Result<Self> {
        Self::new(job, Config::builder())
    }

    pub fn tuned(job: &Job, settings: &[(String, String)]) -> Result<Self> {
        Self::new(job, tuning(job, settings))
    }

    fn new(job: &Job, config: ConfigBuilder) -> Result<Self> {
        let config = config.bootstrap_servers(&job.bootstrap).build()?;
        Ok(Self(Producer::builder(config).accumulator::<A>().build()?))
    }

    fn send_all(&self, job: &Job, feed: &mut Feed<'_>) -> Result<()> {
        let mut writers: Vec<_> = job
            .topics
            .iter()
            .map(|topic| self.0.writer(topic))
            .collect();
        match &mut writers[..] {
            [writer] if job.results => send_and_await(writer, feed)?,
            [writer] => feed.try_for_each(|item| writer.enqueue(record(item)))?,
            writers => {
                for (topic, item) in (0..writers.len()).cycle().zip(feed) {
                    writers[topic].enqueue(record(item))?;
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

impl<A: Accumulator> Worker for Batchwright<A> {
    fn run(&mut self, work: &Work, length: Duration) -> Result<Turn> {
        if work.job.rate == 0 {
            return work.flat_out(
                length,
                |feed| self.send_all(&work.job, feed),
                || self.flush(),
            );
        }
        let mut writer = self.0.writer(&work.job.topics[0]);
        let latencies = Arc::new(Latencies::default());
        let send = |item: Item<'_>, due: Instant| {
            let latencies = latencies.clone();
            // A failure comes out of the flush.
            writer
                .send(record(item))?
                .on_result(move |_| latencies.acknowledged(due));
            Ok(())
        };
        work.paced(length, &latencies, send, || self.flush())
    }
}

pub fn tuning(job: &Job, settings: &[(String, String)]) -> ConfigBuilder {
    Config::builder()
        .set("compression.type", &job.codec)
        .linger(Duration::from_millis(job.linger_ms))
        .batch_size(job.batch_size)
        .buffer_memory(job.buffer_memory)
        .set_all(settings.iter().cloned())
}

fn send_and_await<A: Accumulator>(writer: &mut TopicWriter<A>, feed: &mut Feed<'_>) -> Result<()> {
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
        window.push_back(writer.send(record(item))?);
    }
    window.into_iter().try_for_each(await_offset)
}

#[inline(always)]
pub fn record(item: Item<'_>) -> Record<'_> {
    let record = Record::new(item.value);
    item.key.map_or(record, |key| record.key(key))
}
