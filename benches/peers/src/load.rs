//! The loads, who runs each, and what batchwright should reach on it.

use crate::client::Client::{self, *};
use crate::job::Transactions;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Send flat out.
    Throughput,
    /// Send at [`LATENCY_RATE`].
    Latency,
    /// Commit one record at a time.
    Commit,
    /// Stay connected and send nothing.
    Idle,
    /// Append flat out with no broker.
    Accumulator,
}

/// Records a second, which every client sustains with ease.
pub const LATENCY_RATE: u32 = 10_000;

#[derive(Clone, Copy)]
pub enum Values {
    /// Random letters and digits, this many.
    Random(usize),
    /// Web shop events of about 350 bytes.
    Json,
}

/// Ratios are batchwright's figure over the other's.
#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times the fastest peer's rate.
    PeerRate(f64),
    /// The same, for lanes only.
    LanesRate(f64),
    /// At least this share of the wire floor's rate.
    FloorRate(f64),
    /// At most this share of the thriftiest peer's CPU per record.
    PeerCpu(f64),
    /// At most this many times the best peer's p99 latency.
    PeerLatency(f64),
    /// At most this many times the best peer's median latency.
    PeerMedian(f64),
    /// At least this share of its own rate without transactions.
    PlainRate(f64),
    /// With no settings, at least this share of its own tuned rate.
    DefaultsRate(f64),
    /// At most three times its own CPU per record on the named load.
    CpuGrowthFrom(&'static str),
    /// Peak memory within `buffer.memory` plus 16 MiB.
    Memory,
    /// Under a thousandth of a core.
    IdleCpu,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub name: &'static str,
    pub kind: Kind,
    pub values: Values,
    pub keyed: bool,
    pub threads: usize,
    pub topics: usize,
    pub partitions: u32,
    pub codec: &'static str,
    pub linger_ms: u64,
    pub results: bool,
    pub transactions: Option<Transactions>,
    pub clients: &'static [Client],
    pub targets: &'static [Target],
}

const EVERYONE: &[Client] = &[
    Cas,
    Segmented,
    CasDefaults,
    SegmentedDefaults,
    FranzGo,
    Java,
    Rdkafka,
    Floor,
];

const BASE: Load = Load {
    name: "",
    kind: Kind::Throughput,
    values: Values::Random(100),
    keyed: false,
    threads: 1,
    topics: 1,
    partitions: 16,
    codec: "none",
    linger_ms: 5,
    results: false,
    transactions: None,
    clients: &[Cas, Segmented, FranzGo, Java, Rdkafka],
    targets: &[Target::PeerRate(1.5), Target::PeerCpu(0.25), Target::Memory],
};

const ONE_THREAD: Load = Load {
    clients: EVERYONE,
    targets: &[
        Target::PeerRate(1.5),
        Target::PeerCpu(0.25),
        Target::DefaultsRate(0.85),
        Target::Memory,
    ],
    ..BASE
};

const COMPRESSED: Load = Load {
    values: Values::Json,
    targets: &[Target::PeerRate(1.0), Target::PeerCpu(1.0)],
    ..BASE
};

const LATENCY: Load = Load {
    kind: Kind::Latency,
    targets: &[Target::PeerLatency(1.0)],
    ..BASE
};

const COMMIT: Load = Load {
    kind: Kind::Commit,
    linger_ms: 0,
    clients: &[Cas, FranzGo, Java, Rdkafka],
    targets: &[Target::PeerMedian(1.0)],
    ..BASE
};

const fn commits(length_ms: u64, pause_ms: u64) -> Option<Transactions> {
    Some(Transactions {
        length_ms,
        pause_ms,
    })
}

const ALONE: Load = Load {
    kind: Kind::Accumulator,
    clients: &[Cas, Segmented, Lanes, Java],
    targets: &[Target::PeerRate(6.0)],
    ..BASE
};

const ALONE_ON_THREADS: Load = Load {
    targets: &[Target::PeerRate(6.0), Target::LanesRate(15.0)],
    ..ALONE
};

/// In running order. The largest topics come last, since the broker takes a while to delete them.
pub const LOADS: &[Load] = &[
    Load {
        name: "alone-1x1",
        partitions: 1,
        ..ALONE
    },
    Load {
        name: "alone-1x16",
        ..ALONE
    },
    Load {
        name: "alone-2x1",
        threads: 2,
        partitions: 1,
        ..ALONE_ON_THREADS
    },
    Load {
        name: "alone-2x16",
        threads: 2,
        ..ALONE_ON_THREADS
    },
    Load {
        name: "alone-8x1",
        threads: 8,
        partitions: 1,
        ..ALONE_ON_THREADS
    },
    Load {
        name: "alone-8x16",
        threads: 8,
        ..ALONE_ON_THREADS
    },
    Load {
        name: "100B",
        ..ONE_THREAD
    },
    Load {
        name: "100B-keyed",
        keyed: true,
        ..ONE_THREAD
    },
    Load {
        name: "100B-8-threads",
        threads: 8,
        ..BASE
    },
    Load {
        name: "100B-keyed-8-threads",
        keyed: true,
        threads: 8,
        ..BASE
    },
    Load {
        name: "100B-results",
        results: true,
        targets: &[
            Target::PeerRate(1.3),
            Target::PeerCpu(1.0 / 3.0),
            Target::Memory,
        ],
        ..BASE
    },
    Load {
        name: "10B",
        values: Values::Random(10),
        targets: &[
            Target::PeerRate(4.0),
            Target::PeerCpu(1.0 / 6.0),
            Target::DefaultsRate(0.85),
            Target::Memory,
        ],
        ..ONE_THREAD
    },
    Load {
        name: "1000B",
        values: Values::Random(1_000),
        targets: &[
            Target::FloorRate(0.9),
            Target::PeerCpu(0.5),
            Target::DefaultsRate(0.85),
            Target::Memory,
        ],
        ..ONE_THREAD
    },
    Load {
        name: "lz4",
        codec: "lz4",
        ..COMPRESSED
    },
    Load {
        name: "zstd",
        codec: "zstd",
        ..COMPRESSED
    },
    Load {
        name: "latency-linger-0",
        linger_ms: 0,
        ..LATENCY
    },
    Load {
        name: "latency-linger-5",
        ..LATENCY
    },
    Load {
        name: "commit-every-100ms",
        transactions: commits(100, 0),
        clients: &[Cas, CasPlain, FranzGo, Java, Rdkafka],
        targets: &[Target::PlainRate(0.9), Target::PeerRate(2.0)],
        ..BASE
    },
    Load {
        name: "commit-one-record",
        // Long enough for the markers of the last one to be written.
        transactions: commits(0, 20),
        ..COMMIT
    },
    Load {
        name: "commit-back-to-back",
        transactions: commits(0, 0),
        ..COMMIT
    },
    Load {
        name: "idle",
        kind: Kind::Idle,
        targets: &[Target::IdleCpu],
        ..BASE
    },
    Load {
        name: "1000-partitions",
        keyed: true,
        partitions: 1_000,
        clients: &Client::TUNED,
        targets: &[Target::CpuGrowthFrom("100B-keyed"), Target::Memory],
        ..BASE
    },
    Load {
        name: "100-topics",
        topics: 100,
        clients: &Client::TUNED,
        targets: &[Target::CpuGrowthFrom("100B"), Target::Memory],
        ..BASE
    },
];

/// What `--load` takes: each load's name, and `alone`, `latency` and `commit` for those groups.
pub fn names() -> impl Iterator<Item = &'static str> {
    LOADS
        .iter()
        .map(|load| load.name)
        .chain(["alone", "latency", "commit"])
}

impl Load {
    pub fn is_called(&self, name: &str) -> bool {
        match name {
            "alone" => self.kind == Kind::Accumulator,
            "latency" => self.kind == Kind::Latency,
            "commit" => self.transactions.is_some(),
            _ => self.name == name,
        }
    }
}
