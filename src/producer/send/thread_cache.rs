//! Each thread's senders, so that a send by topic name on any clone finds a warm writer.

use spin::mutex::SpinMutex;

use super::by_topic::SendersByTopic;
use super::topic_sender::TopicSender;
use crate::accumulator::Accumulator;
use crate::producer::shared::Shared;
use crate::sync::thread_slots::ThreadSlots;

/// No send waits for a cache's lock, which lets another thread take senders out.
pub(crate) struct ThreadCaches<A: Accumulator>(ThreadSlots<SpinMutex<SendersByTopic<A>>>);

impl<A: Accumulator> ThreadCaches<A> {
    pub fn new() -> Self {
        Self(ThreadSlots::new())
    }

    /// Runs `send` on this thread's sender. If the cache is in use, as when a
    /// partitioner sends, or is gone because the thread is ending, a fresh sender serves.
    #[inline(always)]
    pub(super) fn with_sender<T>(
        &self,
        shared: &Shared<A>,
        topic: &str,
        send: impl FnOnce(&mut TopicSender<A>) -> T,
    ) -> T {
        let (mut cache, mut fresh) = (self.0.own().and_then(SpinMutex::try_lock), None);
        send(match &mut cache {
            Some(senders) => senders.get(shared, topic),
            None => &mut **fresh.insert(fresh_sender(shared, topic)),
        })
    }

    /// Frees what idle threads keep for a forgotten topic. Busy ones weed their own senders.
    pub fn forget(&self, topic: &str) {
        for cache in self.0.all() {
            let _dropped_after_the_lock = cache
                .try_lock()
                .and_then(|mut senders| senders.remove(topic));
        }
    }
}

#[cold]
fn fresh_sender<A: Accumulator>(shared: &Shared<A>, topic: &str) -> Box<TopicSender<A>> {
    Box::new(TopicSender::new(shared, topic))
}
