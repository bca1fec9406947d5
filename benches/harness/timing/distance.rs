//! How far apart two cores are: the time a cache line takes there and back.
//!
//! A host moves virtual cores about, and contended rates follow, so near and far are kept apart.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use super::quantile::quantile;

/// The time depends on which part of the shared cache a line belongs to, so several are used.
const LINES: usize = 32;
const BURSTS: usize = 25;
const FINISHED: u32 = u32::MAX;
/// Two threads that cannot get a core each would take a time slice for every trip.
const PATIENCE: Duration = Duration::from_millis(20);
/// In nanoseconds. Cores that share their last cache are well under it, and others well over.
const LONGEST_NEAR: f64 = 220.0;
const NAPS: usize = 50;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The median round trip in nanoseconds; `None` if two threads could not run at once.
pub fn probe() -> Option<f64> {
    if cores() < 2 {
        return None;
    }
    // The values are the whole message, so Relaxed.
    let lines: [CachePadded<AtomicU32>; LINES] = Default::default();
    let echo = || {
        for burst in 0..BURSTS as u32 {
            for line in &lines {
                while line.load(Ordering::Relaxed) == 2 * burst {
                    spin_loop();
                }
                if line.swap(2 * burst + 2, Ordering::Relaxed) == FINISHED {
                    return;
                }
            }
        }
    };
    let deadline = Instant::now() + PATIENCE;
    let time_burst = |burst: u32| {
        let start = Instant::now();
        for line in &lines {
            line.store(2 * burst + 1, Ordering::Relaxed);
            let mut spins = 0u32;
            while line.load(Ordering::Relaxed) == 2 * burst + 1 {
                spin_loop();
                spins += 1;
                if spins.is_multiple_of(4096) && Instant::now() > deadline {
                    return None;
                }
            }
        }
        Some(start.elapsed().as_nanos() as f64 / LINES as f64)
    };
    thread::scope(|scope| {
        scope.spawn(echo);
        let trips: Option<Vec<f64>> = (0..BURSTS as u32).map(time_burst).collect();
        (lines.iter()).for_each(|line| line.store(FINISHED, Ordering::Relaxed));
        quantile(trips?, 0.5)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Distance {
    Near,
    Far,
    /// The probes on either side of a slice disagreed, or failed.
    Unknown,
}

/// Gives a host many chances to move a virtual machine's cores. It may do so whenever one wakes, but
/// draws it towards any core that woke it. So two threads nap, each on a timer of its own.
fn nap() {
    // Relaxed: it publishes nothing.
    let awake = AtomicU32::new(0);
    let naps = || {
        (0..NAPS).for_each(|_| thread::sleep(Duration::from_millis(1)));
        awake.fetch_add(1, Ordering::Relaxed);
        while awake.load(Ordering::Relaxed) < 2 {
            thread::yield_now();
        }
    };
    thread::scope(|scope| {
        scope.spawn(naps);
        naps();
    });
}

/// Every probe of a run, but those of a wait.
#[derive(Default)]
pub struct Probes {
    trips: Vec<f64>,
    /// The distance that each slice waits for, until one has waited in vain.
    pub awaited: Option<Distance>,
}

impl Probes {
    pub fn take(&mut self) -> Option<f64> {
        probe().inspect(|trip| self.trips.push(*trip))
    }

    /// The probe that the next slice starts with: the `last` one, unless there is a distance to wait for.
    pub fn before_slice(&mut self, mut last: Option<f64>) -> Option<f64> {
        let start = Instant::now();
        while let Some(awaited) = self
            .awaited
            .filter(|it| *it != Distance::between([last; 2]))
        {
            if start.elapsed() > LONGEST_WAIT {
                let cores = awaited.name();
                eprintln!(
                    "The cores were not {cores} once in {LONGEST_WAIT:?}, so the waiting ends."
                );
                self.awaited = None;
            }
            nap();
            last = probe();
        }
        last
    }

    pub fn summary(&self) -> String {
        let part = |name, trips: Vec<f64>| {
            let share = 100.0 * trips.len() as f64 / self.trips.len() as f64;
            quantile(trips, 0.5)
                .map(|trip| format!("{trip:.0} ns ({name}) in {share:.0}% of probes"))
        };
        let (near, far) = self.trips.iter().partition(|trip| **trip <= LONGEST_NEAR);
        match Vec::from_iter([part("near", near), part("far", far)].into_iter().flatten()) {
            parts if parts.is_empty() => {
                "Core distance unknown: two threads never ran at once.".into()
            }
            parts => format!(
                "A cache line's round trip between cores took {}.",
                parts.join(", and ")
            ),
        }
    }
}

impl Distance {
    pub fn name(self) -> &'static str {
        match self {
            Self::Near => "near",
            Self::Far => "far",
            Self::Unknown => "mixed",
        }
    }

    /// For a command line.
    pub fn parse(name: &str) -> Result<Self, &'static str> {
        let found = [Self::Near, Self::Far]
            .into_iter()
            .find(|it| it.name() == name);
        found.ok_or("it is `near` or `far`")
    }

    /// By the probes before and after a slice.
    pub fn between(probes: [Option<f64>; 2]) -> Self {
        match probes.map(|probe| probe.map(|trip| trip <= LONGEST_NEAR)) {
            [Some(true), Some(true)] => Self::Near,
            [Some(false), Some(false)] => Self::Far,
            _ => Self::Unknown,
        }
    }
}
