//! The bounded queue of accepted records from one sender to one reader.
//!
//! The sender adds to a chunk under a lock, and the reader swaps that for the chunk that it has
//! used up. Records of one batch share one [`Delivery`], so a record touches no reference count,
//! and taking the lock is its only atomic read-modify-write.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use crate::accumulator::host::RecentBatches;
use crate::accumulator::{Appended, Delivered, Delivery};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{AppendLock, AtomicBool, AtomicU64, CachePadded, Ordering, wait};

/// Room is offered to a waiting sender in this many steps, as each offer costs a fence.
const OFFERS_A_CAPACITY: usize = 64;

struct Entry<T> {
    value: T,
    /// In the chunk's `batches`.
    batch: u32,
    /// In the batch.
    index: u32,
}

struct Chunk<T> {
    entries: VecDeque<Entry<T>>,
    batches: Vec<Delivery>,
}

impl<T> Default for Chunk<T> {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            batches: Vec::new(),
        }
    }
}

struct State<T> {
    chunk: Chunk<T>,
    is_ended: bool,
    reader: Option<Waker>,
    sender: Option<Waker>,
}

struct Shared<T> {
    state: CachePadded<AppendLock<State<T>>>,
    room: CachePadded<Room>,
    /// Relaxed: a sender that would wait reads it after taking the lock, and a record that slips past it
    /// is like one sent just before.
    is_unread: AtomicBool,
}

struct Room {
    /// Relaxed: it publishes nothing else.
    read: AtomicU64,
    /// To offer room, the reader stores `read` and swaps this with Release. Before it waits, a sender
    /// swaps this with Acquire and loads `read`. So it sees the room, or the reader sees that it waits.
    sender_waits: AtomicBool,
}

pub fn new<T>(capacity: usize) -> (Tail<T>, Head<T>) {
    let state = State {
        chunk: Chunk::default(),
        is_ended: false,
        reader: None,
        sender: None,
    };
    let shared = Arc::new(Shared {
        state: CachePadded::new(AppendLock::new(state)),
        room: CachePadded::new(Room {
            read: AtomicU64::new(0),
            sender_waits: AtomicBool::new(false),
        }),
        is_unread: AtomicBool::new(false),
    });
    let tail = Tail {
        shared: shared.clone(),
        // No chunk then has more batches than an entry can name.
        capacity: (capacity as u64).min(u32::MAX.into()),
        pushed: 0,
        read: 0,
        recent: RecentBatches::default(),
        reader: None,
    };
    let head = Head {
        shared,
        chunk: Chunk::default(),
        read: 0,
        offered: 0,
        step: (capacity / OFFERS_A_CAPACITY).max(1) as u64,
        awaited: None,
    };
    (tail, head)
}

/// The sender's end.
pub struct Tail<T> {
    shared: Arc<Shared<T>>,
    capacity: u64,
    pushed: u64,
    /// As last seen.
    read: u64,
    recent: RecentBatches,
    /// Taken by a push, which may run under a lock of the producer's.
    reader: Option<Waker>,
}

impl<T> Tail<T> {
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Whether a record may be pushed now. It asks the reader only if it has to.
    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        if self.pushed - self.read == self.capacity {
            self.read = self.shared.room.read.load(Ordering::Relaxed);
        }
        self.pushed - self.read < self.capacity && !self.shared.is_unread.load(Ordering::Relaxed)
    }

    /// Ready when a record may be pushed, or never will be.
    pub fn poll_room(&mut self, cx: &Context<'_>) -> Poll<Result<()>> {
        if self.has_room() {
            return Poll::Ready(Ok(()));
        }
        let waker = cx.waker().clone();
        let _dropped_after_the_lock = self.shared.state.lock().sender.replace(waker);
        if self.shared.is_unread.load(Ordering::Relaxed) {
            let message = "the result stream has been dropped, so nobody would hear of this record";
            return Poll::Ready(Err(Error::new(ErrorKind::Closed, message)));
        }
        self.shared.room.sender_waits.swap(true, Ordering::Acquire);
        match self.has_room() {
            true => Poll::Ready(Ok(())),
            false => Poll::Pending,
        }
    }

    /// There is room. Call [`wake_reader`](Self::wake_reader) afterwards.
    #[inline(always)]
    pub fn push(&mut self, value: T, appended: &Appended<'_>) {
        let place = (appended.batch_id(), appended.receipt().index);
        self.push_at(value, place, || appended.delivery_in_this_process());
    }

    /// As [`push`](Self::push), for a record that already has a delivery.
    pub fn push_delivery(&mut self, value: T, delivery: Delivery) {
        self.push_at(value, (delivery.batch_id(), delivery.index()), || delivery);
    }

    #[inline(always)]
    fn push_at(&mut self, value: T, (id, index): (usize, u32), of: impl FnOnce() -> Delivery) {
        let mut state = self.shared.state.lock();
        let Chunk { entries, batches } = &mut state.chunk;
        let batch = self.recent.find_or_add(batches, id, of);
        entries.push_back(Entry {
            value,
            batch,
            index,
        });
        if state.reader.is_some() {
            self.reader = state.reader.take();
        }
        self.pushed += 1;
    }

    #[inline(always)]
    pub fn wake_reader(&mut self) {
        if self.reader.is_some() {
            wait::wake_all(self.reader.take());
        }
    }

    /// Nothing more will be pushed.
    pub fn end(&mut self) {
        let mut state = self.shared.state.lock();
        state.is_ended = true;
        let reader = state.reader.take();
        drop(state);
        wait::wake_all(reader);
    }
}

impl<T> Drop for Tail<T> {
    fn drop(&mut self) {
        self.end();
    }
}

/// The reader's end.
pub struct Head<T> {
    shared: Arc<Shared<T>>,
    chunk: Chunk<T>,
    read: u64,
    /// `read` at the last offer of room.
    offered: u64,
    step: u64,
    /// The first entry's own delivery, which keeps its place among the batch's waiters.
    awaited: Option<Delivery>,
}

impl<T> Head<T> {
    /// The next result. Only one that is not at hand, or not the usual one, goes by `otherwise`.
    #[inline(always)]
    pub fn pop_usual_or<R>(
        &mut self,
        wrap: impl FnOnce((T, Result<Delivered>)) -> R,
        otherwise: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let usual = |batches: &[Delivery], entry: &Entry<T>| {
            batches[entry.batch as usize].usual_result_of(entry.index)
        };
        // It is made twice, as a result that is kept across the pop goes by way of memory.
        if (self.chunk.entries.front()).is_some_and(|it| usual(&self.chunk.batches, it).is_some())
            && let Some(first) = self.pop()
        {
            let delivered = usual(&self.chunk.batches, &first).expect("a result is final");
            return wrap((first.value, Ok(delivered)));
        }
        otherwise(self)
    }

    #[inline(never)]
    pub fn poll_pop(&mut self, cx: &mut Context<'_>) -> Poll<Option<(T, Result<Delivered>)>> {
        let next = self.poll_first(cx);
        if next.is_pending() && self.read > self.offered {
            self.offer_room();
        }
        next
    }

    fn poll_first(&mut self, cx: &mut Context<'_>) -> Poll<Option<(T, Result<Delivered>)>> {
        if self.chunk.entries.is_empty() {
            ready!(self.poll_refill(cx));
        }
        let Some(first) = self.chunk.entries.front() else {
            return Poll::Ready(None);
        };
        let batch = &self.chunk.batches[first.batch as usize];
        let awaited = (self.awaited).get_or_insert_with(|| batch.sibling(first.index));
        let result = ready!(Pin::new(awaited).poll(cx));
        Poll::Ready(self.pop_with(result))
    }

    /// Takes the first entry, if there is one, whatever has become of its record.
    pub fn pop_with(&mut self, result: Result<Delivered>) -> Option<(T, Result<Delivered>)> {
        Some((self.pop()?.value, result))
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Entry<T>> {
        let first = self.chunk.entries.pop_front()?;
        self.awaited = None;
        self.read += 1;
        self.shared.room.read.store(self.read, Ordering::Relaxed);
        if self.read - self.offered >= self.step {
            self.offer_room();
        }
        Some(first)
    }

    #[inline(never)]
    fn offer_room(&mut self) {
        self.offered = self.read;
        if self.shared.room.sender_waits.swap(false, Ordering::Release) {
            self.wake_sender();
        }
    }

    /// Ready with entries, or with none at the end.
    fn poll_refill(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.chunk.batches.clear();
        let mut waker = Some(cx.waker().clone());
        let mut state = self.shared.state.lock();
        std::mem::swap(&mut state.chunk, &mut self.chunk);
        if !self.chunk.entries.is_empty() || state.is_ended {
            return Poll::Ready(());
        }
        // Swapped, so that a replaced waker is dropped after the lock.
        std::mem::swap(&mut state.reader, &mut waker);
        Poll::Pending
    }

    #[cold]
    fn wake_sender(&self) {
        let sender = self.shared.state.lock().sender.take();
        wait::wake_all(sender);
    }
}

impl<T> Drop for Head<T> {
    fn drop(&mut self) {
        self.shared.is_unread.store(true, Ordering::Relaxed);
        let _dropped_after_the_lock = std::mem::take(&mut self.shared.state.lock().chunk);
        self.wake_sender();
    }
}
