//! The shipped primitives, with a `Shadow` and an atomic that let a test in before each step.

use std::cell::Cell;
use std::ops::{Deref, Range};
use std::thread::LocalKey;

use crate::shipped_sync as shipped;
pub(crate) use shipped::*;

/// It returns whether to be called again.
type Hook = Cell<Option<Box<dyn FnMut() -> bool>>>;

thread_local! {
    static BEFORE_TOUCH: Hook = const { Cell::new(None) };
    static BEFORE_WRITE: Hook = const { Cell::new(None) };
}

fn run(hook: &'static LocalKey<Hook>) {
    if let Ok(Some(mut call)) = hook.try_with(Cell::take)
        && call()
    {
        hook.set(Some(call));
    }
}

/// Runs `hook` whenever this thread is about to touch a buffer.
pub fn before_each_touch(hook: impl FnMut() -> bool + 'static) {
    BEFORE_TOUCH.set(Some(Box::new(hook)));
}

/// Runs `hook` whenever this thread is about to change a 64-bit word, such as a batch's.
pub fn before_each_write(hook: impl FnMut() -> bool + 'static) {
    BEFORE_WRITE.set(Some(Box::new(hook)));
}

#[derive(Clone)]
pub(crate) struct Shadow(shipped::Shadow);

impl Shadow {
    pub fn new(len: usize) -> Self {
        Self(shipped::Shadow::new(len))
    }

    pub fn touch(&self, bytes: Range<usize>) {
        run(&BEFORE_TOUCH);
        self.0.touch(bytes);
    }
}

pub(crate) struct AtomicU64(shipped::AtomicU64);

impl AtomicU64 {
    pub fn new(value: u64) -> Self {
        Self(value.into())
    }

    pub fn load(&self, ordering: Ordering) -> u64 {
        self.0.load(ordering)
    }
}

/// Every other operation writes.
impl Deref for AtomicU64 {
    type Target = shipped::AtomicU64;

    fn deref(&self) -> &Self::Target {
        run(&BEFORE_WRITE);
        &self.0
    }
}

pub(crate) mod clock {
    use std::cell::Cell;

    use super::shipped;

    pub type Clock = &'static (dyn Fn() -> u64 + Sync);

    thread_local! {
        static INJECTED: Cell<Clock> = const { Cell::new(&shipped::clock::read) };
    }

    /// For this thread, as if the system vouched for it.
    pub fn inject(clock: Clock) {
        INJECTED.set(clock);
    }

    pub(crate) fn is_trusted() -> bool {
        shipped::clock::is_fine(read)
    }

    pub(crate) fn read() -> u64 {
        INJECTED.get()()
    }
}
