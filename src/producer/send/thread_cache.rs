//! Each thread's senders, so that a send by topic name on any clone finds a warm writer.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use spin::mutex::SpinMutex;

use super::by_topic::SendersByTopic;
use super::topic_sender::TopicSender;
use crate::accumulator::Accumulator;
use crate::producer::shared::Shared;

thread_local! {
    static PRODUCERS: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

struct Entry {
    /// Keeps the address from being used again, but not the producer alive.
    producer: Weak<dyn Any>,
    /// A [`Cache`].
    senders: Arc<dyn Any>,
}

/// No send waits for its lock, which lets another thread take senders out.
type Cache<A> = SpinMutex<SendersByTopic<A>>;

/// One producer's senders on all threads. Dropping it frees them, and with them the accumulator's
/// tables and the user's partitioner.
pub(crate) struct ThreadCaches<A: Accumulator>(Mutex<Vec<Weak<Cache<A>>>>);

impl<A: Accumulator> Default for ThreadCaches<A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<A: Accumulator> ThreadCaches<A> {
    /// Runs `send` on this thread's sender. If the cache is in use, as when a
    /// partitioner sends, or is gone because the thread is ending, a fresh sender serves.
    #[inline(always)]
    pub(super) fn with_sender<T>(
        &self,
        shared: &Arc<Shared<A>>,
        topic: &str,
        mut send: impl FnMut(&mut TopicSender<A>) -> T,
    ) -> T {
        let cached = PRODUCERS.try_with(|producers| {
            let mut producers = producers.try_borrow_mut().ok()?;
            let known = producers
                .iter()
                .position(|entry| std::ptr::addr_eq(entry.producer.as_ptr(), Arc::as_ptr(shared)));
            let at = known.unwrap_or_else(|| self.add_thread(&mut producers, shared));
            let mut senders = producers[at]
                .senders
                .downcast_ref::<Cache<A>>()?
                .try_lock()?;
            Some(send(senders.get(shared, topic)))
        });
        (cached.ok().flatten()).unwrap_or_else(|| with_fresh_sender(shared, topic, &mut send))
    }

    /// Frees what idle threads keep for a forgotten topic. Busy ones weed their own senders.
    pub fn forget(&self, topic: &str) {
        let caches = self.0.lock().clone();
        for cache in caches.iter().filter_map(Weak::upgrade) {
            let _dropped_after_the_lock = cache
                .try_lock()
                .and_then(|mut senders| senders.remove(topic));
        }
    }

    #[cold]
    fn add_thread(&self, producers: &mut Vec<Entry>, shared: &Arc<Shared<A>>) -> usize {
        producers.retain(|entry| entry.producer.strong_count() > 0);
        let senders = Arc::new(Cache::new(SendersByTopic::new()));
        let mut caches = self.0.lock();
        if caches.len() == caches.capacity() {
            caches.retain(|cache| cache.strong_count() > 0);
        }
        caches.push(Arc::downgrade(&senders));
        let producer = Arc::downgrade(shared);
        producers.push(Entry { producer, senders });
        producers.len() - 1
    }
}

impl<A: Accumulator> Drop for ThreadCaches<A> {
    fn drop(&mut self) {
        for cache in self.0.get_mut().iter().filter_map(Weak::upgrade) {
            let _dropped_after_the_lock =
                std::mem::replace(&mut *cache.lock(), SendersByTopic::new());
        }
    }
}

#[cold]
fn with_fresh_sender<A: Accumulator, T>(
    shared: &Shared<A>,
    topic: &str,
    send: &mut dyn FnMut(&mut TopicSender<A>) -> T,
) -> T {
    send(&mut TopicSender::new(shared, topic))
}
