//! A batch's header: its results and, if many threads fill it, all that they share.
//!
//! It lies outside the pool, so a writer or a delivery that keeps it pins no buffer. Its memory is
//! used again once the last reference has gone.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::Deref;

use super::outcome::Opened;
use super::stripes::Stripes;
use crate::accumulator::results::Completion;
use crate::pool::Buffer;
use crate::record::prefetch;
use crate::sync::counted::{Counted, Recycled, Spares, Unique};
use crate::sync::{self, AtomicBool, AtomicI64, AtomicU8, AtomicU64, UnsafeCell, wait};

type SpareHeaders = Spares<Header>;

sync::declare_per_thread!(mod spares: SpareHeaders);

#[repr(C)]
pub(super) struct Header {
    /// The locked designs keep all of this under their lock.
    pub shared: Option<Segment>,
    pub completion: Completion,
}

/// One buffer of a shared batch. A batch that grows has a header for each, and its results in the
/// first. `claims.rs` has the rules.
///
/// In this order, the first cache line has the count and all else that appends write, and the second
/// all that they read before they claim.
#[repr(C)]
pub(super) struct Segment {
    pub word: AtomicU64,
    pub top_mark: AtomicI64,
    /// The word as it was after the last claim that fitted. Relaxed: the value is the whole message.
    pub end: AtomicU64,
    pub opened: Opened,
    /// What its design counts, if anything.
    pub records_before: u64,

    pub first_mark: i64,
    /// Where records must end in this buffer, and in the batch at its largest.
    pub limit: u32,
    pub ceiling: u32,
    pub max_count: u32,
    /// Which of the two cells still have what they were made with. Relaxed: whoever clears a bit has
    /// sole access to that cell, and seats order the buffer's other uses.
    pub untaken: AtomicU8,
    /// Whether the thread that made it has yet to write its first records.
    pub is_maker_inside: AtomicBool,
    /// As padding, these bytes would be copied with the buffer, in pieces that are slow to load.
    pub filler: u16,
    /// It moves out at hand-over, so a stale hold pins no pool memory.
    pub buffer: UnsafeCell<Option<Buffer>>,
    /// The seats of those who have claimed. Relaxed: each claim publishes it.
    pub seats: AtomicU64,

    /// If it has them, the buffer is their stage, and nobody adds to the word.
    pub stripes: Option<Box<Stripes>>,
    /// The same batch's last buffer, whose records have yet to be copied in front of this one's.
    pub outgrown: Option<Counted<Header>>,
    /// How a design chains it to the header before.
    pub previous: UnsafeCell<Option<Counted<Header>>>,
}

// SAFETY: the cells hold what is `Send` and `Sync`, and are used only as `untaken` says. A stripe's
// slot is used only from its own seat.
unsafe impl Sync for Segment {}

// SAFETY: each live thread has its own.
unsafe impl Recycled for Header {
    #[inline(always)]
    fn own_spares() -> Option<(&'static Spares<Self>, usize)> {
        spares::own().map(|own| (own, spares::len()))
    }

    #[inline(always)]
    fn spares_of(thread: usize) -> Option<&'static Spares<Self>> {
        spares::get(thread)
    }

    #[inline(always)]
    fn prefetch<M>(next_spare: &M) {
        prefetch::whole(next_spare);
    }
}

impl Drop for Segment {
    /// Unlinks in a loop: dropping a long chain recursively would overflow the stack.
    #[inline]
    fn drop(&mut self) {
        let mut link = self.take_previous();
        while let Some(header) = link {
            link = header
                .release(|it| it.shared.as_mut()?.take_previous())
                .flatten();
        }
    }
}

impl Segment {
    #[inline(always)]
    fn take_previous(&mut self) -> Option<Counted<Header>> {
        self.previous.get_mut().take()
    }
}

/// The header that has the batch's results.
#[inline(always)]
pub(super) fn first_of(mut header: &Counted<Header>) -> &Counted<Header> {
    while let Some(outgrown) = header.shared.as_ref().and_then(|it| it.outgrown.as_ref()) {
        header = outgrown;
    }
    header
}

/// Keeps a batch's header, for writers and designs. Its drop runs no code of a user's, so it may
/// happen anywhere.
#[derive(Clone)]
#[repr(transparent)]
pub struct Hold(pub(super) Counted<Header>);

impl Hold {
    /// For a batch that is kept under a lock: one hold for that, and one for its opener.
    #[inline(always)]
    pub fn pair(partition: u32, number: u64) -> [Self; 2] {
        bare(partition, number).share().map(Self)
    }

    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        self.0.address() == other.0.address()
    }

    #[inline(always)]
    pub fn partition(&self) -> u32 {
        self.0.completion.partition
    }

    #[inline(always)]
    pub fn number(&self) -> u64 {
        self.0.completion.number
    }

    /// Equal to [`Results::id`].
    #[inline(always)]
    pub fn results_id(&self) -> usize {
        first_of(&self.0).address()
    }

    #[inline(always)]
    pub fn results(&self) -> Results {
        Results(ManuallyDrop::new(first_of(&self.0).clone()))
    }

    #[inline(always)]
    pub fn into_results(self) -> Results {
        match first_of(&self.0).address() == self.0.address() {
            true => Results(ManuallyDrop::new(self.0)),
            false => self.results(),
        }
    }
}

#[inline(always)]
fn bare(partition: u32, number: u64) -> Unique<Header> {
    Unique::new(|| Header {
        shared: None,
        completion: Completion::new(partition, number),
    })
}

/// Keeps a batch's results, for those who give or read them. If it is the last reference, the users'
/// results and errors are dropped with it.
#[derive(Clone)]
pub struct Results(ManuallyDrop<Counted<Header>>);

impl Results {
    /// For a record that is in no batch yet.
    pub fn detached() -> Self {
        let [only] = bare(0, 0).share();
        Self(ManuallyDrop::new(only))
    }

    /// No other batch has it while this lives.
    #[inline(always)]
    pub fn id(&self) -> usize {
        self.0.address()
    }
}

impl Deref for Results {
    type Target = Completion;

    #[inline(always)]
    fn deref(&self) -> &Completion {
        &self.0.completion
    }
}

impl Drop for Results {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        let header = unsafe { ManuallyDrop::take(&mut self.0) };
        if let Some(Some(details)) = header.release(|it| it.completion.take_details()) {
            wait::isolate(|| drop(details));
        }
    }
}
