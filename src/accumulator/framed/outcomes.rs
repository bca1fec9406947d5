//! A batch's results of the user's own type, and where they are dropped.
//!
//! Writers keep a batch's results alive, and let go of them inside an append, perhaps under a lock.
//! A user's `drop` must not run there. So results that nobody needs any more go to a queue, which
//! the completion of a later batch empties.

use std::sync::Arc;

use crossbeam::queue::SegQueue;

use crate::sync::wait;

pub(super) enum Outcomes<T> {
    All(T),
    Each(Vec<T>),
}

pub struct Spent<T>(SegQueue<Outcomes<T>>);

pub(super) struct Kept<T> {
    outcomes: Outcomes<T>,
    /// `None` if dropping a result runs no code.
    spent: Option<Arc<Spent<T>>>,
}

impl<T> Spent<T> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(SegQueue::new()))
    }

    pub(super) fn keep(self: &Arc<Self>, outcomes: Outcomes<T>) -> Kept<T> {
        self.empty();
        let spent = std::mem::needs_drop::<T>().then(|| self.clone());
        Kept { outcomes, spent }
    }

    fn empty(&self) {
        while let Some(outcomes) = self.0.pop() {
            wait::isolate(|| drop(outcomes));
        }
    }
}

impl<T> Drop for Spent<T> {
    fn drop(&mut self) {
        self.empty();
    }
}

impl<T> Kept<T> {
    pub fn get(&self, index: u32) -> &T {
        match &self.outcomes {
            Outcomes::All(outcome) => outcome,
            Outcomes::Each(each) => &each[index as usize],
        }
    }
}

impl<T> Drop for Kept<T> {
    fn drop(&mut self) {
        if let Some(spent) = &self.spent {
            (spent.0).push(std::mem::replace(
                &mut self.outcomes,
                Outcomes::Each(Vec::new()),
            ));
        }
    }
}
