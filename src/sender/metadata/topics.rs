//! The topics by name, and in the order in which they are due to be asked about. A topic changes
//! only through [`Topics::update`], so no step costs more for the topics that it leaves alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Instant;

use super::topic::Topic;

#[derive(Default)]
pub(super) struct Topics {
    by_name: BTreeMap<Arc<str>, Topic>,
    due: BTreeSet<(Instant, Arc<str>)>,
}

impl Topics {
    pub fn get(&self, name: &str) -> Option<&Topic> {
        self.by_name.get(name)
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// In the order of their names, from the first after `name`.
    pub fn after(&self, name: &str) -> impl Iterator<Item = &Topic> {
        let later = (Bound::Excluded(name), Bound::Unbounded);
        self.by_name.range::<str, _>(later).map(|(_, topic)| topic)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.by_name.values()
    }

    /// Earliest first.
    pub fn due(&self) -> impl Iterator<Item = &(Instant, Arc<str>)> {
        self.due.iter()
    }

    pub fn add_if_new(&mut self, name: &str, now: Instant) {
        (self.by_name.entry(name.into())).or_insert_with_key(|name| Topic::new(name.clone(), now));
    }

    pub fn remove(&mut self, name: &str) {
        self.update(name, |topic| topic.refresh_at = None);
        self.by_name.remove(name);
    }

    pub fn update(&mut self, name: &str, change: impl FnOnce(&mut Topic)) {
        if let Some(topic) = self.by_name.get_mut(name) {
            reorder(&mut self.due, topic, change);
        }
    }

    pub fn update_all(&mut self, mut change: impl FnMut(&mut Topic)) {
        for topic in self.by_name.values_mut() {
            reorder(&mut self.due, topic, &mut change);
        }
    }
}

fn reorder(
    due: &mut BTreeSet<(Instant, Arc<str>)>,
    topic: &mut Topic,
    change: impl FnOnce(&mut Topic),
) {
    let before = topic.refresh_at;
    change(topic);
    if topic.refresh_at != before {
        if let Some(at) = before {
            due.remove(&(at, topic.name().clone()));
        }
        due.extend(topic.refresh_at.map(|at| (at, topic.name().clone())));
    }
}
