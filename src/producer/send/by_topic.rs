//! One caller's senders, by topic name.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::topic_sender::TopicSender;
use crate::accumulator::Accumulator;
use crate::producer::shared::Shared;

/// Senders to forgotten topics are weeded out whenever their number has doubled, from this many.
const MIN_ROUTES_TO_WEED: usize = 64;

pub(super) struct SendersByTopic<A: Accumulator> {
    all: Vec<TopicSender<A>>,
    by_name: HashMap<Arc<str>, usize, RandomState>,
    last: usize,
    weed_at: usize,
}

impl<A: Accumulator> Default for SendersByTopic<A> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            by_name: HashMap::default(),
            last: 0,
            weed_at: MIN_ROUTES_TO_WEED,
        }
    }
}

impl<A: Accumulator> SendersByTopic<A> {
    #[inline(always)]
    pub fn get(&mut self, shared: &Shared<A>, topic: &str) -> &mut TopicSender<A> {
        if self
            .all
            .get(self.last)
            .is_none_or(|sender| *sender.routing.topic != *topic)
        {
            self.last = self.find(shared, topic);
        }
        &mut self.all[self.last]
    }

    pub fn remove(&mut self, topic: &str) -> Option<TopicSender<A>> {
        let at = self.by_name.remove(topic)?;
        let sender = self.all.swap_remove(at);
        (self.by_name).extend(
            self.all
                .get(at)
                .map(|moved| (moved.routing.topic.clone(), at)),
        );
        Some(sender)
    }

    fn find(&mut self, shared: &Shared<A>, topic: &str) -> usize {
        if let Some(&at) = self.by_name.get(topic) {
            return at;
        }
        if self.all.len() >= self.weed_at {
            self.all.retain(|sender| sender.is_useful(shared));
            self.by_name = self
                .all
                .iter()
                .map(|sender| sender.routing.topic.clone())
                .zip(0..)
                .collect();
            self.weed_at = MIN_ROUTES_TO_WEED.max(2 * self.all.len());
        }
        let sender = TopicSender::new(shared, topic);
        self.by_name
            .insert(sender.routing.topic.clone(), self.all.len());
        self.all.push(sender);
        self.all.len() - 1
    }
}
