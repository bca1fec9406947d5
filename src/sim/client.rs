//! One producer: an accumulator, its sender, and the loop around them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Instant;

use crate::accumulator::{Accumulator, Settings, Writer};
use crate::config::Config;
use crate::pool::BufferPool;
use crate::sender::{Notice, Sender};

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The sender runs only when an event, its waker or its own deadline says so. A lost wake-up
/// therefore shows as a late result.
pub struct Client<A: Accumulator> {
    pub config: Config,
    pub accumulator: A,
    pub sender: Sender<A>,
    pub writers: BTreeMap<String, Writer<A>>,
    /// All but `BrokersChanged`.
    pub notices: Vec<Notice>,
    pub turns: u64,
    woken: Arc<Woken>,
    deadline: Option<Instant>,
}

impl<A: Accumulator> Client<A> {
    pub fn new(config: Config, seed: u64, now: Instant) -> Self {
        let settings = Settings {
            max_request_size: config.max_request_size,
            batch_size: config.batch_size,
            linger: config.linger,
            ..Settings::default()
        };
        let (accumulator, drainer) = A::new(settings, BufferPool::new(config.buffer_memory));
        Self {
            sender: Sender::new(&config, accumulator.clone(), drainer, seed, now),
            config,
            accumulator,
            writers: BTreeMap::new(),
            notices: Vec::new(),
            turns: 0,
            woken: Arc::default(),
            deadline: Some(now),
        }
    }

    /// After a direct call on the sender.
    pub fn wake(&self) {
        self.woken.0.store(true, Ordering::Relaxed);
    }

    pub fn next_time(&self, now: Instant) -> Option<Instant> {
        match self.woken.0.load(Ordering::Relaxed) {
            true => Some(now),
            false => self.deadline,
        }
    }

    /// The first half of a turn. The caller then carries out the sender's actions.
    pub fn advance(&mut self, now: Instant) {
        self.turns += 1;
        self.woken.0.store(false, Ordering::Relaxed);
        self.sender.advance(now);
        while let Some(notice) = self.sender.next_notice() {
            match &notice {
                Notice::TopicKnown { topic, .. } => {
                    let writer = self.accumulator.writer(topic).unwrap();
                    self.writers.entry(topic.to_string()).or_insert(writer);
                }
                Notice::TopicForgotten { topic } => drop(self.writers.remove(&**topic)),
                Notice::TopicRefused { .. } => {}
                #[cfg(feature = "spool")]
                Notice::Stopped(_) => {}
                Notice::BrokersChanged => continue,
            }
            self.notices.push(notice);
        }
    }

    pub fn sleep(&mut self, now: Instant) {
        let waker = Waker::from(self.woken.clone());
        if (self.sender.poll_changed(&mut Context::from_waker(&waker))).is_ready() {
            self.wake();
        }
        self.deadline = self.sender.next_deadline(now);
    }
}
