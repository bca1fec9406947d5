//! A batch that has left a batcher and waits for its items' results.
#![forbid(unsafe_code)]

use std::any::{Any, TypeId};
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::{Buf, Bytes};

use super::boundaries::{self, Boundaries};
use super::delivery::Outcomes;
use super::framing::{Envelope, Framing};
use super::item::{self, Framed};
use super::shared::Shared;
use crate::accumulator::batch::{OwnedBatch, SealReason};
use crate::accumulator::drain::duty::Duty;
use crate::accumulator::results::Success;
use crate::accumulator::storage::Storage;
use crate::accumulator::topics::partition::TopicPartition;
use crate::error::{Error, ErrorKind, Result};

/// Items of one stream in their framing, and the duty to give each a result of type `T`.
///
/// End it with [`complete`](Self::complete), [`complete_each`](Self::complete_each) or
/// [`fail`](Self::fail). Dropping it fails its items as [`Abandoned`](ErrorKind::Abandoned). Its
/// buffer returns to the pool once the batch and all the `Bytes` taken from it are gone.
pub struct Batch<F, T = ()> {
    /// `None` once the items have their results.
    contents: Option<Contents>,
    item_count: u32,
    /// Whether its items may have reached the sink.
    pub(super) may_be_written: bool,
    duty: Duty,
    shared: Arc<Shared<F>>,
    outcome: PhantomData<fn(T)>,
}

struct Contents {
    storage: Storage,
    body: Range<usize>,
    /// Where the header starts, once it and the trailer have been written.
    start: Option<usize>,
    boundaries: Boundaries,
}

impl Contents {
    fn body(&self) -> &[u8] {
        &self.storage.as_ref()[self.body.clone()]
    }
}

/// A batch's bytes, and what it takes to find the items in them.
pub(super) struct Wrapped {
    pub bytes: Bytes,
    pub body: Range<usize>,
    pub boundaries: Boundaries,
}

impl<F: Framing, T: Send + Sync + 'static> Batch<F, T> {
    pub(super) fn new(mut batch: OwnedBatch<Framed>, duty: Duty, shared: Arc<Shared<F>>) -> Self {
        let (start, end) = (item::bounds_of(&duty.partition).header_len, batch.len());
        let item_count = batch.count();
        let appended = &mut batch.buffer.bytes_mut()[start..end];
        let (boundaries, len) = Boundaries::take_from(&shared.framing, appended, item_count);
        // Every item was written with the separator behind it.
        let body = start..start + len - F::SEPARATOR.len();
        Self {
            contents: Some(Contents {
                storage: Storage::pooled(batch.buffer, body.end),
                body,
                start: None,
                boundaries,
            }),
            item_count,
            may_be_written: false,
            duty,
            shared,
            outcome: PhantomData,
        }
    }

    /// The whole batch, contiguous and ready to send. The first call writes the header and trailer
    /// round the items, which stay where they are. Later calls give the same bytes.
    pub fn bytes(&mut self) -> Bytes {
        let bytes = self.wrap().bytes;
        self.may_be_written = true;
        bytes
    }

    pub(super) fn wrap(&mut self) -> Wrapped {
        let contents = self
            .contents
            .as_mut()
            .expect("finishing consumes the batch");
        let start = contents.start.unwrap_or_else(|| {
            let mut envelope = Envelope {
                stream: self.duty.partition.topic(),
                item_count: self.item_count,
                body: contents.body(),
                header: Vec::new(),
                trailer: Vec::new(),
            };
            self.shared.framing.wrap(&mut envelope);
            let Envelope {
                header, trailer, ..
            } = envelope;
            let whole = (contents.storage).surround(contents.body.clone(), &header, &trailer);
            contents.body = whole.start + header.len()..whole.end - trailer.len();
            *contents.start.insert(whole.start)
        });
        let mut bytes = contents.storage.share();
        bytes.advance(start);
        Wrapped {
            bytes,
            body: contents.body.start - start..contents.body.end - start,
            boundaries: contents.boundaries.clone(),
        }
    }

    /// Its items as they were appended, in order. The framing must [keep](Framing::KEEPS_ITEMS) them.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        let contents = self.contents();
        contents.boundaries.items::<F>(contents.body())
    }

    /// Moves the items that `choose` picks, by index in this batch, to a batch of their own. Both keep
    /// their order and their items' results, and each gets its own header and trailer. The framing must
    /// [keep](Framing::KEEPS_ITEMS) its items.
    ///
    /// `None`, with nothing changed, if it picks all or none. To halve a batch that a server finds too
    /// large: `batch.split_off(|index| index >= count / 2)`.
    pub fn split_off(&mut self, choose: impl FnMut(usize) -> bool) -> Option<Self> {
        boundaries::require::<F>();
        self.try_split_off(choose)
    }

    /// `None` too if the framing does not keep its items.
    pub(super) fn try_split_off(&mut self, choose: impl FnMut(usize) -> bool) -> Option<Self> {
        let chosen = Vec::from_iter((0..self.item_count as usize).map(choose));
        let item_count = chosen.iter().filter(|it| **it).count() as u32;
        if !F::KEEPS_ITEMS || item_count == 0 || item_count == self.item_count {
            return None;
        }
        let (whole, bounds) = (self.contents(), item::bounds_of(&self.duty.partition));
        let [kept, moved] = [false, true].map(|side| {
            let (mut bytes, keep) = (vec![0; bounds.header_len], |at| chosen[at] == side);
            let boundaries = whole.boundaries.select::<F>(whole.body(), keep, &mut bytes);
            let body = bounds.header_len..bytes.len();
            bytes.resize(body.end + bounds.trailer_len, 0);
            bytes.shrink_to_fit();
            Some(Contents {
                storage: whole.storage.piece(bytes),
                body,
                start: None,
                boundaries,
            })
        });
        self.contents = kept;
        self.item_count -= item_count;
        self.shared.figures.counts.splits.add(1);
        Some(Self {
            contents: moved,
            item_count,
            duty: self.duty.split_off(&chosen),
            shared: self.shared.clone(),
            ..*self
        })
    }

    /// Gives every item this result, of which each reader gets a clone. Callbacks run here, on this
    /// thread. The result is dropped with its last reader, or by the drainer if a writer kept it longer.
    pub fn complete(mut self, outcome: T) {
        (self.shared.figures.counts.delivered_items).add(self.item_count.into());
        let is_unit = TypeId::of::<T>() == TypeId::of::<()>();
        let outcomes =
            (!is_unit).then(|| Arc::new(Outcomes::All(outcome)) as Arc<dyn Any + Send + Sync>);
        self.finish(Ok(Success::Item(outcomes, 0)));
    }

    /// Gives each item a result of its own, by its index in the batch.
    pub fn complete_each(self, outcome: impl FnMut(usize) -> T) {
        let each = (0..self.item_count as usize).map(outcome).map(Ok).collect();
        self.finish_each(each);
    }

    /// There must be one for each item.
    pub(super) fn finish_each(mut self, each: Vec<Result<T>>) {
        let (figures, mut delivered) = (&self.shared.figures, 0);
        for result in &each {
            match result {
                Ok(_) => delivered += 1,
                Err(error) => figures.count_failure(error, 1),
            }
        }
        figures.counts.delivered_items.add(delivered);
        self.finish(Ok(Success::Item(Some(Arc::new(Outcomes::Each(each))), 0)));
    }
}

impl<F, T> Batch<F, T> {
    /// The stream that it is for.
    pub fn stream(&self) -> &str {
        self.duty.partition.topic()
    }

    pub(super) fn partition(&self) -> &TopicPartition {
        &self.duty.partition
    }

    /// The number of items, at least one.
    pub fn item_count(&self) -> u32 {
        self.item_count
    }

    /// When its first item was appended, by the pool's [clock](crate::pool::Timer).
    pub fn opened_at(&self) -> Instant {
        self.duty.opened_at()
    }

    /// Why it took no more items.
    pub fn seal_reason(&self) -> SealReason {
        self.duty.reason
    }

    /// Fails every item. Say with [`Error::with_may_be_written`] if they may have arrived anyway.
    pub fn fail(mut self, error: Error) {
        self.finish(Err(error));
    }

    fn contents(&self) -> &Contents {
        self.contents
            .as_ref()
            .expect("finishing consumes the batch")
    }

    /// Memory goes back before callbacks run, so that they can append; flushes are released last.
    fn finish(&mut self, first: Result<Success>) {
        let figures = &self.shared.figures;
        figures.counts.batches.add(1);
        figures.counts.bytes.add(self.contents().body.len() as u64);
        if let Err(error) = &first {
            figures.count_failure(error, self.item_count);
        }
        self.contents = None;
        (self.duty).discharge(self.item_count, |results, members| {
            results.resolve_items(members, first)
        });
    }
}

impl<F, T> Drop for Batch<F, T> {
    fn drop(&mut self) {
        if self.contents.is_some() {
            let message = format!(
                "a batch for {:?} was dropped before it had a result",
                self.stream()
            );
            let error = Error::new(ErrorKind::Abandoned, message);
            self.finish(Err(error.with_may_be_written(self.may_be_written)));
        }
    }
}

impl<F, T> fmt::Debug for Batch<F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("stream", &self.stream())
            .field("items", &self.item_count)
            .finish_non_exhaustive()
    }
}
