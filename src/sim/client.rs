//! One producer: an accumulator, its sender, the exchange with its callers, and the loop around them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Instant;

use crate::accumulator::{Accumulator, Settings, Writer, host};
use crate::config::Config;
use crate::pool::BufferPool;
use crate::producer::{Exchange, Ledger, Metrics, Shared};
use crate::sender::{Notice, Sender};
use crate::spool::Recovered;
use crate::stops::Ticket;
use crate::time::Now;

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
    pub shared: Arc<Shared<A>>,
    pub writers: BTreeMap<String, Writer<A>>,
    /// All but `BrokersChanged`.
    pub notices: Vec<Notice>,
    pub turns: u64,
    exchange: Exchange<A>,
    woken: Arc<Woken>,
    deadline: Option<Instant>,
}

impl<A: Accumulator> Client<A> {
    pub fn new(config: Config, spooled: Option<Recovered>, seed: u64, now: Now) -> Self {
        let settings = Settings {
            max_request_size: config.max_request_size,
            batch_size: config.batch_size,
            linger: config.linger,
            ..Settings::default()
        };
        let pool = BufferPool::new(config.buffer_memory);
        let (accumulator, mut drainer) = host::new_ordered::<A>(settings, pool, None).unwrap();
        let (ledger, woken) = (
            Arc::new(Ledger::new(Vec::new(), &config)),
            Arc::<Woken>::default(),
        );
        let observer = ledger.clone();
        drainer.observe(move |batch, result| observer.record_batch(batch, result));
        let halves = (accumulator.clone(), drainer);
        let mut sender = Sender::new(&config, halves, ledger.for_sender(), spooled, seed, now);
        sender.copy_batches_up_to([0, 0, 150, 2048][seed as usize % 4]);
        let shared = Arc::new(Shared::new(
            config.clone(),
            accumulator.clone(),
            ledger,
            woken.clone().into(),
        ));
        Self {
            exchange: Exchange::new(shared.clone(), &sender),
            sender,
            shared,
            config,
            accumulator,
            writers: BTreeMap::new(),
            notices: Vec::new(),
            turns: 0,
            woken,
            deadline: Some(now.instant),
        }
    }

    /// For a send that begins now, with `stop.on.failure`.
    pub fn ticket(&self) -> Option<Ticket> {
        self.shared.ledger.stops.as_ref().map(|it| it.ticket())
    }

    pub fn metrics(&self) -> Metrics {
        self.shared.ledger.meter.lock().clone()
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

    /// Whether the I/O thread would have ended.
    pub fn has_stopped(&self) -> bool {
        self.sender.is_finished() && !self.sender.has_notices()
    }

    /// The first half of a turn. The caller then carries out the sender's actions.
    pub fn advance(&mut self, now: Now) {
        self.turns += 1;
        self.woken.0.store(false, Ordering::Relaxed);
        for notice in self.sender.notices() {
            match notice {
                Notice::TopicKnown { topic, .. } => {
                    // It may have been forgotten again since.
                    if let Ok(writer) = self.accumulator.writer(topic) {
                        self.writers.entry(topic.to_string()).or_insert(writer);
                    }
                }
                Notice::TopicForgotten { topic } => drop(self.writers.remove(&**topic)),
                Notice::BrokersChanged => continue,
                _ => {}
            }
            self.notices.push(notice.clone());
        }
        self.deadline = self.exchange.exchange(&mut self.sender, now.instant);
        self.sender.advance(now);
    }

    pub fn sleep(&mut self, now: Instant) {
        let waker = Waker::from(self.woken.clone());
        let changed = self.sender.poll_changed(&mut Context::from_waker(&waker));
        if changed.is_ready() || self.sender.has_notices() {
            self.wake();
        }
        self.deadline = (self
            .deadline
            .into_iter()
            .chain(self.sender.next_deadline(now)))
        .min();
    }
}
