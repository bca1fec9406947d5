//! What the second copy of the accumulators is compiled over: the shipped parts, each behind a
//! switch. The switches cost a branch or a pointer, so a variant is compared with
//! [`Variant::Control`], which pays the same, and never with the library itself.

pub mod append_lock;
#[expect(
    clippy::duplicate_mod,
    reason = "this copy drives the other accumulators"
)]
#[path = "../../harness/designs/shipped.rs"]
mod shipped;

#[expect(clippy::duplicate_mod, reason = "the mounted copy is private")]
#[path = "../../../src/sync/backoff.rs"]
mod shipped_backoff;

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use crate as library;
use crate::accumulator::{CasAccumulator, SegmentedAccumulator};
use crate::harness::drive::{Contender, Row};
use crate::harness::latency::Latencies;
use crate::harness::load::Load;
use crate::harness::slice::{Slice, Stop};
use shipped::Shipped;

pub const SEGMENTED: Row = Row::of::<Shipped<SegmentedAccumulator>>("segmented");
pub const CAS: Row = Row::of::<Shipped<CasAccumulator>>("cas");

#[derive(Clone, Copy)]
pub enum Variant {
    Control,
    NoBackoff,
    NoPadding,
    StdMutex,
    ParkingLotMutex,
}

/// Set only while no writer thread exists, so Relaxed.
static CURRENT: AtomicU8 = AtomicU8::new(0);

impl Variant {
    /// `row` is one of this module's.
    pub fn build(self, row: Row, load: &Load) -> Box<dyn Contender> {
        self.select();
        Box::new(Switched(self, (row.build)(load)))
    }

    fn select(self) {
        CURRENT.store(self as u8, Ordering::Relaxed);
    }

    fn is_current(self) -> bool {
        CURRENT.load(Ordering::Relaxed) == self as u8
    }
}

struct Switched(Variant, Box<dyn Contender>);

impl Contender for Switched {
    fn slice(&self, stop: Stop) -> Slice {
        self.0.select();
        self.1.slice(stop)
    }

    fn latencies(&self, length: Duration) -> (Slice, Latencies) {
        self.0.select();
        self.1.latencies(length)
    }

    fn memory(&self) -> usize {
        self.1.memory()
    }
}

pub mod backoff {
    use super::shipped_backoff as shipped;

    pub struct Backoff(shipped::Backoff);

    impl Backoff {
        #[inline(always)]
        pub fn new() -> Self {
            Self(shipped::Backoff::new())
        }

        pub fn brief() -> Self {
            Self(shipped::Backoff::brief())
        }

        pub fn pause(&mut self) {
            if super::Variant::NoBackoff.is_current() {
                std::hint::spin_loop();
            } else {
                self.0.pause();
            }
        }
    }
}

pub mod sync {
    pub(crate) use super::append_lock::AppendLock;
    pub(crate) use super::backoff::Backoff;
    pub(crate) use crate::shipped_sync::*;

    /// The padded form is boxed, or its size would keep the other from its neighbours too.
    pub(crate) enum CachePadded<T> {
        Padded(Box<crate::shipped_sync::CachePadded<T>>),
        Packed(T),
    }

    impl<T> CachePadded<T> {
        pub fn new(value: T) -> Self {
            if super::Variant::NoPadding.is_current() {
                Self::Packed(value)
            } else {
                Self::Padded(Box::new(value.into()))
            }
        }
    }

    impl<T> std::ops::Deref for CachePadded<T> {
        type Target = T;

        #[inline(always)]
        fn deref(&self) -> &T {
            match self {
                Self::Padded(value) => value,
                Self::Packed(value) => value,
            }
        }
    }
}
