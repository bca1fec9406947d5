//! The sending threads of a run, which stop and go on around each commit.

use std::io;
use std::ops::Range;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use batchwright::producer::{DefaultAccumulator, Lane, WithinLane};
use batchwright::transaction::TransactionWriter;
use batchwright::{Delivery, Error, Record};
use cpu_time::ProcessTime;
use indicatif::ProgressBar;

use super::load::{Keys, Table};
use crate::Outcome;

/// About this many records of a run have their latency taken. The rest cost no clock and no result.
const LATENCY_SAMPLES: u64 = 20_000;
/// Records between looks at the clock, the progress bar and the count of failures.
const MAX_STRETCH: u64 = 4096;

/// What the sending threads share.
pub struct Load<'a> {
    pub keys: &'a Keys,
    pub payloads: &'a Table,
    pub num_records: u64,
    pub threads: u16,
    pub throughput: f64,
    pub latencies: Sender<Duration>,
    pub progress: ProgressBar,
}

pub struct Run<'a> {
    load: &'a Load<'a>,
    shares: Vec<Share>,
    started: Instant,
    cpu: ProcessTime,
}

/// One thread's records, by number.
struct Share {
    numbers: Range<u64>,
    sent: u64,
    /// Of keys and values.
    bytes: u64,
}

pub struct Totals {
    pub bytes: u64,
    pub elapsed: Duration,
    pub cpu: Duration,
}

/// A lane, in a transaction or not.
pub trait Writer: Send {
    fn enqueue(&mut self, record: Record<'_>) -> Result<(), Error>;
    fn send(&mut self, record: Record<'_>) -> Result<Delivery, Error>;
}

impl Writer for Lane {
    #[inline]
    fn enqueue(&mut self, record: Record<'_>) -> Result<(), Error> {
        self.enqueue(record)
    }

    fn send(&mut self, record: Record<'_>) -> Result<Delivery, Error> {
        self.send(record)
    }
}

impl Writer for TransactionWriter<'_, DefaultAccumulator, WithinLane> {
    #[inline]
    fn enqueue(&mut self, record: Record<'_>) -> Result<(), Error> {
        Ok(self.enqueue(record)?)
    }

    fn send(&mut self, record: Record<'_>) -> Result<Delivery, Error> {
        Ok(self.send(record)?)
    }
}

impl<'a> Run<'a> {
    /// Starts the clocks.
    pub fn start(load: &'a Load<'a>) -> io::Result<Self> {
        let (records, threads) = (u128::from(load.num_records), u128::from(load.threads));
        let boundary = |thread: u128| (records * thread / threads) as u64;
        let share = |thread| Share {
            numbers: boundary(thread)..boundary(thread + 1),
            sent: 0,
            bytes: 0,
        };
        Ok(Self {
            load,
            shares: (0..threads).map(share).collect(),
            cpu: ProcessTime::try_now()?,
            started: Instant::now(),
        })
    }

    pub fn is_done(&self) -> bool {
        self.shares.iter().all(|share| share.left() == 0)
    }

    /// Has each thread send until its records run out, `until` passes, or a record has failed.
    pub fn send<W: Writer>(
        &mut self,
        writer: impl Fn() -> W,
        until: Option<Instant>,
        has_failures: &(dyn Fn() -> bool + Sync),
    ) -> Outcome<()> {
        let (load, times) = (self.load, (self.started, until));
        thread::scope(|scope| {
            let mut senders = Vec::new();
            for share in &mut self.shares {
                let writer = writer();
                let send = move || share.send(load, writer, times, has_failures);
                senders.push(thread::Builder::new().spawn_scoped(scope, send)?);
            }
            let mut senders = senders.into_iter();
            Ok(senders.try_for_each(|sender| sender.join().expect("a sending thread panicked"))?)
        })
    }

    /// Stops the clocks.
    pub fn finish(self) -> io::Result<Totals> {
        Ok(Totals {
            bytes: self.shares.iter().map(|share| share.bytes).sum(),
            elapsed: self.started.elapsed(),
            cpu: self.cpu.try_elapsed()?,
        })
    }
}

impl Share {
    fn left(&self) -> u64 {
        self.numbers.end - self.numbers.start - self.sent
    }

    fn send(
        &mut self,
        load: &Load<'_>,
        mut writer: impl Writer,
        (started, until): (Instant, Option<Instant>),
        has_failures: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        let next = self.numbers.start + self.sent;
        let (mut keys, mut payloads) = (load.keys.starting_at(next), load.payloads.cycle(next));
        let rate = load.throughput / f64::from(load.threads);
        // Under a limit, a stretch is a millisecond's worth.
        let stretch = ((rate / 1e3) as u64).clamp(1, MAX_STRETCH);
        // Odd, so that samples do not fall in step with batches or keys.
        let sample_every = (load.num_records / LATENCY_SAMPLES) | 1;
        let mut until_sample = self.sent.next_multiple_of(sample_every) - self.sent;
        while self.left() > 0 && !has_failures() {
            let due = started + Duration::from_secs_f64(self.sent as f64 / rate);
            let wakes_at = until.map_or(due, |until| until.min(due));
            thread::sleep(wakes_at.saturating_duration_since(Instant::now()));
            if wakes_at < due {
                break;
            }
            let (count, mut bytes) = (stretch.min(self.left()), 0);
            for payload in payloads.by_ref().take(count as usize) {
                let record = Record {
                    key: keys.next_key(),
                    ..Record::new(payload)
                };
                bytes += (payload.len() + record.key.map_or(0, <[u8]>::len)) as u64;
                if until_sample == 0 {
                    until_sample = sample_every;
                    sample(load, &mut writer, record)?;
                } else {
                    writer.enqueue(record)?;
                }
                until_sample -= 1;
            }
            (self.sent, self.bytes) = (self.sent + count, self.bytes + bytes);
            load.progress.inc(count);
            if until.is_some_and(|until| until <= Instant::now()) {
                break;
            }
        }
        Ok(())
    }
}

#[cold]
fn sample(load: &Load<'_>, writer: &mut impl Writer, record: Record<'_>) -> Result<(), Error> {
    let (latencies, called) = (load.latencies.clone(), Instant::now());
    // Nobody listens any more if the run has failed.
    (writer.send(record)?).on_result(move |_| _ = latencies.send(called.elapsed()));
    Ok(())
}
