//! The producer's one door into the accumulators: all that it needs beyond their public API.
#![forbid(unsafe_code)]

use std::task::{Context, Poll, Waker};
use std::time::Instant;

pub(crate) use super::batch::Results;
pub(crate) use super::drain::drainer::Interest;
pub(crate) use super::kafka::admission::check_record;
pub(crate) use super::results::Readers;
pub(crate) use super::topics::waitlist::OnRefusal;
pub(crate) use super::writer::delivery::forked;
pub(crate) use super::writer::waiting::{Limit, Waiting};
pub(crate) use crate::pool::{BOOKKEEPING, Names};

use super::designs::{Queue, Sharing};
use super::results::{Completion, Recipient, Success};
use super::writer::raw;
use super::{
    Accumulator, AccumulatorKind, Appended, Delivered, Delivery, Drainer, SealedBatch, Settings,
    TopicPartition, Writer, build,
};
use crate::error::{Error, ErrorKind, Result};
use crate::pool::{Buffer, BufferPool, Size};
use crate::record::{Record, Stamp, prefetch};
use crate::sync::wait::Wait;
use crate::time::Now;

/// As [`Accumulator::new`], but every writer keeps order across threads unless it is made
/// [into a lane](Writer::into_lane). `kind` is the design that a producer's settings name.
pub(crate) fn new_ordered<A: Accumulator>(
    settings: Settings,
    pool: BufferPool,
    kind: Option<AccumulatorKind>,
) -> Result<(A, Drainer<A>)> {
    let common = kind.map_or(Some(Default::default()), A::following).ok_or_else(|| {
        let message = format!(
            "the setting accumulator names another design than the program's {}: remove one of the two",
            A::NAME
        );
        Error::new(ErrorKind::Config, message)
    })?;
    Ok(build(settings, pool, Sharing::Shared, common))
}

pub(crate) fn find_writer<A: Accumulator>(accumulator: &A, topic: &str) -> Option<Writer<A>> {
    super::find_writer(accumulator, topic)
}

/// Whether an accumulator that follows `kind` can give a writer batches of its own.
pub(crate) fn has_lanes<A: Accumulator>(kind: Option<AccumulatorKind>) -> bool {
    let follows = |kind| A::following(kind).is_some();
    follows(AccumulatorKind::Lanes)
        && (kind == Some(AccumulatorKind::Lanes) || !follows(AccumulatorKind::default()))
}

/// A pool whose errors call its budget and the limit on a wait by these names.
pub(crate) fn named_pool(budget: usize, names: Names) -> BufferPool {
    BufferPool::named(budget, names, None)
}

/// A buffer at once. Only for a caller that will not wait does a failure count as a refusal.
pub(crate) fn take_now(pool: &BufferPool, size: usize, wait: Wait) -> Result<Buffer> {
    match wait {
        Wait::Never => pool.try_take(size),
        Wait::Block | Wait::Async => {
            (pool.take_spare(Size::exactly(size))).ok_or_else(|| pool.out_of_time())
        }
    }
}

/// Keyless records go only to a topic's preferred partitions, while one of those is not stalled.
pub(crate) fn set_preferred(partition: &TopicPartition, is_preferred: bool) {
    partition.0.set_preferred(is_preferred);
}

/// Fetches what taking or finishing a batch of the partition reads of it.
pub(crate) fn prefetch_partition(partition: &TopicPartition) {
    prefetch::whole(&*partition.0);
}

/// Just after a drain, whether a batch that can grow no more is next in the partition.
pub(crate) fn has_sealed<A: Accumulator>(drainer: &Drainer<A>, partition: &TopicPartition) -> bool {
    drainer.is_ready(partition)
}

/// As [`Drainer::pending`], with each partition's slot.
pub(crate) fn pending_slots<A: Accumulator>(
    drainer: &mut Drainer<A>,
    now: Instant,
) -> impl Iterator<Item = (usize, Instant, bool)> {
    drainer.pending_slots(now)
}

/// As [`Drainer::poll_changed`].
pub(crate) fn poll_for<A: Accumulator>(
    drainer: &mut Drainer<A>,
    cx: &Context<'_>,
    interest: Interest,
) -> Poll<()> {
    drainer.poll_for(cx, interest)
}

/// Checks a name against Kafka's rules: 1 to 249 of `a-z A-Z 0-9 . _ -`, and not `.` or `..`.
pub(crate) fn check_topic_name(name: &str) -> Result<()> {
    let illegal = name
        .chars()
        .find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-'));
    let fault = match (name, illegal) {
        ("", _) => "it is empty".into(),
        ("." | "..", _) => "it is reserved".into(),
        (_, Some(c)) => {
            format!("it has {c:?}, and only ASCII letters, digits, '.', '_' and '-' are allowed")
        }
        _ if name.len() > 249 => format!("it has {} characters, and the limit is 249", name.len()),
        _ => return Ok(()),
    };
    let shown: String = name.chars().take(60).collect();
    Err(Error::new(
        ErrorKind::InvalidTopic,
        format!("invalid topic name {shown:?}: {fault}"),
    ))
}

impl<A: Accumulator> Writer<A> {
    /// Lets it have batches of its own, in a design that can give them.
    pub(crate) fn into_lane(self) -> Self {
        Self(self.0.with_sharing(Sharing::Private))
    }

    /// Has nothing that is appended from now on pass the topic's batches, whichever lane it is in.
    pub(crate) fn order_lanes(&self) {
        for partition in self.0.view.topic.partitions().iter() {
            if partition.queue.order_writers() {
                (self.0.view.core).announce(partition, crate::sync::signal::SEALED);
            }
        }
    }

    /// As [`try_append_run`](Self::try_append_run), but a caller that can wait is not refused: none
    /// is appended, for it to [begin](Self::begin_wait) its wait.
    #[inline(always)]
    pub(crate) fn append_now(
        &mut self,
        wait: Wait,
        target: Option<u32>,
        records: &[Record<'_>],
        now: &Now,
    ) -> Result<Appended<'_>> {
        self.0.append((wait, None), target, records, now)
    }

    /// Takes a place for an append to come. `waker` is woken when its turn comes.
    pub(crate) fn begin_wait(
        &mut self,
        target: Option<u32>,
        limit: Limit,
        waker: &Waker,
        now: Instant,
    ) -> Result<Waiting> {
        let partition = target
            .or(self.0.current_target(now))
            .unwrap_or_else(|| self.0.next_target(now));
        self.0.view.reach(partition)?;
        Waiting::begin(&self.0.view, partition, limit, waker)
    }

    pub(crate) fn can_serve(&mut self, waiting: &Waiting) -> bool {
        waiting.is_in(&mut self.0.view)
    }

    pub(crate) fn shared_topic(&self) -> std::sync::Arc<str> {
        self.0.view.topic.name.clone()
    }

    /// Has the drainer make every batch ready.
    pub(crate) fn announce_shortage(&self) {
        self.0.view.core.pool.announce_shortage();
    }

    /// Whether the topic is still open, with `count` partitions.
    #[inline(always)]
    pub(crate) fn is_current(&self, count: u32) -> bool {
        self.0.view.topic.open_count() == count
    }

    /// Appends when the wait allows. Once this is ready, `waiting` must be dropped.
    pub(crate) fn poll_append(
        &mut self,
        waiting: &mut Waiting,
        cx: &std::task::Context<'_>,
        records: &[Record<'_>],
        now: &Now,
    ) -> std::task::Poll<Result<Appended<'_>>> {
        let partition = waiting.partition();
        let polled = waiting.poll(&mut self.0.view, cx, records, now);
        polled.map_ok(|attempt| self.0.appended(raw::Step { partition, attempt }))
    }
}

impl Delivery {
    pub(crate) fn forward_to(self, other: Results) {
        let forward = move |completion: &Completion, result| completion.forward(&result, &other);
        self.leave_to(Recipient::Callback(Box::new(forward)));
    }

    /// No other batch has it while this delivery lives.
    #[inline]
    pub(crate) fn batch_id(&self) -> usize {
        self.completion.id()
    }

    /// For a record that is in no batch yet.
    pub(crate) fn of_detached(results: Results) -> Self {
        Self::new(results, 0).in_this_process()
    }

    /// The result of its batch's record at `index`, if that has come. It does not count as read.
    pub(crate) fn peek_at(&self, index: u32) -> Option<Result<Delivered>> {
        (self.usual_result_of(index).map(Ok))
            .or_else(|| Some(self.completion.result(index)?.map(Success::into_record)))
    }

    /// That record's result, if the whole batch has been acknowledged in the usual way.
    #[inline]
    pub(crate) fn usual_result_of(&self, index: u32) -> Option<Delivered> {
        self.completion.usual_result(index)
    }
}

/// Lets the records of one batch share one [`Delivery`] in a list. A batch that it has forgotten only
/// costs another.
pub(crate) struct RecentBatches(Box<[u32; Self::LEN]>);

impl Default for RecentBatches {
    fn default() -> Self {
        Self(Box::new([0; Self::LEN]))
    }
}

impl RecentBatches {
    const LEN: usize = 1024;

    /// Where the batch `id` is in `batches`. If it is not known to be there, `of` is added.
    #[inline(always)]
    pub fn find_or_add(
        &mut self,
        batches: &mut Vec<Delivery>,
        id: usize,
        of: impl FnOnce() -> Delivery,
    ) -> u32 {
        // Fibonacci hashing, as addresses differ little.
        let hash = (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::LEN.ilog2());
        let at = &mut self.0[hash as usize];
        if (batches.get(*at as usize)).is_none_or(|known| known.batch_id() != id) {
            *at = batches.len() as u32;
            batches.push(of());
        }
        *at
    }
}

impl Appended<'_> {
    /// In a forked child, waiting for it fails.
    #[inline(always)]
    pub(crate) fn delivery_in_this_process(&self) -> Delivery {
        self.delivery().in_this_process()
    }

    /// Equal to [`Delivery::batch_id`] for the records of one batch.
    #[inline]
    pub(crate) fn batch_id(&self) -> usize {
        self.hold().results_id()
    }
}

impl SealedBatch {
    pub(crate) fn completion(&self) -> &Completion {
        &self.duty.results
    }

    /// Adds the whole batch, under this stamp, to `out`.
    pub(crate) fn stamp_into(&mut self, stamp: Stamp, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.expose_header(stamp));
        out.extend_from_slice(self.body());
    }

    /// Fetches its first bytes. The processor finds the rest by itself.
    pub(crate) fn prefetch_bytes(&self) {
        prefetch::whole(self.body().chunks(2048).next().unwrap_or_default());
    }

    #[cfg(feature = "producer")]
    pub(crate) fn prefetch_for_result(&self) {
        prefetch::whole(self.completion());
        self.storage().buffer().prefetch_for_drop();
    }
}
