//! A batch that has left a batcher and waits for its items' results.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::delivery::Outcomes;
use super::framing::{Envelope, Framing};
use super::item::Framed;
use crate::accumulator::batch::{OwnedBatch, SealReason};
use crate::accumulator::drain::duty::Duty;
use crate::accumulator::results::Delivered;
use crate::error::{Error, ErrorKind, Result};
use crate::pool::Buffer;

/// Items of one stream in their framing, and the duty to give each a result of type `T`.
///
/// End it with [`complete`](Self::complete), [`complete_each`](Self::complete_each) or
/// [`fail`](Self::fail). Dropping it fails its items as [`Abandoned`](ErrorKind::Abandoned). Its
/// buffer returns to the pool once the batch and all the `Bytes` taken from it are gone.
pub struct Batch<F, T = ()> {
    contents: Contents,
    item_count: u32,
    duty: Duty,
    framing: Arc<F>,
    outcome: PhantomData<fn(T)>,
}

enum Contents {
    /// Only this range of the buffer has been written.
    Bare(Buffer, Range<usize>),
    /// These bytes have been handed out, and so may have been sent.
    Wrapped(Bytes),
    Finished,
}

/// Keeps a buffer charged to the pool while its bytes, or a copy of them, are in use.
struct Owner {
    buffer: Buffer,
    view: View,
}

enum View {
    InPlace(Range<usize>),
    Copied(Vec<u8>),
}

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        match &self.view {
            View::InPlace(range) => &self.buffer.bytes()[range.clone()],
            View::Copied(bytes) => bytes,
        }
    }
}

impl<F: Framing, T: Send + Sync + 'static> Batch<F, T> {
    pub(super) fn new(batch: OwnedBatch<Framed>, duty: Duty, framing: Arc<F>) -> Self {
        // Every item was written with the separator behind it.
        let body = batch.first_mark as usize..batch.len() - F::SEPARATOR.len();
        Self {
            item_count: batch.count(),
            contents: Contents::Bare(batch.buffer, body),
            duty,
            framing,
            outcome: PhantomData,
        }
    }

    /// The whole batch, contiguous and ready to send. The first call writes the header and trailer
    /// round the items, which stay where they are. Later calls give the same bytes.
    pub fn bytes(&mut self) -> Bytes {
        if let Contents::Bare(buffer, body) = &mut self.contents {
            let mut envelope = Envelope {
                stream: self.duty.partition.topic(),
                item_count: self.item_count,
                body: &buffer.bytes()[body.clone()],
                header: Vec::new(),
                trailer: Vec::new(),
            };
            self.framing.wrap(&mut envelope);
            let Envelope {
                header, trailer, ..
            } = envelope;
            let view = surround(buffer.bytes_mut(), body.clone(), &header, &trailer);
            if let Contents::Bare(buffer, _) =
                std::mem::replace(&mut self.contents, Contents::Finished)
            {
                self.contents = Contents::Wrapped(Bytes::from_owner(Owner { buffer, view }));
            }
        }
        match &self.contents {
            Contents::Wrapped(bytes) => bytes.clone(),
            _ => unreachable!("finishing consumes the batch"),
        }
    }

    /// Gives every item this result, of which each reader gets a clone. Callbacks run here, on this
    /// thread. The result is dropped with its last reader, or by the drainer if a writer kept it longer.
    pub fn complete(self, outcome: T) {
        self.complete_with(Outcomes::All(outcome));
    }

    /// Gives each item a result of its own, by its index in the batch.
    pub fn complete_each(self, outcome: impl FnMut(usize) -> T) {
        let each = (0..self.item_count as usize).map(outcome).collect();
        self.complete_with(Outcomes::Each(each));
    }

    fn complete_with(mut self, outcomes: Outcomes<T>) {
        self.duty.results.set_outcomes(Box::new(outcomes));
        self.finish(Ok(Delivered::Acknowledged {
            partition: self.duty.partition.index(),
            offset: Some(0),
            log_append_time: None,
        }));
    }
}

impl<F, T> Batch<F, T> {
    /// The stream that it is for.
    pub fn stream(&self) -> &str {
        self.duty.partition.topic()
    }

    /// The number of items, at least one.
    pub fn item_count(&self) -> u32 {
        self.item_count
    }

    /// When its first item was appended.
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

    /// Memory goes back before callbacks run, so that they can append; flushes are released last.
    fn finish(&mut self, result: Result<Delivered>) {
        self.contents = Contents::Finished;
        self.duty.discharge(self.item_count, None, &result);
    }
}

fn surround(bytes: &mut [u8], body: Range<usize>, header: &[u8], trailer: &[u8]) -> View {
    let end = body.end + trailer.len();
    match body.start.checked_sub(header.len()) {
        Some(start) if end <= bytes.len() => {
            bytes[start..body.start].copy_from_slice(header);
            bytes[body.end..end].copy_from_slice(trailer);
            View::InPlace(start..end)
        }
        _ => View::Copied([header, &bytes[body], trailer].concat()),
    }
}

impl<F, T> Drop for Batch<F, T> {
    fn drop(&mut self) {
        let may_be_written = match self.contents {
            Contents::Bare(..) => false,
            Contents::Wrapped(_) => true,
            Contents::Finished => return,
        };
        let message = format!(
            "a batch for {:?} was dropped before it had a result",
            self.stream()
        );
        self.finish(Err(
            Error::new(ErrorKind::Abandoned, message).with_may_be_written(may_be_written)
        ));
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
