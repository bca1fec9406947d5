//! An accumulator of items in a framing.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::batch::Batch;
use super::by_name::{AppendedByName, Loan, Writers};
use super::framing::Framing;
use super::item::Framed;
use super::limits::Limits;
use super::shared::{Refusals, Shared};
use super::stats::{Figures, Stats};
use super::stream_writer::StreamWriter;
use super::writer::Writer;
use crate::accumulator::batch::OwnedBatch;
use crate::accumulator::designs::Sharing;
use crate::accumulator::drain::duty::Duty;
use crate::accumulator::topics::table::{Core, StreamLimits};
use crate::accumulator::writer::Waits;
use crate::accumulator::{Accumulator, CasAccumulator, Drainable, Drainer, Flush, Settings};
use crate::error::Result;
use crate::pool::BufferPool;
use crate::sync::wait::Wait;
use crate::sync::{Arc, CachePadded, Mutex};

/// Gathers items from many threads into batches in the framing `F`, stream by stream. Each item
/// gets a result of type `T`. `A` names the design. Clones share the batcher.
///
/// A stream is named by any text of up to 1,024 bytes. It is added when it is first used, and
/// [forgotten](Limits::idle_streams) when it has no item, writer or quota.
///
/// Dropping it does not [close](Self::close) it, as its writers may live on.
pub struct Batcher<F, T = (), A: Accumulator = CasAccumulator> {
    core: Arc<Core<A::QueueFor<Framed>>>,
    pub(super) shared: std::sync::Arc<Shared<F>>,
    by_name: Arc<Writers<A::QueueFor<Framed>>>,
    with_quotas: Arc<Keepers<A::QueueFor<Framed>>>,
    outcome: PhantomData<fn() -> T>,
}

/// Writers that only keep their streams from being forgotten.
type Keepers<Q> = Mutex<HashMap<String, StreamWriter<Q>>>;

impl<F: Framing, T: Send + Sync + 'static> Batcher<F, T> {
    /// An empty batcher of the CAS design, and its one drainer.
    pub fn new(framing: F, limits: Limits, pool: BufferPool) -> (Self, Drainer<Self>) {
        Self::over(framing, limits, pool)
    }

    /// As [`new`](Self::new), in the design of accumulator `A`: `Batcher::over::<LaneAccumulator>(..)`.
    #[expect(clippy::type_complexity, reason = "it is the pair that `new` returns")]
    pub fn over<A: Accumulator>(
        framing: F,
        limits: Limits,
        pool: BufferPool,
    ) -> (Batcher<F, T, A>, Drainer<Batcher<F, T, A>>) {
        let settings = Settings {
            max_request_size: limits.batch_bytes,
            batch_size: limits.batch_bytes,
            linger: limits.linger,
            ..Settings::default()
        };
        let streams = StreamLimits {
            most: limits.streams,
            most_idle: limits.idle_streams,
            quota: limits.stream_bytes,
        };
        let core = Core::new(
            settings,
            pool,
            (Sharing::Private, Default::default()),
            Some(streams),
        );
        let shared = Shared {
            framing,
            limits: Limits {
                batch_bytes: core.settings.max_request_size,
                ..limits
            },
            refusals: Refusals::new(&core.pool),
            figures: CachePadded::new(Figures::new()),
        };
        let batcher = Batcher {
            core: Arc::new(core),
            shared: shared.into(),
            by_name: Arc::new(Writers::new()),
            with_quotas: Arc::new(Mutex::new(HashMap::new())),
            outcome: PhantomData,
        };
        let drainer = Drainer::new(batcher.core.clone(), batcher.shared.clone());
        (batcher, drainer)
    }
}

impl<F: Framing, T, A: Accumulator> Batcher<F, T, A> {
    /// Appends an item to a stream, waiting up to `timeout` for pool memory.
    ///
    /// In every design it comes after every append by name to that stream that has returned, on any
    /// thread. Each thread caches its way into up to 1,024 streams.
    #[inline(always)]
    pub fn append(
        &self,
        stream: &str,
        item: impl AsRef<[u8]>,
        timeout: Duration,
    ) -> Result<AppendedByName<'_, T, A>> {
        self.append_by_name(stream, item.as_ref(), (Wait::Block, Some(timeout)))
    }

    /// As [`append`](Self::append), but it fails with [`PoolFull`](crate::ErrorKind::PoolFull) rather than wait.
    #[inline(always)]
    pub fn try_append(
        &self,
        stream: &str,
        item: impl AsRef<[u8]>,
    ) -> Result<AppendedByName<'_, T, A>> {
        self.append_by_name(stream, item.as_ref(), (Wait::Never, None))
    }

    /// As [`append`](Self::append), without blocking. The pool's [`Timer`](crate::pool::Timer) keeps
    /// `timeout`. Safe to cancel: the item is appended only in the last poll.
    pub async fn append_async(
        &self,
        stream: &str,
        item: impl AsRef<[u8]>,
        timeout: Duration,
    ) -> Result<AppendedByName<'_, T, A>> {
        let mut loan = Loan::new(&self.by_name, &self.core, &self.shared, stream)?;
        let attempt = loan
            .append_async(&self.shared, item.as_ref(), timeout)
            .await?;
        Ok(AppendedByName::new(loan, attempt))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn append_by_name(
        &self,
        stream: &str,
        item: &[u8],
        how: Waits,
    ) -> Result<AppendedByName<'_, T, A>> {
        Loan::new(&self.by_name, &self.core, &self.shared, stream)?.append(&self.shared, item, how)
    }

    /// A writer for one stream. It spares each append the search for the name, and can serialise.
    pub fn writer(&self, stream: &str) -> Result<Writer<F, T, A>> {
        let stream = StreamWriter::new(&self.core, &self.shared, stream)?;
        Ok(Writer::new(stream, self.shared.clone()))
    }

    /// Sets the most pool memory that a stream may hold, beyond which its appends wait or are refused.
    /// Its batches are then at most half of that, though an item of any size may go alone.
    ///
    /// The stream is remembered until `None` returns it to [`Limits::stream_bytes`], or its drainer is told to retire it.
    pub fn set_quota(&self, stream: &str, bytes: impl Into<Option<usize>>) -> Result<()> {
        let (bytes, keeper) = (
            bytes.into(),
            StreamWriter::new(&self.core, &self.shared, stream)?,
        );
        // Those that the new quota lets in are woken once the lock is released.
        crate::sync::wait::waking_afterwards(|| {
            let mut with_quotas = self.with_quotas.lock();
            (keeper.pool()).set_quota(bytes.unwrap_or(self.shared.limits.stream_bytes));
            match bytes {
                Some(_) => with_quotas.insert(stream.into(), keeper),
                None => with_quotas.remove(stream),
            }
        });
        Ok(())
    }

    /// Makes every batch ready, and returns a way to wait for their results.
    pub fn flush(&self) -> Flush {
        Flush::begin(&self.core.hub)
    }

    /// Refuses further items, turns away appends that wait for memory, and makes every batch
    /// ready. The drainer takes what is left until it [is finished](Drainer::is_finished).
    pub fn close(&self) {
        self.core.close();
    }

    /// How many accepted items have no result yet. It visits every stream.
    pub fn queued_items(&self) -> u64 {
        self.core.queued_records()
    }

    /// Its figures now. Those of its memory are the [pool's](BufferPool::stats).
    pub fn stats(&self) -> Stats {
        self.shared.figures.read(self.core.stream_count())
    }

    /// The pool that its buffers come from.
    pub fn pool(&self) -> &BufferPool {
        &self.core.pool
    }
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator> Drainable for Batcher<F, T, A> {
    type Batch = Batch<F, T>;
    type Queue = A::QueueFor<Framed>;
    type Context = std::sync::Arc<Shared<F>>;

    fn batch(batch: OwnedBatch<Framed>, duty: Duty, shared: &Self::Context) -> Self::Batch {
        Batch::new(batch, duty, shared.clone())
    }
}

impl<F, T, A: Accumulator> Clone for Batcher<F, T, A> {
    fn clone(&self) -> Self {
        Self {
            core: self.core.clone(),
            shared: self.shared.clone(),
            by_name: self.by_name.clone(),
            with_quotas: self.with_quotas.clone(),
            outcome: PhantomData,
        }
    }
}

impl<F, T, A: Accumulator> fmt::Debug for Batcher<F, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batcher")
            .field("design", &A::NAME)
            .finish_non_exhaustive()
    }
}
