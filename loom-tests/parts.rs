//! The parts whose interleavings are searched only by the models that ask. Each would multiply every
//! model's schedules. In the others their atomics are std's, and so take no turn and order nothing.

use std::cell::Cell;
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
    (FILES.iter()).all(|(file, part)| is_searched(*part) || !caller.contains(file))
}
