//! An accumulator's topics or streams, by name. Those who change it take turns.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::hash::BuildHasher;

use rpds::RedBlackTreeMapSync;

use crate::sync::{Arc, ArcSwap, CachePadded, Mutex, POOL_SHARDS};

type Name = std::sync::Arc<str>;
/// Names may come from strangers, so it has std's keyed hash.
type Shard<V> = CachePadded<Mutex<HashMap<Name, V>>>;

pub(super) enum Directory<V> {
    /// Topics seldom change, and readers never wait. A copy shares all but a logarithm of its nodes.
    Topics(ArcSwap<RedBlackTreeMapSync<Name, V>>),
    /// Streams come and go all the time.
    Streams(Box<[Shard<V>]>),
}

/// It is quick and has no key, so use it only where a collision costs no more than a miss.
#[inline(always)]
pub(crate) fn quick_hash(name: &str) -> u64 {
    foldhash::fast::FixedState::default().hash_one(name)
}

fn shard<'s, V>(shards: &'s [Shard<V>], name: &str) -> &'s Shard<V> {
    &shards[(quick_hash(name) >> 32) as usize % shards.len()]
}

impl<V: Clone> Directory<V> {
    pub fn of_topics() -> Self {
        Self::Topics(ArcSwap::from_pointee(RedBlackTreeMapSync::new_sync()))
    }

    pub fn of_streams() -> Self {
        let shard = |_| CachePadded::new(Mutex::new(HashMap::new()));
        Self::Streams((0..POOL_SHARDS).map(shard).collect())
    }

    pub fn find(&self, name: &str) -> Option<V> {
        match self {
            Self::Topics(topics) => topics.load_full().get(name).cloned(),
            Self::Streams(shards) => shard(shards, name).lock().get(name).cloned(),
        }
    }

    pub fn insert(&self, name: Name, value: V) {
        match self {
            Self::Topics(topics) => topics.store(Arc::new(topics.load_full().insert(name, value))),
            Self::Streams(shards) => drop(shard(shards, &name).lock().insert(name, value)),
        }
    }

    pub fn remove(&self, name: &str) {
        match self {
            Self::Topics(topics) => topics.store(Arc::new(topics.load_full().remove(name))),
            Self::Streams(shards) => drop(shard(shards, name).lock().remove(name)),
        }
    }

    pub fn all(&self) -> Vec<V> {
        match self {
            Self::Topics(topics) => topics.load_full().values().cloned().collect(),
            Self::Streams(shards) => (shards.iter())
                .flat_map(|shard| Vec::from_iter(shard.lock().values().cloned()))
                .collect(),
        }
    }
}
