//! Four record accumulators behind one trait: many threads append, one drainer takes batches.
//!
//! [`CasAccumulator`] claims bytes with one atomic operation. [`SegmentedAccumulator`] locks each
//! partition's queue, as the Java client does. [`LaneAccumulator`] gives each writer batches of its
//! own. [`MergeAccumulator`] gives each thread stripes of a batch, and merges them by the clock.
//! They share everything else, and none needs a socket or a runtime, or a thread but
//! the [timer's](crate::pool::Timer). They build Kafka's batches; [`framed`] has them build those of any other protocol.
//!
//! ```
//! use batchwright::accumulator::{Accumulator, CasAccumulator, Settings};
//! use batchwright::{Now, Record, pool::BufferPool, record::Stamp};
//!
//! let (accumulator, mut drainer) = CasAccumulator::new(Settings::default(), BufferPool::new(32 << 20));
//! let mut writer = accumulator.add_topic("orders", 4)?;
//! let delivery = writer.try_append(2, &Record::new("shipped"), &Now::read())?.delivery();
//!
//! let mut batch = drainer.next_batch().expect("the linger ends");
//! let bytes = batch.stamp(Stamp::NONE); // A Kafka v2 batch: send it, then report the reply.
//! batch.complete(Some(40), None);
//! assert_eq!(delivery.wait()?.offset(), Some(40));
//! # Ok::<(), batchwright::Error>(())
//! ```
//!
//! # What all promise
//! - If one append returns before another begins, and both go to one partition, they keep that
//!   order. With lanes that holds within one [`Writer`]; with the others, across all threads.
//! - Appends that wait for a partition are accepted in the order in which they began.
//! - Every accepted record is handed to the drainer once, and gets one result. A refused record
//!   is in no batch.
//! - Buffers never pass the pool's budget, and one partition cannot take all of it.

pub(crate) mod batch;
mod designs;
mod drain;
mod format;
pub mod framed;
#[cfg(any(feature = "producer", test))]
#[cfg_attr(not(feature = "producer"), allow(unused))]
pub(crate) mod host;
mod kafka;
mod lifecycle;
mod results;
mod scratch;
mod settings;
mod storage;
pub(crate) mod topics;
mod writer;

use std::fmt;

pub use batch::SealReason;
pub use designs::any::AccumulatorKind;
pub use drain::drainer::{Drainable, Drainer};
pub use kafka::builder::BatchBuilder;
pub use kafka::sealed_batch::{ReleasedBatch, SealedBatch};
pub use kafka::writer::Writer;
pub use lifecycle::flush::Flush;
pub use results::Delivered;
pub use scratch::{Refusal, Scratch};
pub use settings::Settings;
pub use topics::partition::TopicPartition;
pub use writer::appended::{Appended, Receipt};
pub use writer::delivery::Delivery;

use crate::error::Result;
use crate::pool::BufferPool;
use crate::record::Record;
use crate::sync::Arc;
use crate::time::Now;
use batch::OwnedBatch;
use designs::{Queue, Sharing};
use drain::duty::Duty;
use format::Format;
use kafka::format::KafkaV2;
use kafka::sealed_batch::Observer;
use topics::table::{self, Core};
use writer::RawWriter;

mod sealed {
    use super::{AccumulatorKind, Arc, Core, Drainable, Format, Queue};

    /// Ties an accumulator to its design. Being unnameable, it also seals the public trait.
    pub trait Design: Drainable {
        /// The same design's queue for any format.
        type QueueFor<F: Format>: Queue<Format = F>;
        const NAME: &str;

        fn from_core(core: Arc<Core<Self::Queue>>) -> Self;
        fn core(&self) -> &Arc<Core<Self::Queue>>;

        /// What its queues need to follow the design `kind`, if they can.
        fn following(kind: AccumulatorKind) -> Option<<Self::Queue as Queue>::Common>;
    }
}

/// Gathers Kafka records from many threads into per-partition batches. Clones share the accumulator.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an accumulator of Kafka's records",
    note = "a `Batcher` has no `drain` or `observe`: send its batches by `spawn` or `run`, or take them by `next_batch` or `take_ready`",
    note = "the designs are `CasAccumulator`, `LaneAccumulator` and the like"
)]
pub trait Accumulator:
    sealed::Design
    + Drainable<Batch = SealedBatch, Queue: Queue<Format = KafkaV2>, Context = Option<Observer>>
    + Clone
    + fmt::Debug
    + Send
    + Sync
    + Unpin
    + 'static
{
    /// An empty accumulator, and its one drainer.
    fn new(settings: Settings, pool: BufferPool) -> (Self, Drainer<Self>) {
        build(settings, pool, Sharing::Private, Default::default())
    }

    /// Adds a topic, or adds partitions to it until it has at least `partitions` (at most 200,000),
    /// and returns a writer for it. Other writers carry on meanwhile.
    fn add_topic(&self, name: &str, partitions: u32) -> Result<Writer<Self>> {
        let topic = self
            .core()
            .set_topic(name, |current| current.max(partitions))?;
        Ok(Writer(RawWriter::new(self.core().clone(), topic)))
    }

    /// As [`add_topic`](Self::add_topic), but the count may also fall, as when a topic is created
    /// again. Batches already in the lost partitions are still handed to the drainer.
    fn set_partition_count(&self, name: &str, partitions: u32) -> Result<Writer<Self>> {
        let topic = self.core().set_topic(name, |_| partitions)?;
        Ok(Writer(RawWriter::new(self.core().clone(), topic)))
    }

    /// A writer for a topic that has been added.
    fn writer(&self, topic: &str) -> Result<Writer<Self>> {
        find_writer(self, topic).ok_or_else(|| table::unknown_topic(topic))
    }

    /// One [`Writer::try_append`] by topic name. It makes a writer each time, at several times the
    /// cost of the append: keep one instead where speed matters. These appends keep their order
    /// across threads in every design.
    fn try_append(
        &self,
        topic: &str,
        partition: impl Into<Option<u32>>,
        record: &Record<'_>,
        now: &Now,
    ) -> Result<Delivery> {
        Ok(
            Writer::<Self>(self.writer(topic)?.0.with_sharing(Sharing::Shared))
                .try_append(partition, record, now)?
                .delivery(),
        )
    }

    /// Makes every batch ready, and returns a way to wait for their results.
    fn flush(&self) -> Flush {
        Flush::begin(&self.core().hub)
    }

    /// Refuses further records, turns away appends that wait for memory, and makes every batch
    /// ready. The drainer takes what is left until it [is finished](Drainer::is_finished).
    fn close(&self) {
        self.core().close();
    }

    /// How many accepted records have no result yet. It visits every partition.
    fn queued_records(&self) -> u64 {
        self.core().queued_records()
    }

    /// The pool that its buffers come from.
    fn pool(&self) -> &BufferPool {
        &self.core().pool
    }
}

fn find_writer<A: Accumulator>(accumulator: &A, topic: &str) -> Option<Writer<A>> {
    let entry = accumulator.core().find(topic)?;
    Some(Writer(RawWriter::new(accumulator.core().clone(), entry)))
}

fn build<A: Accumulator>(
    settings: Settings,
    pool: BufferPool,
    sharing: Sharing,
    common: <A::Queue as Queue>::Common,
) -> (A, Drainer<A>) {
    let core = Arc::new(Core::new(settings, pool, (sharing, common), None));
    (A::from_core(core.clone()), Drainer::new(core, None))
}

macro_rules! accumulator {
    ($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident); $following:expr) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(Arc<Core<designs::$module::$queue<KafkaV2>>>);

        impl Accumulator for $name {}

        impl Drainable for $name {
            type Batch = SealedBatch;
            type Queue = designs::$module::$queue<KafkaV2>;
            type Context = Option<Observer>;

            #[inline(always)]
            fn batch(batch: OwnedBatch<KafkaV2>, duty: Duty, observer: &Self::Context) -> SealedBatch {
                SealedBatch::new(batch, duty, observer.clone())
            }
        }

        impl sealed::Design for $name {
            type QueueFor<F: Format> = designs::$module::$queue<F>;
            const NAME: &str = stringify!($name);

            fn from_core(core: Arc<Core<Self::Queue>>) -> Self {
                Self(core)
            }

            fn core(&self) -> &Arc<Core<Self::Queue>> {
                &self.0
            }

            fn following(kind: AccumulatorKind) -> Option<<Self::Queue as Queue>::Common> {
                $following(kind)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0.settings).finish()
            }
        }
    };
}

macro_rules! designs {
    ($($(#[$doc:meta])* pub struct $name:ident($module:ident::$queue:ident, $order:ident);)*) => {$(
        accumulator! {
            $(#[$doc])* pub struct $name($module::$queue);
            |kind: AccumulatorKind| (kind.name() == stringify!($module)).then(Default::default)
        }
    )*};
}

include!("designs/list.rs");

accumulator! {
    /// The design that an [`AccumulatorKind`] names at run time, so that a program holds one type
    /// whichever it is. [`Accumulator::new`] gives CAS, and a producer follows its `accumulator` setting.
    ///
    /// An append costs a comparison or two more than with the design's own type.
    pub struct AnyAccumulator(any::AnyQueue);
    Some
}

impl MergeAccumulator {
    /// Whether this machine has a clock that can order appends. That takes x86-64 Linux that keeps its
    /// own time by the cycle counter, and a counter that moves between any two readings. It is
    /// found out once for the process. Without one, this design is CAS.
    pub fn uses_clock() -> bool {
        crate::sync::clock::is_trusted()
    }
}

impl AnyAccumulator {
    /// As [`Accumulator::new`], in the design `kind`.
    pub fn of_kind(
        kind: AccumulatorKind,
        settings: Settings,
        pool: BufferPool,
    ) -> (Self, Drainer<Self>) {
        build(settings, pool, Sharing::Private, kind)
    }
}
