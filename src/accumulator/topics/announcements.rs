//! Tells the drainer which partitions to look at, so that it never scans the idle ones.
//!
//! A partition has two bits in a word, a word has one in its page's summary, and a page has one, which
//! every 32nd shares, in the signal. An announcer sets all three, so one that is paused part way holds
//! up only its own partition.
#![forbid(unsafe_code)]

use crate::sync::signal::{NOTES_SHIFT, OPENED, SEALED, Signal};
use crate::sync::{AtomicU64, Ordering, Table, WORDS_PER_PAGE};

const SLOTS_PER_WORD: usize = 32;
const SLOTS_PER_PAGE: usize = SLOTS_PER_WORD * WORDS_PER_PAGE;
const PAGE_BITS: usize = 64 - NOTES_SHIFT as usize;
const BOTH: u64 = OPENED | SEALED;
const _: () = assert!(BOTH == 3);

pub(crate) struct Announcements(Table<Page>);

#[repr(C, align(64))]
struct Page {
    summary: AtomicU64,
    /// The events for which the drainer is already due to look at each slot.
    words: [AtomicU64; WORDS_PER_PAGE],
}

impl Announcements {
    pub fn new() -> Self {
        Self(Table::new())
    }

    /// Before any partition has the slot.
    pub fn provide_for(&self, slot: usize) {
        self.0.get_or_make(slot / SLOTS_PER_PAGE, |_| Page {
            summary: AtomicU64::new(0),
            words: std::array::from_fn(|_| AtomicU64::new(0)),
        });
    }

    /// The slot's page, its word there, and the shift of its bits.
    #[inline(always)]
    fn locate(&self, slot: usize) -> (&Page, usize, usize) {
        let page = self
            .0
            .get(slot / SLOTS_PER_PAGE)
            .expect("it was provided for");
        (
            page,
            slot / SLOTS_PER_WORD % WORDS_PER_PAGE,
            slot % SLOTS_PER_WORD * 2,
        )
    }

    /// Makes sure that the drainer looks at the slot, with the urgency of `event`.
    #[inline]
    pub fn announce(&self, slot: usize, event: u64, signal: &Signal) {
        let (page, word, shift) = self.locate(slot);
        // Release: if an announcement is already due and we add none, the drainer's clearing of
        // these bits is what shows it our batch.
        let already = page.words[word].fetch_or(event << shift, Ordering::Release) >> shift;
        if already & (event | SEALED) == 0 {
            // Release shows those bits to `collect`.
            page.summary.fetch_or(1 << word, Ordering::Release);
            signal.raise(event | 1 << (NOTES_SHIFT as usize + slot / SLOTS_PER_PAGE % PAGE_BITS));
        }
    }

    /// Adds to `slots` those that have been announced, given what the signal said. They stay
    /// announced, and their writers quiet, until they are [cleared](Self::clear).
    pub fn collect(&self, signalled: u64, slots: &mut Vec<usize>) {
        for first in ones(signalled >> NOTES_SHIFT) {
            let pages = (first..)
                .step_by(PAGE_BITS)
                .map_while(|at| Some((at, self.0.get(at)?)));
            for (at, page) in pages {
                // Acquire pairs with `announce`.
                for word in ones(page.summary.swap(0, Ordering::Acquire)) {
                    let bits = page.words[word].load(Ordering::Relaxed);
                    let first = at * SLOTS_PER_PAGE + word * SLOTS_PER_WORD;
                    slots.extend(
                        ones((bits | bits >> 1) & (u64::MAX / BOTH)).map(|bit| first + bit / 2),
                    );
                }
            }
        }
    }

    /// Keeps the slot's writers quiet until it is [cleared](Self::clear).
    #[inline]
    pub fn mute(&self, slot: usize) {
        let (page, word, shift) = self.locate(slot);
        // Relaxed: it publishes nothing, and `clear` acquires what they do meanwhile.
        page.words[word].fetch_or(BOTH << shift, Ordering::Relaxed);
    }

    /// Returns whether the slot was announced. If so, the caller must look at it again.
    #[inline]
    pub fn clear(&self, slot: usize) -> bool {
        let (page, word, shift) = self.locate(slot);
        // Relaxed: an announcement that this misses is yet to be collected.
        let is_announced = page.words[word].load(Ordering::Relaxed) >> shift & BOTH != 0;
        if is_announced {
            // Acquire pairs with `announce`.
            page.words[word].fetch_and(!(BOTH << shift), Ordering::Acquire);
        }
        is_announced
    }
}

/// The positions of the bits that are set.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}
