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
use crate::record::{Codec, Compression, Compressor};

/// Waking a worker and being woken by it costs as much as compressing several kilobytes, and each
/// return can become a request of its own. So jobs travel in groups, of up to this many bytes.
const MAX_GROUP_BYTES: usize = 256 << 10;

/// The least that is worth a worker of its own: a few hundred microseconds of work.
fn min_group_bytes(codec: Codec) -> usize {
    match codec {
        Codec::Gzip | Codec::Zstd => MAX_GROUP_BYTES / 4,
        Codec::None | Codec::Snappy | Codec::Lz4 => MAX_GROUP_BYTES,
    }
}

/// Dropping it finishes the jobs that have been handed over, and waits for the threads.
pub(crate) struct Workers<J> {
    batch_of: fn(&mut J) -> &mut SealedBatch,
    queued: Vec<J>,
    min_group_bytes: usize,
    groups: Option<Sender<Vec<J>>>,
    threads: Vec<JoinHandle<()>>,
}

impl<J: Send + 'static> Workers<J> {
    /// Each job comes back through `done`, on a worker's thread, whether or not it shrank.
    pub fn start(
        compression: Compression,
        threads: usize,
        batch_of: fn(&mut J) -> &mut SealedBatch,
        done: impl Fn(Vec<J>) + Clone + Send + 'static,
    ) -> Result<Self> {
        let (groups, queue) = channel::unbounded::<Vec<J>>();
        let mut workers = Self {
            batch_of,
            queued: Vec::new(),
            min_group_bytes: min_group_bytes(compression.codec),
            groups: Some(groups),
            threads: Vec::new(),
        };
        for _ in 0..threads {
            let mut compressor = Compressor::new(compression)?;
            let (queue, done) = (queue.clone(), done.clone());
            let work = move || {
                for mut group in queue {
                    (group.iter_mut()).for_each(|job| compress(batch_of(job), &mut compressor));
                    done(group);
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

    /// Keeps a job for the next [`submit`](Self::submit).
    pub fn queue(&mut self, job: J) {
        self.queued.push(job);
    }

    /// Shares the queued jobs among the workers. Never blocks: the pool's budget bounds their queue.
    pub fn submit(&mut self) {
        let size_of = |job: &mut J| (self.batch_of)(job).size();
        let mut left: usize = self.queued.iter_mut().map(size_of).sum();
        let share = (left / self.threads.len()).clamp(self.min_group_bytes, MAX_GROUP_BYTES);
        let (mut group, mut bytes) = (Vec::new(), 0);
        for mut job in self.queued.drain(..) {
            let size = size_of(&mut job);
            (bytes, left) = (bytes + size, left - size);
            group.push(job);
            if bytes >= share || left == 0 {
                let groups = self.groups.as_ref().expect("it is not being dropped");
                (groups.send(std::mem::take(&mut group))).expect("the workers outlive their queue");
                bytes = 0;
            }
        }
    }
}

impl<J> Drop for Workers<J> {
    fn drop(&mut self) {
        self.groups = None;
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
