//! One answer from the I/O thread to one caller.

use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use crate::sync::wait;

enum Stage<T> {
    Awaited(Option<Waker>),
    Over(Option<T>),
}

/// The I/O thread's end. Dropping it answers `None`.
pub(crate) struct Promise<T>(Arc<Mutex<Stage<T>>>);

/// The caller's end.
pub(crate) struct Reply<T>(Arc<Mutex<Stage<T>>>);

pub(crate) fn new<T>() -> (Promise<T>, Reply<T>) {
    let stage = Arc::new(Mutex::new(Stage::Awaited(None)));
    (Promise(stage.clone()), Reply(stage))
}

impl<T> Promise<T> {
    pub fn answer(self, value: T) {
        self.end(Some(value));
    }

    fn end(&self, value: Option<T>) {
        let mut stage = self.0.lock();
        if let Stage::Awaited(waker) = &mut *stage {
            let waker = waker.take();
            *stage = Stage::Over(value);
            drop(stage);
            wait::wake_all(waker);
        }
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.end(None);
    }
}

impl<T> Reply<T> {
    pub fn poll(&self, waker: &Waker) -> Poll<Option<T>> {
        // Cloning and dropping a waker run foreign code, so both happen outside the lock.
        let mut waker = Some(waker.clone());
        let mut stage = self.0.lock();
        match &mut *stage {
            Stage::Awaited(known) => std::mem::swap(known, &mut waker),
            Stage::Over(value) => return Poll::Ready(value.take()),
        }
        Poll::Pending
    }

    pub async fn get(self) -> Option<T> {
        std::future::poll_fn(|cx| self.poll(cx.waker())).await
    }
}
