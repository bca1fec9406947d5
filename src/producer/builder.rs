//! Putting a producer together.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::io::driver::Driver;
use super::io::exchange::{Exchange, PartitionHandler};
use super::report::ledger::{BatchHandler, Ledger};
use super::report::outcome::{BatchOutcome, PartitionChange};
use super::send::ThreadCaches;
use super::shared::Shared;
use super::{DefaultAccumulator, Producer, io, send};
use crate::accumulator::{Accumulator, Settings, host};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::sender::Sender;
use crate::time::Now;

const POOL_NAMES: host::Names = host::Names {
    budget: "buffer.memory",
    wait: "max.block.ms",
};

/// Chooses a producer's accumulator and handlers. Everything else is in its [`Config`].
///
/// ```no_run
/// use batchwright::accumulator::SegmentedAccumulator;
/// use batchwright::{Config, Producer};
///
/// let producer = Producer::builder(Config::new("localhost:9092")?)
///     .accumulator::<SegmentedAccumulator>()
///     .on_batch(|batch| {
///         if let Err(error) = batch.result() {
///             eprintln!("lost {} records for {}: {error}", batch.record_count(), batch.topic());
///         }
///     })
///     .build()?;
/// # Ok::<(), batchwright::Error>(())
/// ```
#[must_use]
pub struct ProducerBuilder<A = DefaultAccumulator> {
    config: Config,
    on_batch: Vec<BatchHandler>,
    on_partition_change: Vec<PartitionHandler>,
    accumulator: PhantomData<A>,
}

impl Producer {
    /// Starts a producer. It connects in the background, so this does not wait for a broker; to
    /// check at start-up that one is there, call [`check_health`](Self::check_health).
    pub fn new(config: Config) -> Result<Self> {
        Self::builder(config).build()
    }

    /// For another accumulator than the default, or for handlers.
    pub fn builder(config: Config) -> ProducerBuilder {
        ProducerBuilder {
            config,
            on_batch: Vec::new(),
            on_partition_change: Vec::new(),
            accumulator: PhantomData,
        }
    }
}

impl<A: Accumulator> ProducerBuilder<A> {
    /// Uses accumulator `B`, which then is part of the producer's type. To choose at run time, leave
    /// this out and set [`accumulator`](crate::ConfigBuilder::accumulator).
    pub fn accumulator<B: Accumulator>(self) -> ProducerBuilder<B> {
        ProducerBuilder {
            config: self.config,
            on_batch: self.on_batch,
            on_partition_change: self.on_partition_change,
            accumulator: PhantomData,
        }
    }

    /// Has `handler` see how every batch ends, with the records of a failed one. Handlers run
    /// in the order in which they were given. Failures are logged all the same, under the `tracing`
    /// target `batchwright::producer::undelivered`.
    ///
    /// It runs on the I/O thread, so keep it short. As in any callback, a panic is contained and a
    /// call that would wait for deliveries returns [`WouldDeadlock`](ErrorKind::WouldDeadlock).
    /// If it holds a clone of the producer, only [`close`](Producer::close) can end the producer.
    pub fn on_batch(mut self, handler: impl Fn(&BatchOutcome<'_>) + Send + Sync + 'static) -> Self {
        self.on_batch.push(Box::new(handler));
        self
    }

    /// Has `handler` told, on the I/O thread, when a topic's partition count changes. A warning is
    /// logged either way, and each handler that is given runs.
    pub fn on_partition_change(
        mut self,
        handler: impl Fn(&PartitionChange) + Send + 'static,
    ) -> Self {
        self.on_partition_change.push(Box::new(handler));
        self
    }

    /// Starts the producer, as [`Producer::new`] does.
    pub fn build(self) -> Result<Producer<A>> {
        self.start(false)
    }

    pub(super) fn start(self, is_transactional: bool) -> Result<Producer<A>> {
        if is_transactional != self.config.transactions.is_some() {
            let message = match is_transactional {
                true => "a TransactionalProducer needs transactional.id",
                false => {
                    "transactional.id is set, and a Producer sends outside any transaction; start \
                     a TransactionalProducer instead"
                }
            };
            return Err(Error::new(ErrorKind::Config, message));
        }
        let Self {
            config,
            on_batch,
            on_partition_change,
            ..
        } = self;
        let settings = Settings {
            max_request_size: config.max_request_size,
            batch_size: config.batch_size,
            linger: config.linger,
            first_keyless_partition: fastrand::u32(..),
            ..Settings::default()
        };
        let pool = host::named_pool(config.buffer_memory, POOL_NAMES);
        let (accumulator, mut drainer) =
            host::new_ordered::<A>(settings, pool, config.accumulator)?;
        let ledger = Arc::new(Ledger::new(on_batch, &config));
        let observer = ledger.clone();
        drainer.observe(move |batch, result| observer.record_batch(batch, result));
        let mut spool = None;
        let mut driver = Driver::new(&config, |found| {
            spool = found.as_ref().map(|it| it.status.clone());
            let halves = (accumulator.clone(), drainer);
            let (books, seed) = (ledger.for_sender(), fastrand::u64(..));
            Sender::new(&config, halves, books, found, seed, Now::read())
        })?;
        let shared = Arc::new(Shared::new(config, accumulator, ledger, driver.waker()));
        let thread_caches = Arc::new(ThreadCaches::new());
        let (mut exchange, caches) = (
            Exchange::new(shared.clone(), driver.sender_mut()),
            Arc::downgrade(&thread_caches),
        );
        exchange.on_partition_change = on_partition_change;
        exchange.on_topic_forgotten = Box::new(move |topic| {
            caches.upgrade().inspect(|caches| caches.forget(topic));
        });
        let of_thread = shared.clone();
        let thread = std::thread::Builder::new()
            .name("batchwright-io".into())
            .spawn(move || io::thread::run(&of_thread, exchange, driver))
            .map_err(|cause| {
                Error::new(
                    ErrorKind::Abandoned,
                    format!("cannot start the I/O thread: {cause}"),
                )
                .with_source(cause)
            })?;
        send::warm_up();
        Ok(Producer::owning(shared, thread, thread_caches, spool))
    }
}

impl<A> fmt::Debug for ProducerBuilder<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProducerBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
