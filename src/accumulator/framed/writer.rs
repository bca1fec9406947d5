//! Appending items to one stream.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::delivery::Appended;
use super::framing::{Frame, Framing};
use super::item::{Framed, Item};
use crate::accumulator::designs::Queue;
use crate::accumulator::format::Bounds;
use crate::accumulator::scratch::{self, Refusal, Scratch};
use crate::accumulator::writer::{RawWriter, Waits};
use crate::accumulator::{Accumulator, CasAccumulator};
use crate::error::Result;
use crate::sync::wait::Wait;
use crate::time::Now;

/// A stream is a topic with this one partition.
const PARTITION: u32 = 0;

/// One thread's way into one stream, from [`Batcher::writer`](super::Batcher::writer). Clone it
/// for each thread or task.
///
/// | | Blocks while the pool is full | Does not wait | Async |
/// |---|---|---|---|
/// | Bytes | [`append`](Self::append) | [`try_append`](Self::try_append) | [`append_async`](Self::append_async) |
/// | A serialiser | [`append_with`](Self::append_with) | [`try_append_with`](Self::try_append_with) | [`append_with_async`](Self::append_with_async) |
///
/// An append comes after every append to the stream that has returned. Over a
/// [`LaneAccumulator`](crate::accumulator::LaneAccumulator) that holds only within one writer. An
/// item that is refused is in no batch, and the writer can be used again.
pub struct Writer<F, T = (), A: Accumulator = CasAccumulator> {
    framer: Framer<F, T, A::QueueFor<Framed>>,
    scratch: Scratch,
}

/// All of a writer but its scratch space, which an item may be borrowed from.
struct Framer<F, T, Q: Queue> {
    raw: RawWriter<Q>,
    framing: std::sync::Arc<F>,
    frame: Frame,
    bounds: Bounds,
    outcome: PhantomData<fn() -> T>,
}

impl<F: Framing, T, A: Accumulator> Writer<F, T, A> {
    pub(super) fn new(
        raw: RawWriter<A::QueueFor<Framed>>,
        framing: std::sync::Arc<F>,
        bounds: Bounds,
    ) -> Self {
        Self {
            scratch: Scratch::new(raw.max_batch_len()),
            framer: Framer {
                raw,
                framing,
                frame: Frame::default(),
                bounds,
                outcome: PhantomData,
            },
        }
    }

    /// The stream's name.
    pub fn stream(&self) -> &str {
        self.framer.raw.topic()
    }

    /// Appends an item, waiting up to `timeout` for pool memory.
    #[inline(always)]
    pub fn append(&mut self, item: impl AsRef<[u8]>, timeout: Duration) -> Result<Appended<'_, T>> {
        self.framer
            .append(item.as_ref(), (Wait::Block, Some(timeout)))
    }

    /// Appends an item, or fails with [`PoolFull`](crate::ErrorKind::PoolFull) rather than wait.
    #[inline(always)]
    pub fn try_append(&mut self, item: impl AsRef<[u8]>) -> Result<Appended<'_, T>> {
        self.framer.append(item.as_ref(), (Wait::Never, None))
    }

    /// As [`append`](Self::append), without blocking. The pool's [`Timer`](crate::pool::Timer) keeps
    /// `timeout`. Safe to cancel: the item is appended only in the last poll.
    pub async fn append_async(
        &mut self,
        item: impl AsRef<[u8]>,
        timeout: Duration,
    ) -> Result<Appended<'_, T>> {
        self.framer.append_async(item.as_ref(), timeout).await
    }

    /// Appends what `serialize` writes, with no allocation. If it fails, panics or writes more than
    /// a batch holds, nothing is appended.
    ///
    /// ```
    /// # use batchwright::accumulator::framed::{Batcher, Limits, Lines};
    /// # let pool = batchwright::pool::BufferPool::new(1 << 20);
    /// # let (batcher, _drainer) = Batcher::<_>::new(Lines, Limits::default(), pool);
    /// # let (mut writer, timeout) = (batcher.writer("events")?, std::time::Duration::ZERO);
    /// writer.append_with(timeout, |out| serde_json::to_writer(out, &("clicks", 3)))?;
    /// # Ok::<(), batchwright::Error>(())
    /// ```
    #[inline]
    pub fn append_with<E: Into<Refusal>>(
        &mut self,
        timeout: Duration,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Appended<'_, T>> {
        (self.framer).append(self.scratch.fill(serialize)?, (Wait::Block, Some(timeout)))
    }

    /// As [`append_with`](Self::append_with), but it fails rather than wait.
    #[inline]
    pub fn try_append_with<E: Into<Refusal>>(
        &mut self,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Appended<'_, T>> {
        (self.framer).append(self.scratch.fill(serialize)?, (Wait::Never, None))
    }

    /// As [`append_with`](Self::append_with), without blocking. `serialize` runs in the first poll.
    pub async fn append_with_async<E: Into<Refusal>>(
        &mut self,
        timeout: Duration,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Appended<'_, T>> {
        let item = self.scratch.fill(serialize)?;
        self.framer.append_async(item, timeout).await
    }
}

impl<F: Framing, T, Q: Queue<Format = Framed>> Framer<F, T, Q> {
    #[inline(always)]
    fn append(&mut self, item: &[u8], how: Waits) -> Result<Appended<'_, T>> {
        let item = framed(&*self.framing, &mut self.frame, &self.bounds, item)?;
        let appended = self.raw.append_untimed(how, PARTITION, item)?;
        Ok(Appended(appended, PhantomData))
    }

    async fn append_async(&mut self, item: &[u8], timeout: Duration) -> Result<Appended<'_, T>> {
        let item = framed(&*self.framing, &mut self.frame, &self.bounds, item)?;
        let appended = self
            .raw
            .append_async(Some(PARTITION), item, Now::read, timeout);
        Ok(Appended(appended.await?, PhantomData))
    }
}

/// The only user code in an append, before anything shared is touched.
#[inline(always)]
fn framed<'i, F: Framing>(
    framing: &F,
    frame: &'i mut Frame,
    bounds: &'i Bounds,
    item: &'i [u8],
) -> Result<Item<'i>> {
    frame.before.clear();
    frame.after.clear();
    frame.omits_item = false;
    (framing.frame(item, frame))
        .map_err(|cause| scratch::refused("the item cannot be framed", cause))?;
    frame.after.extend_from_slice(F::SEPARATOR);
    scratch::trim(&mut frame.before);
    scratch::trim(&mut frame.after);
    Ok(Item {
        before: &frame.before,
        body: if frame.omits_item { &[] } else { item },
        after: &frame.after,
        bounds,
    })
}

impl<F: Framing, T, A: Accumulator> Clone for Writer<F, T, A> {
    fn clone(&self) -> Self {
        let Framer {
            raw,
            framing,
            bounds,
            ..
        } = &self.framer;
        Self::new(raw.clone(), framing.clone(), *bounds)
    }
}

impl<F: Framing, T, A: Accumulator> fmt::Debug for Writer<F, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("stream", &self.stream())
            .finish_non_exhaustive()
    }
}
