//! Appends that name their stream, through the thread's cached writers.
#![forbid(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::delivery::{Appended, Delivery};
use super::framing::Framing;
use super::item::{Framed, Item, Items};
use super::shared::Shared;
use super::stream_writer::StreamWriter;
use super::thread_caches::{Entry, ThreadCaches};
use crate::accumulator::batch::{Attempt, Events};
use crate::accumulator::designs::{Queue, Sharing};
use crate::accumulator::topics::directory::quick_hash;
use crate::accumulator::topics::table::Core;
use crate::accumulator::writer::Waits;
use crate::accumulator::{Accumulator, CasAccumulator};
use crate::error::{ErrorKind, Result};
use crate::sync::Arc;

/// None of them is a keeper, so their streams may have been forgotten.
pub(super) type Writers<Q> = ThreadCaches<StreamWriter<Q>>;

/// A writer that is out of its cache until this is dropped. Being two words, it moves in registers.
pub(super) struct Loan<'b, Q: Queue> {
    writers: &'b Writers<Q>,
    /// `None` only as it is dropped.
    entry: Option<Box<Entry<StreamWriter<Q>>>>,
}

impl<'b, Q: Queue<Format = Framed>> Loan<'b, Q> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(
        writers: &'b Writers<Q>,
        core: &Arc<Core<Q>>,
        shared: &Shared<impl Framing>,
        stream: &str,
    ) -> Result<Self> {
        let hash = quick_hash(stream);
        let entry = match writers.take(hash) {
            Some(entry) if entry.writer.stream() == stream => entry,
            other => Self::entry_for(writers, (stream, hash), other, core, shared)?,
        };
        let entry = Some(entry);
        Ok(Self { writers, entry })
    }

    #[inline(never)]
    fn entry_for(
        writers: &Writers<Q>,
        (stream, hash): (&str, u64),
        replaced: Option<Box<Entry<StreamWriter<Q>>>>,
        core: &Arc<Core<Q>>,
        shared: &Shared<impl Framing>,
    ) -> Result<Box<Entry<StreamWriter<Q>>>> {
        match replaced {
            Some(mut entry) => entry.writer.move_to(shared, stream).map(|()| entry),
            None => StreamWriter::of_any(core, shared, stream, Sharing::Shared)
                .map(|writer| writers.new_entry(writer, hash)),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn framed<'i>(
        &'i mut self,
        framing: &impl Framing,
        item: &'i [u8],
    ) -> Result<(&'i mut StreamWriter<Q>, Item<'i>)> {
        let entry = self.entry.as_deref_mut().expect("it is not being dropped");
        let frame = entry.frame.get_or_insert_default();
        Ok((&mut entry.writer, Item::new(framing, frame, item)?))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn append<T, A: Accumulator<QueueFor<Framed> = Q>>(
        mut self,
        shared: &Shared<impl Framing>,
        item: &[u8],
        how: Waits,
    ) -> Result<AppendedByName<'b, T, A>> {
        let (writer, item) = self.framed(&shared.framing, item)?;
        let steady = writer.join_cached(item.into());
        // It returns by itself, or its attempt would go through memory.
        if steady.has_appended() {
            return Ok(AppendedByName::new(self, steady));
        }
        let attempt = Self::append_slowly(writer, shared, item.into(), how, steady.events)?;
        Ok(AppendedByName::new(self, attempt))
    }

    #[inline(never)]
    fn append_slowly(
        writer: &mut StreamWriter<Q>,
        shared: &Shared<impl Framing>,
        item: Items<'_>,
        how: Waits,
        events: Events,
    ) -> Result<Attempt> {
        let joined = writer.join(item, events);
        let mut placed = Ok(joined);
        while needs_room(&placed) {
            // Or the stream could be forgotten under an append that waits, and a later one pass it.
            writer.keep(shared)?;
            placed = writer.make_room(&shared.refusals, how, item);
        }
        writer.stop_keeping();
        Ok(placed?.after(joined.events))
    }

    pub async fn append_async(
        &mut self,
        shared: &Shared<impl Framing>,
        item: &[u8],
        timeout: Duration,
    ) -> Result<Attempt> {
        let (writer, item) = self.framed(&shared.framing, item)?;
        let steady = writer.join_cached(item.into());
        if steady.has_appended() {
            return Ok(steady);
        }
        let joined = writer.join(item.into(), steady.events);
        let mut placed = Ok(joined);
        while needs_room(&placed) {
            writer.keep(shared)?;
            placed = (writer.make_room_async(&shared.refusals, timeout, item.into())).await;
        }
        writer.stop_keeping();
        Ok(placed?.after(joined.events))
    }
}

#[inline(always)]
fn needs_room(placed: &Result<Attempt>) -> bool {
    match placed {
        Ok(attempt) => !attempt.has_appended(),
        // `Drainer::retire_topic` takes even a stream that has a keeper.
        Err(error) => error.kind() == ErrorKind::UnknownTopic,
    }
}

impl<Q: Queue> Drop for Loan<'_, Q> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(mut entry) = self.entry.take() {
            entry.writer.stop_keeping();
            self.writers.put_back(entry);
        }
    }
}

/// A successful append that named its stream. Ignoring it costs nothing.
pub struct AppendedByName<'b, T = (), A: Accumulator = CasAccumulator> {
    loan: Loan<'b, A::QueueFor<Framed>>,
    attempt: Attempt,
    outcome: PhantomData<fn() -> T>,
}

impl<'b, T, A: Accumulator> AppendedByName<'b, T, A> {
    #[inline(always)]
    pub(super) fn new(loan: Loan<'b, A::QueueFor<Framed>>, attempt: Attempt) -> Self {
        Self {
            loan,
            attempt,
            outcome: PhantomData,
        }
    }

    #[inline]
    fn appended(&self) -> Appended<'_, T> {
        let hold = self.loan.entry.as_ref().and_then(|it| it.writer.hold());
        Appended::new(hold, self.attempt)
    }

    /// The item's result, to come.
    #[inline]
    pub fn delivery(&self) -> Delivery<T> {
        self.appended().delivery()
    }

    /// As [`Appended::filled_batch`].
    #[inline]
    pub fn filled_batch(&self) -> bool {
        self.appended().filled_batch()
    }
}

impl<T, A: Accumulator> fmt::Debug for AppendedByName<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.appended().fmt(f)
    }
}
