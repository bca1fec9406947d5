//! An accumulator of items in a framing.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::batch::Batch;
use super::framing::{Framing, Room};
use super::item::Framed;
use super::writer::Writer;
use crate::accumulator::batch::OwnedBatch;
use crate::accumulator::designs::Sharing;
use crate::accumulator::drain::duty::Duty;
use crate::accumulator::format::{Bounds, MAX_COUNT};
use crate::accumulator::topics::table::Core;
use crate::accumulator::writer::RawWriter;
use crate::accumulator::{Accumulator, CasAccumulator, Drainable, Drainer, Flush, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::pool::BufferPool;
use crate::sync::Arc;

/// When a batch is ready: as soon as it reaches any one of these.
///
/// ```
/// let limits = batchwright::accumulator::framed::Limits {
///     batch_items: 500,
///     ..Default::default()
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// No batch is larger, header and trailer included, and an item that cannot fit is refused.
    /// Default 1 MiB; at most the pool's budget, and just under 256 MiB.
    ///
    /// A batch starts small, and grows as it fills.
    pub batch_bytes: usize,
    /// No batch has more items. Default and most 40,000,000.
    pub batch_items: u32,
    /// How long a part-filled batch waits for more items. Default 5 ms.
    pub linger: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let settings = Settings::default();
        Self {
            batch_bytes: settings.max_request_size,
            batch_items: MAX_COUNT,
            linger: settings.linger,
        }
    }
}

/// Gathers items from many threads into batches in the framing `F`, stream by stream. Each item
/// gets a result of type `T`. `A` names the design. Clones share the batcher.
///
/// Dropping it does not [close](Self::close) it, as its writers may live on.
pub struct Batcher<F, T = (), A: Accumulator = CasAccumulator> {
    core: Arc<Core<A::QueueFor<Framed>>>,
    framing: std::sync::Arc<F>,
    batch_items: u32,
    outcome: PhantomData<fn() -> T>,
}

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
        let batcher = Batcher {
            core: Arc::new(Core::new(
                settings,
                pool,
                Sharing::Private,
                Default::default(),
            )),
            framing: framing.into(),
            batch_items: limits.batch_items.min(MAX_COUNT),
            outcome: PhantomData,
        };
        let drainer = Drainer::new(batcher.core.clone(), batcher.framing.clone());
        (batcher, drainer)
    }
}

impl<F: Framing, T, A: Accumulator> Batcher<F, T, A> {
    /// A writer for the stream of this name, which may be any text. The stream is added if it is
    /// new, and stays until [`Drainer::retire_topic`] forgets it.
    pub fn writer(&self, stream: &str) -> Result<Writer<F, T, A>> {
        let bounds = self.bounds(self.framing.room(stream))?;
        let known = self
            .core
            .find(stream)
            .filter(|topic| topic.open_count() > 0);
        let topic = known.map_or_else(|| self.core.set_topic(stream, |_| 1), Ok)?;
        let raw = RawWriter::new(self.core.clone(), topic);
        Ok(Writer::new(raw, self.framing.clone(), bounds))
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

    /// The pool that its buffers come from.
    pub fn pool(&self) -> &BufferPool {
        &self.core.pool
    }

    fn bounds(&self, Room { header, trailer }: Room) -> Result<Bounds> {
        let batch_bytes = self.core.settings.max_request_size;
        let fault = if self.batch_items == 0 {
            "batch_items is 0".into()
        } else if header.saturating_add(trailer) >= batch_bytes {
            format!(
                "it has {batch_bytes} bytes, and the framing keeps {header} for its header and {trailer} for its trailer"
            )
        } else {
            return Ok(Bounds {
                header_len: header,
                trailer_len: trailer,
                max_count: self.batch_items,
            });
        };
        Err(Error::new(
            ErrorKind::Config,
            format!("no item fits in a batch: {fault}"),
        ))
    }
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator> Drainable for Batcher<F, T, A> {
    type Batch = Batch<F, T>;
    type Queue = A::QueueFor<Framed>;
    type Context = std::sync::Arc<F>;

    fn batch(batch: OwnedBatch<Framed>, duty: Duty, framing: &Self::Context) -> Self::Batch {
        Batch::new(batch, duty, framing.clone())
    }
}

impl<F, T, A: Accumulator> Clone for Batcher<F, T, A> {
    fn clone(&self) -> Self {
        Self {
            core: self.core.clone(),
            framing: self.framing.clone(),
            ..*self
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
