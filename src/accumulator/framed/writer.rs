//! A thread's kept way into one stream.
#![forbid(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::delivery::Appended;
use super::framing::{Frame, Framing};
use super::item::{Framed, Item, Items, RunBuffer};
use super::shared::Shared;
use super::stream_writer::StreamWriter;
use crate::accumulator::batch::{Attempt, Events};
use crate::accumulator::designs::Queue;
use crate::accumulator::scratch::{Refusal, Scratch};
use crate::accumulator::writer::Waits;
use crate::accumulator::{Accumulator, CasAccumulator};
use crate::error::Result;
use crate::sync::wait::Wait;

/// One thread's way into one stream, from [`Batcher::writer`](super::Batcher::writer). Clone it
/// for each thread or task. While one lives, its stream is not forgotten.
///
/// | | Blocks while the pool is full | Does not wait | Async |
/// |---|---|---|---|
/// | Bytes | [`append`](Self::append) | [`try_append`](Self::try_append) | [`append_async`](Self::append_async) |
/// | A serialiser | [`append_with`](Self::append_with) | [`try_append_with`](Self::try_append_with) | [`append_with_async`](Self::append_with_async) |
/// | A run | [`append_run`](Self::append_run) | [`try_append_run`](Self::try_append_run) | [`append_run_async`](Self::append_run_async) |
///
/// An append comes after every append to the stream that has returned. Over a
/// [`LaneAccumulator`](crate::accumulator::LaneAccumulator) that holds only within one writer. An
/// item that is refused is in no batch, and the writer can be used again.
pub struct Writer<F, T = (), A: Accumulator = CasAccumulator> {
    target: Target<F, T, A::QueueFor<Framed>>,
    frame: Frame,
    scratch: Scratch,
    run: RunBuffer,
}

/// All of a writer but its buffers, which items are borrowed from.
struct Target<F, T, Q: Queue> {
    stream: StreamWriter<Q>,
    shared: Arc<Shared<F>>,
    outcome: PhantomData<fn() -> T>,
}

impl<F: Framing, T, A: Accumulator> Writer<F, T, A> {
    pub(super) fn new(stream: StreamWriter<A::QueueFor<Framed>>, shared: Arc<Shared<F>>) -> Self {
        Self {
            frame: Frame::default(),
            scratch: Scratch::new(shared.limits.batch_bytes),
            run: RunBuffer::default(),
            target: Target {
                stream,
                shared,
                outcome: PhantomData,
            },
        }
    }

    /// The stream's name.
    pub fn stream(&self) -> &str {
        self.target.stream.stream()
    }

    /// Appends an item, waiting up to `timeout` for pool memory.
    #[inline(always)]
    pub fn append(&mut self, item: impl AsRef<[u8]>, timeout: Duration) -> Result<Appended<'_, T>> {
        let item = self.target.frame(&mut self.frame, item.as_ref())?;
        self.target.append(item, (Wait::Block, Some(timeout)))
    }

    /// Appends an item, or fails with [`PoolFull`](crate::ErrorKind::PoolFull) rather than wait.
    #[inline(always)]
    pub fn try_append(&mut self, item: impl AsRef<[u8]>) -> Result<Appended<'_, T>> {
        let item = self.target.frame(&mut self.frame, item.as_ref())?;
        self.target.append(item, (Wait::Never, None))
    }

    /// As [`append`](Self::append), without blocking. The pool's [`Timer`](crate::pool::Timer) keeps
    /// `timeout`. Safe to cancel: the item is appended only in the last poll.
    pub async fn append_async(
        &mut self,
        item: impl AsRef<[u8]>,
        timeout: Duration,
    ) -> Result<Appended<'_, T>> {
        let item = self.target.frame(&mut self.frame, item.as_ref())?;
        self.target.append_async(item, timeout).await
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
        let item = self
            .target
            .frame(&mut self.frame, self.scratch.fill(serialize)?)?;
        self.target.append(item, (Wait::Block, Some(timeout)))
    }

    /// As [`append_with`](Self::append_with), but it fails rather than wait.
    #[inline]
    pub fn try_append_with<E: Into<Refusal>>(
        &mut self,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Appended<'_, T>> {
        let item = self
            .target
            .frame(&mut self.frame, self.scratch.fill(serialize)?)?;
        self.target.append(item, (Wait::Never, None))
    }

    /// As [`append_with`](Self::append_with), without blocking. `serialize` runs in the first poll.
    pub async fn append_with_async<E: Into<Refusal>>(
        &mut self,
        timeout: Duration,
        serialize: impl FnOnce(&mut Scratch) -> Result<(), E>,
    ) -> Result<Appended<'_, T>> {
        let item = self
            .target
            .frame(&mut self.frame, self.scratch.fill(serialize)?)?;
        self.target.append_async(item, timeout).await
    }

    /// Appends leading `items` with a single claim or lock, waiting up to `timeout` for pool memory. It
    /// takes at least one, and at most 256 or 16 KiB: call again with those after [`Appended::count`].
    /// An error is about the first, or says that there is none. An item may be framed more than once.
    ///
    /// ```
    /// # use batchwright::accumulator::framed::{Batcher, Limits, Lines};
    /// # let pool = batchwright::pool::BufferPool::new(1 << 20);
    /// # let (batcher, _drainer) = Batcher::<_>::new(Lines, Limits::default(), pool);
    /// # let (mut writer, timeout) = (batcher.writer("events")?, std::time::Duration::ZERO);
    /// let mut rest = &["one", "two", "three"][..];
    /// while !rest.is_empty() {
    ///     rest = &rest[writer.append_run(rest, timeout)?.count()..];
    /// }
    /// # Ok::<(), batchwright::Error>(())
    /// ```
    pub fn append_run(
        &mut self,
        items: &[impl AsRef<[u8]>],
        timeout: Duration,
    ) -> Result<Appended<'_, T>> {
        let run = self
            .target
            .frame_run((&mut self.frame, &mut self.run), items)?;
        self.target.append(run, (Wait::Block, Some(timeout)))
    }

    /// As [`append_run`](Self::append_run), but it fails rather than wait.
    pub fn try_append_run(&mut self, items: &[impl AsRef<[u8]>]) -> Result<Appended<'_, T>> {
        let run = self
            .target
            .frame_run((&mut self.frame, &mut self.run), items)?;
        self.target.append(run, (Wait::Never, None))
    }

    /// As [`append_run`](Self::append_run), without blocking.
    pub async fn append_run_async(
        &mut self,
        items: &[impl AsRef<[u8]>],
        timeout: Duration,
    ) -> Result<Appended<'_, T>> {
        let run = self
            .target
            .frame_run((&mut self.frame, &mut self.run), items)?;
        self.target.append_async(run, timeout).await
    }
}

impl<F: Framing, T, Q: Queue<Format = Framed>> Target<F, T, Q> {
    #[inline(always)]
    fn frame<'i>(&self, frame: &'i mut Frame, item: &'i [u8]) -> Result<Item<'i>> {
        Item::new(&self.shared.framing, frame, item)
    }

    fn frame_run<'i>(
        &self,
        buffers: (&'i mut Frame, &'i mut RunBuffer),
        items: &'i [impl AsRef<[u8]>],
    ) -> Result<Items<'i>> {
        Items::run((&self.shared.framing, &self.shared.limits), buffers, items)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn append<'i>(
        &mut self,
        items: impl Into<Items<'i>> + Copy,
        how: Waits,
    ) -> Result<Appended<'_, T>> {
        let steady = self.stream.join_cached(items.into());
        if steady.has_appended() {
            return Ok(Appended::new(self.stream.hold(), steady));
        }
        let attempt = self.append_slowly(items.into(), how, steady.events)?;
        Ok(Appended::new(self.stream.hold(), attempt))
    }

    #[cold]
    #[inline(never)]
    fn append_slowly(&mut self, items: Items<'_>, how: Waits, events: Events) -> Result<Attempt> {
        let joined = self.stream.join(items, events);
        if joined.has_appended() {
            return Ok(joined);
        }
        let placed = self.stream.make_room(&self.shared.refusals, how, items)?;
        Ok(placed.after(joined.events))
    }

    async fn append_async<'i>(
        &mut self,
        items: impl Into<Items<'i>> + Copy,
        timeout: Duration,
    ) -> Result<Appended<'_, T>> {
        let mut attempt = self.stream.join_cached(items.into());
        if !attempt.has_appended() {
            attempt = self.stream.join(items.into(), attempt.events);
        }
        if !attempt.has_appended() {
            let placed =
                (self.stream).make_room_async(&self.shared.refusals, timeout, items.into());
            attempt = placed.await?.after(attempt.events);
        }
        Ok(Appended::new(self.stream.hold(), attempt))
    }
}

impl<F: Framing, T, A: Accumulator> Clone for Writer<F, T, A> {
    fn clone(&self) -> Self {
        Self::new(self.target.stream.clone(), self.target.shared.clone())
    }
}

impl<F: Framing, T, A: Accumulator> fmt::Debug for Writer<F, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("stream", &self.stream())
            .finish_non_exhaustive()
    }
}
