//! The parts whose interleavings are searched only by the models that ask. Each would multiply every
//! model's schedules. In the others their atomics are std's, and so take no turn and order nothing.

use std::cell::{Cell, RefCell};
use std::panic::Location;

pub type Parts = u8;

/// The budget's word and the free lists.
pub const POOL: Parts = 1;
/// What flush, close and retirement go by.
pub const TICKETS: Parts = 2;
/// Reference counts, and the reuse of what they guard.
pub const COUNTS: Parts = 4;
/// A lock that still seems held after its release.
pub const STALE_TRIES: Parts = 8;

const FILES: [(&str, Parts); 4] = [
    ("/src/pool/", POOL),
    ("/tickets.rs", TICKETS),
    ("/gate.rs", TICKETS),
    ("/pile.rs", COUNTS),
];

thread_local! {
    /// All of a model's threads run on one real thread.
    static SEARCHED: Cell<Parts> = const { Cell::new(0) };
    /// Files' parts, by the address of the name. To search it each time took a tenth of a model's time.
    static KNOWN: RefCell<Vec<(*const u8, Parts)>> = const { RefCell::new(Vec::new()) };
}

pub fn search(parts: Parts) {
    SEARCHED.set(parts);
}

pub fn is_searched(part: Parts) -> bool {
    SEARCHED.get() & part != 0
}

/// By the file that the call comes from.
#[track_caller]
pub fn is_caller_searched() -> bool {
    let caller = Location::caller().file();
    let part = KNOWN.with_borrow_mut(|known| {
        match known.binary_search_by_key(&caller.as_ptr(), |(name, _)| *name) {
            Ok(index) => known[index].1,
            Err(index) => {
                let found = FILES.iter().find(|(file, _)| caller.contains(file));
                known.insert(index, (caller.as_ptr(), found.map_or(0, |it| it.1)));
                known[index].1
            }
        }
    });
    part == 0 || is_searched(part)
}
