//! The one way for callers to reach the I/O thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

use crate::sync::wait;

pub(crate) struct Inbox<R> {
    /// `None` once the I/O thread has ended.
    requests: Mutex<Option<Vec<R>>>,
    /// Spares the I/O thread the lock on most turns. It changes under the lock. Relaxed: the
    /// wake-up that follows each post carries it.
    has_requests: AtomicBool,
    io_thread: Waker,
}

/// Posts one kind of request, for a part that knows no other.
pub(crate) type Post<T> = Box<dyn Fn(T) + Send + Sync>;

impl<R: Send + 'static> Inbox<R> {
    pub fn new(io_thread: Waker) -> Arc<Self> {
        Arc::new(Self {
            requests: Mutex::new(Some(Vec::new())),
            has_requests: AtomicBool::new(false),
            io_thread,
        })
    }

    /// A request that comes too late is dropped, which answers any promise in it.
    pub fn post(&self, request: R) {
        let mut requests = self.requests.lock();
        let Some(waiting) = &mut *requests else {
            return drop(requests);
        };
        waiting.push(request);
        self.has_requests.store(true, Ordering::Relaxed);
        drop(requests);
        self.io_thread.wake_by_ref();
    }

    pub fn poster<T: 'static>(self: &Arc<Self>, wrap: fn(T) -> R) -> Post<T> {
        let inbox = self.clone();
        Box::new(move |request| inbox.post(wrap(request)))
    }

    /// For a change that the I/O thread looks for by itself.
    pub fn waker(&self) -> &Waker {
        &self.io_thread
    }

    /// `is_closing` makes sure of every request that was posted before the close began.
    pub fn take(&self, is_closing: bool) -> Vec<R> {
        if !is_closing && !self.has_requests.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let mut requests = self.requests.lock();
        self.has_requests.store(false, Ordering::Relaxed);
        requests.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn close(&self) {
        let unserved = self.requests.lock().take();
        wait::isolate(|| drop(unserved));
    }
}
