//! Reference counts that a model can choose to search. They would multiply every model's schedules.

use std::cell::Cell;
use std::sync::atomic::{self, Ordering};

use crate::atomics::AtomicUsize;

thread_local! {
    /// All of a model's threads run on one real thread.
    static ARE_MODELLED: Cell<bool> = const { Cell::new(false) };
}

pub fn modelled(check: impl FnOnce()) {
    ARE_MODELLED.set(true);
    check();
    ARE_MODELLED.set(false);
}

pub(crate) enum ReferenceCount {
    Modelled(AtomicUsize),
    /// It orders nothing.
    Plain(atomic::AtomicUsize),
}

macro_rules! either {
    ($($method:ident($($argument:ident)?) -> $output:ty),*) => {$(
        pub fn $method(&self, $($argument: usize,)? ordering: Ordering) -> $output {
            match self {
                Self::Modelled(count) => count.$method($($argument,)? ordering),
                Self::Plain(count) => count.$method($($argument,)? ordering),
            }
        }
    )*};
}

impl ReferenceCount {
    pub fn new(count: usize) -> Self {
        match ARE_MODELLED.get() {
            true => Self::Modelled(AtomicUsize::new(count)),
            false => Self::Plain(count.into()),
        }
    }

    either!(load() -> usize, store(count) -> (), fetch_add(more) -> usize, fetch_sub(fewer) -> usize);
}

/// Loom reports a read and a write of it unless one happens before the other.
pub(crate) struct Witness(Option<std::sync::Mutex<loom::cell::UnsafeCell<()>>>);

impl Default for Witness {
    fn default() -> Self {
        Self((ARE_MODELLED.get()).then(|| loom::cell::UnsafeCell::new(()).into()))
    }
}

impl Witness {
    pub fn read(&self) {
        (self.0.iter()).for_each(|cell| cell.lock().unwrap().with(|_| ()));
    }

    pub fn write(&self) {
        (self.0.iter()).for_each(|cell| cell.lock().unwrap().with_mut(|_| ()));
    }
}
