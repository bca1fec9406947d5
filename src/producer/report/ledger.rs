//! The running account of how batches ended. It keeps counts and causes, never records.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::failures::{Failures, Mark};

use super::outcome::{BatchOutcome, Source};
use super::summary::Report;
use crate::accumulator::host::Readers;
use crate::accumulator::{Delivered, SealedBatch};
use crate::config::{Acks, Config};
use crate::error::{Error, Result};
use crate::metrics::Meter;
use crate::record::BatchHeader;
use crate::stops::Stops;
use crate::sync::{CachePadded, wait};

pub(crate) type BatchHandler = Box<dyn Fn(&BatchOutcome<'_>) + Send + Sync>;

thread_local! {
    /// For each producer that this thread has sent to since it last flushed: the mark before the
    /// first of those sends. So it hears of its own failures, whoever else shares its handle.
    static THREAD_MARKS: RefCell<Vec<(Weak<Ledger>, Mark)>> = const { RefCell::new(Vec::new()) };
    /// The address of a ledger that is among those, or zero.
    static LAST_MARKED: Cell<usize> = const { Cell::new(0) };
}

pub(crate) struct Ledger {
    pub meter: Meter,
    /// With `stop.on.failure`.
    pub stops: Option<Arc<Stops>>,
    acks: Acks,
    handlers: Vec<BatchHandler>,
    state: Mutex<State>,
    /// Spares the taking of a mark the lock until something has failed. Relaxed: a stale `false`
    /// only gives an earlier mark.
    has_failures: AtomicBool,
    /// Relaxed: the accumulator's flush carries it.
    next_flush: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct State {
    failures: Failures,
    /// Records that counted as sent until their broker hung up.
    unconfirmed: u64,
}

impl Ledger {
    pub fn new(handlers: Vec<BatchHandler>, config: &Config) -> Self {
        Self {
            meter: Meter::default(),
            stops: config.stops_on_failure.then(Arc::default),
            acks: config.acks,
            handlers,
            state: Mutex::default(),
            has_failures: AtomicBool::new(false),
            next_flush: CachePadded::new(AtomicU64::new(1)),
        }
    }

    /// What the sender writes to as well.
    pub fn for_sender(&self) -> (Meter, Option<Arc<Stops>>) {
        (self.meter.clone(), self.stops.clone())
    }

    pub fn record_batch(&self, batch: &SealedBatch, result: &Result<Delivered>) {
        let source = Source::Batch(batch);
        if let (Some(readers), Err(error)) = (self.record(&BatchOutcome { source, result }), result)
        {
            batch.completion().count_readers_in(error.clone(), readers);
        }
    }

    pub fn record_unbatched(
        &self,
        topic: &str,
        header: &BatchHeader,
        body: &[u8],
        result: &Result<Delivered>,
    ) -> Option<Readers> {
        self.record(&BatchOutcome {
            source: Source::Unbatched {
                topic,
                header,
                body,
            },
            result,
        })
    }

    fn record(&self, outcome: &BatchOutcome<'_>) -> Option<Readers> {
        let (topic, records) = (outcome.topic(), u64::from(outcome.record_count()));
        let readers = match (outcome.result, &outcome.source) {
            (Ok(delivered), Source::Batch(batch)) => {
                self.meter.lock().count_success(batch, delivered);
                None
            }
            (Ok(_), Source::Unbatched { .. }) => unreachable!("only a batch can be delivered"),
            (Err(error), _) => {
                self.meter.lock().count_failure(topic, records);
                let readers = self.count_failure(|it| it.failures.add(Some(topic), error, records));
                let partition = outcome.partition();
                tracing::error!(
                    target: "batchwright::producer::undelivered",
                    topic, partition, records, %error, "records were not delivered"
                );
                Some(readers)
            }
        };
        for handler in &self.handlers {
            wait::isolate(|| handler(outcome));
        }
        readers
    }

    /// These records have had their result, so only a report and the log can take it back.
    pub fn record_unconfirmed(&self, records: u64, error: &Error) {
        self.count_failure(|state| {
            state.unconfirmed += records;
            state.failures.add(None, error, records)
        });
        tracing::error!(records, %error, "records may have been lost");
    }

    fn count_failure(&self, count: impl FnOnce(&mut State) -> Readers) -> Readers {
        self.has_failures.store(true, Ordering::Relaxed);
        count(&mut self.state.lock())
    }

    /// The number of the next flush to begin. It covers what this thread has appended so far: had the
    /// append opened or joined a batch that a flush missed, it would have seen that flush begin.
    #[inline(always)]
    pub fn next_flush(&self) -> u64 {
        self.next_flush.load(Ordering::Relaxed)
    }

    pub fn begin_flush(&self) -> u64 {
        self.next_flush.fetch_add(1, Ordering::Relaxed)
    }

    pub fn end_flush(&self, number: u64) {
        let failures = &mut self.state.lock().failures;
        failures.flushed = failures.flushed.max(number);
    }

    /// `last_send` is the first flush that covers what was sent through its parent.
    #[inline]
    pub fn mark_for_clone(&self, parents: &Mark, last_send: u64) -> Mark {
        self.mark_by(|failures| failures.start_of_clone(parents, last_send))
    }

    #[inline]
    fn mark_by(&self, choose: impl FnOnce(&mut Failures) -> Mark) -> Mark {
        (self.has_failures.load(Ordering::Relaxed))
            .then(|| choose(&mut self.state.lock().failures))?
    }

    /// Before every send.
    #[inline(always)]
    pub fn note_sending_thread(self: &Arc<Self>) {
        if LAST_MARKED.get() != Arc::as_ptr(self).addr() {
            self.mark_thread();
        }
    }

    #[cold]
    fn mark_thread(self: &Arc<Self>) {
        // A thread that is ending has no marks, and only its handle's.
        let _ = THREAD_MARKS.try_with(|marks| {
            let mut marks = marks.borrow_mut();
            if !marks
                .iter()
                .any(|(ledger, _)| ledger.as_ptr() == Arc::as_ptr(self))
            {
                marks.retain(|(ledger, _)| ledger.strong_count() > 0);
                marks.push((Arc::downgrade(self), self.mark_by(Failures::mark_now)));
            }
            LAST_MARKED.set(Arc::as_ptr(self).addr());
        });
    }

    /// This thread's mark, if it has sent since it last took it.
    pub(crate) fn take_thread_mark(&self) -> Option<Mark> {
        LAST_MARKED.set(0);
        let take = |marks: &RefCell<Vec<(Weak<Self>, Mark)>>| {
            let mut marks = marks.borrow_mut();
            let at = marks
                .iter()
                .position(|(ledger, _)| std::ptr::eq(ledger.as_ptr(), self))?;
            Some(marks.swap_remove(at).1)
        };
        THREAD_MARKS.try_with(take).ok()?
    }

    /// The totals with the failures since `mark`, and the mark after those.
    pub fn report(&self, mark: &Mark) -> (Report, Mark) {
        let mut state = self.state.lock();
        let (failures, after) = state.failures.report_since(mark);
        let metrics = self.meter.lock();
        let succeeded = metrics.records_acknowledged;
        let (acknowledged, sent) = match self.acks {
            // Records from the spool can be unconfirmed too, and were never counted here.
            Acks::None => (0, succeeded.saturating_sub(state.unconfirmed)),
            _ => (succeeded, 0),
        };
        let report = Report {
            acknowledged,
            sent,
            spooled: metrics.records_spooled,
            failures,
        };
        (report, after)
    }

    /// For a producer dropped without `close`: failures that no caller has heard of must not
    /// vanish just because the program installed no logger.
    pub fn print_unheard(&self) {
        let report = Report {
            failures: self.state.lock().failures.take_unheard(),
            ..Report::default()
        };
        if !tracing::dispatcher::has_been_set()
            && let Err(undelivered) = report.into_result(None)
        {
            use std::io::Write;
            let _ = writeln!(
                std::io::stderr(),
                "batchwright: a producer was dropped, and {undelivered}"
            );
        }
    }
}
