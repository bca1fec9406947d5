//! One of batchwright's accumulators alone, doing the work of `java/AccumulatorRun.java`: threads
//! append to the partitions in turn, and whoever fills a batch drains, checksums and recycles it.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use batchwright::accumulator::{Accumulator, Drainer, Settings};
use batchwright::pool::BufferPool;
use batchwright::record::Stamp;
use batchwright::{Now, Record};

use super::Worker;
use super::feed::{Feed, Work};
use crate::job::{Job, Turn};

const MINUTE: Duration = Duration::from_secs(60);

pub struct Alone<A: Accumulator> {
    accumulator: A,
    drainer: Mutex<Drainer<A>>,
    now: Now,
    /// Relaxed: only a count, which is read after the threads have been joined.
    drained: AtomicU64,
}

impl<A: Accumulator> Alone<A> {
    pub fn new(job: &Job) -> Result<Self> {
        let settings = Settings {
            batch_size: job.batch_size,
            min_batch_size: job.batch_size,
            linger: MINUTE,
            ..Settings::default()
        };
        let (accumulator, drainer) = A::new(settings, BufferPool::new(job.buffer_memory));
        accumulator.add_topic(&job.topics[0], job.partitions)?;
        Ok(Self {
            accumulator,
            drainer: Mutex::new(drainer),
            now: Now::read(),
            drained: AtomicU64::new(0),
        })
    }

    fn append_all(&self, job: &Job, feed: &mut Feed<'_>) -> Result<()> {
        let mut writer = self.accumulator.writer(&job.topics[0])?;
        let mask = job.partitions - 1;
        let first = feed.first as u32;
        for (number, item) in (first..).zip(feed) {
            if writer
                .append(number & mask, &Record::new(item.value), &self.now, MINUTE)?
                .filled_batch()
            {
                self.drain();
            }
        }
        Ok(())
    }

    fn drain(&self) {
        // The lock covers only the taking.
        let take = || self.drainer.lock().unwrap().take_ready(self.now.instant);
        while let Some(mut batch) = take() {
            black_box(batch.stamp(Stamp::NONE));
            self.drained.fetch_add(batch.record_count().into(), Relaxed);
            batch.complete(Some(0), None);
        }
    }
}

impl<A: Accumulator> Worker for Alone<A> {
    fn run(&mut self, work: &Arc<Work>, length: Duration) -> Result<Turn> {
        let flush = || {
            let _flush = self.accumulator.flush();
            self.drain();
            Ok(())
        };
        let turn = work.flat_out(length, |feed| self.append_all(&work.job, feed), flush)?;
        let drained = self.drained.swap(0, Relaxed);
        ensure!(
            drained == turn.records,
            "drained {drained} of {} records",
            turn.records
        );
        Ok(turn)
    }
}
