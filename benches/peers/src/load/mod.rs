//! What a load is: the records, the way to the broker, who runs it and what batchwright should reach.

mod list;

pub use self::list::{LOADS, QUICK};
use crate::client::Client;
use crate::job::Transactions;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Send flat out.
    Throughput,
    /// Give a command a file of lines.
    File,
    /// Send at [`LATENCY_RATE`].
    Latency,
    /// Send this many records a second, in bursts.
    Steady(u32),
    /// Commit one record at a time.
    Commit,
    /// Start a process, and have one record acknowledged.
    Start,
    /// Stay connected and send nothing.
    Idle,
    /// Append flat out with no broker.
    Accumulator,
}

/// Records a second, which every client sustains with ease.
pub const LATENCY_RATE: u32 = 10_000;

/// A burst every 2 ms, as a sleep for each record would be much of what is measured.
pub const BURSTS_A_SECOND: u32 = 500;

/// For the same reason a steady load times one record in this many. It divides no burst.
pub const TIMED_EVERY: u32 = 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Direct,
    Tls,
    /// Through a relay that holds each reply for 20 ms.
    Distant,
    /// To three brokers, each with a replica of every partition.
    ThreeBrokers,
}

#[derive(Clone, Copy)]
pub enum Values {
    /// Random letters and digits, this many.
    Random(usize),
    /// The same, from 10 bytes to 10 KB. Most are short.
    Mixed,
    /// Web shop events of about 350 bytes.
    Json,
    /// Arrays of those events, of about 100 KB.
    JsonArrays,
    /// The lines of this crate's source that are not empty.
    Source,
}

/// Ratios are batchwright's figure over the other's.
#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times the fastest peer's rate. A load that the floor runs is also met at
    /// 0.95 of the floor's rate, which is then the broker's limit.
    PeerRate(f64),
    /// The same, for lanes only.
    LanesRate(f64),
    /// At most this share of the thriftiest peer's CPU per record.
    PeerCpu(f64),
    /// At most this many times the bytes on the wire of the peer that sends fewest.
    PeerBytes(f64),
    /// At most this many times the floor's CPU per record.
    FloorCpu(f64),
    /// At most this many times the best peer's p99 latency.
    PeerLatency(f64),
    /// At most this many times the best peer's median latency.
    PeerMedian(f64),
    /// At least this share of its own rate without transactions.
    PlainRate(f64),
    /// With no settings, at least this share of its own tuned rate.
    DefaultsRate(f64),
    /// At most this many times its own CPU per record on the named load.
    CpuGrowth(&'static str, f64),
    /// Peak memory within `buffer.memory` plus 16 MiB.
    Memory,
    /// Under a thousandth of a core.
    IdleCpu,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub name: &'static str,
    pub kind: Kind,
    pub route: Route,
    pub values: Values,
    pub keyed: bool,
    pub headers: &'static [(&'static str, &'static str)],
    pub threads: usize,
    pub tasks: usize,
    pub topics: usize,
    pub partitions: u32,
    pub codec: &'static str,
    pub linger_ms: u64,
    pub results: bool,
    pub transactions: Option<Transactions>,
    pub clients: &'static [Client],
    pub targets: &'static [Target],
}

/// What `--load` takes: each load's name, and five groups.
pub fn names() -> impl Iterator<Item = &'static str> {
    let groups = ["alone", "latency", "steady", "commit", "file"];
    LOADS.iter().map(|load| load.name).chain(groups)
}

impl Load {
    /// The client that a baseline stands beside.
    pub fn main_client(&self) -> Client {
        match self.kind {
            Kind::File => Client::Command,
            _ => Client::Cas,
        }
    }

    pub fn is_called(&self, name: &str) -> bool {
        (self.name.strip_prefix(name)).is_some_and(|rest| {
            rest.is_empty() || LOADS.iter().all(|load| load.name != name) && rest.starts_with('-')
        })
    }
}
