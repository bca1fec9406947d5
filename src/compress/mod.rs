//! Worker threads that compress sealed batches, off the appending threads and the I/O thread.
//!
//! Jobs finish in any order. The sender keeps each batch's place in its partition's queue.

#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use crossbeam::channel::{self, Sender};

use crate::accumulator::SealedBatch;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Compression, Compressor};

/// Dropping it finishes the queued jobs and waits for the threads.
pub(crate) struct Workers<J> {
    jobs: Option<Sender<J>>,
    threads: Vec<JoinHandle<()>>,
}

impl<J: Send + 'static> Workers<J> {
    /// Each job comes back through `done`, on a worker's thread, whether or not it shrank.
    pub fn start(
        compression: Compression,
        threads: usize,
        batch_of: fn(&mut J) -> &mut SealedBatch,
        done: impl Fn(J) + Clone + Send + 'static,
    ) -> Result<Self> {
        let (jobs, queue) = channel::unbounded();
        let mut workers = Self {
            jobs: Some(jobs),
            threads: Vec::new(),
        };
        for _ in 0..threads {
            let mut compressor = Compressor::new(compression)?;
            let (queue, done) = (queue.clone(), done.clone());
            let work = move || {
                for mut job in queue {
                    compress(batch_of(&mut job), &mut compressor);
                    done(job);
                }
            };
            let thread = thread::Builder::new().name("batchwright-zip".into());
            workers.threads.push(thread.spawn(work).map_err(|cause| {
                let message = format!("cannot start a compression thread: {cause}");
                Error::new(ErrorKind::Config, message).with_source(cause)
            })?);
        }
        Ok(workers)
    }

    /// Never blocks: the pool's budget bounds the queue.
    pub fn submit(&self, job: J) {
        if let Some(jobs) = &self.jobs {
            jobs.send(job).expect("the workers outlive their queue");
        }
    }
}

impl<J> Drop for Workers<J> {
    fn drop(&mut self) {
        self.jobs = None;
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}

/// A codec's failure costs only the saving: the batch is untouched until the codec has finished,
/// and every codec resets its context before the next one.
fn compress(batch: &mut SealedBatch, compressor: &mut Compressor) {
    match catch_unwind(AssertUnwindSafe(|| batch.compress(compressor))) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(%error, "sending a batch uncompressed"),
        Err(_) => tracing::warn!("sending a batch uncompressed: the codec panicked"),
    }
}
