//! The loads.

use super::Target::{self, *};
use super::{Kind, Load, Route, Values};
use crate::client::Client::*;
use crate::job::Transactions;

/// What `--quick` runs.
pub const QUICK: &[&str] = &[
    "100B",
    "100B-keyed-8-threads",
    "1000-tasks",
    "tls",
    "zstd",
    "latency-linger-0",
    "steady-100k",
    "file-source",
];

const RATE: Target = PeerRate(2.0);

const BASE: Load = Load {
    name: "",
    kind: Kind::Throughput,
    route: Route::Direct,
    values: Values::Random(100),
    keyed: false,
    headers: &[],
    threads: 1,
    tasks: 0,
    topics: 1,
    partitions: 16,
    codec: "none",
    linger_ms: 5,
    results: false,
    transactions: None,
    clients: &[Cas, FranzGo, Java, Rdkafka, Floor],
    targets: &[RATE, Memory],
};

const UNTUNED_TOO: Load = Load {
    clients: &[Cas, Defaults, FranzGo, Java, Rdkafka, Floor],
    targets: &[RATE, DefaultsRate(0.85), Memory],
    ..BASE
};

const THREADS: Load = Load {
    threads: 8,
    clients: &[Cas, Segmented, Lanes, FranzGo, Java, Rdkafka, Floor],
    ..BASE
};

const NO_FLOOR: Load = Load {
    clients: &[Cas, FranzGo, Java, Rdkafka],
    ..BASE
};

const COMPRESSED: Load = Load {
    values: Values::Json,
    ..NO_FLOOR
};

const LATENCY: Load = Load {
    kind: Kind::Latency,
    targets: &[PeerLatency(1.0)],
    ..NO_FLOOR
};

/// A gain in CPU counts only if it is not bought with bytes or latency.
const fn thriftier(times: f64) -> [Target; 3] {
    [PeerCpu(1.0 / times), PeerBytes(1.05), PeerLatency(1.05)]
}

const STEADY: Load = Load {
    kind: Kind::Steady(100_000),
    values: Values::Random(300),
    keyed: true,
    partitions: 200,
    targets: &thriftier(3.5),
    ..NO_FLOOR
};

const COMMIT: Load = Load {
    kind: Kind::Commit,
    linger_ms: 0,
    targets: &[PeerMedian(1.0)],
    ..NO_FLOOR
};

const FILE: Load = Load {
    kind: Kind::File,
    clients: &[Command, Kcat, Floor],
    targets: &[RATE],
    ..BASE
};

const ALONE: Load = Load {
    kind: Kind::Accumulator,
    clients: &[Cas, Segmented, Lanes, Java],
    targets: &[PeerRate(6.0)],
    ..BASE
};

const ALONE_ON_THREADS: Load = Load {
    targets: &[PeerRate(6.0), LanesRate(15.0)],
    ..ALONE
};

const fn commits(length_ms: u64, pause_ms: u64) -> Option<Transactions> {
    Some(Transactions {
        length_ms,
        pause_ms,
    })
}

/// In running order. The largest topics come late, since the broker takes a while to delete them,
/// and the load that needs another cluster comes last.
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
        targets: &[RATE, FloorCpu(1.15), DefaultsRate(0.85), Memory],
        ..UNTUNED_TOO
    },
    Load {
        name: "100B-keyed",
        keyed: true,
        ..UNTUNED_TOO
    },
    Load {
        name: "100B-8-threads",
        ..THREADS
    },
    Load {
        name: "100B-keyed-8-threads",
        keyed: true,
        ..THREADS
    },
    Load {
        name: "100B-results",
        results: true,
        targets: &[RATE, PeerCpu(0.25), Memory],
        ..BASE
    },
    Load {
        name: "10B",
        values: Values::Random(10),
        targets: &[RATE, FloorCpu(1.5), DefaultsRate(0.85), Memory],
        ..UNTUNED_TOO
    },
    Load {
        name: "1000B",
        values: Values::Random(1_000),
        ..UNTUNED_TOO
    },
    Load {
        name: "mixed-sizes",
        values: Values::Mixed,
        keyed: true,
        ..BASE
    },
    Load {
        name: "headers",
        headers: &[
            ("trace-id", "4bf92f3577b34da6"),
            ("type", "order"),
            ("v", "2"),
        ],
        ..BASE
    },
    Load {
        name: "1000-tasks",
        tasks: 1_000,
        linger_ms: 0,
        clients: &[Cas, CasCallbacks, FranzGo, Java, Rdkafka],
        targets: &[RATE, PeerCpu(0.6), Memory],
        ..BASE
    },
    Load {
        name: "tls",
        route: Route::Tls,
        ..BASE
    },
    Load {
        name: "20ms-away",
        route: Route::Distant,
        ..UNTUNED_TOO
    },
    Load {
        name: "gzip",
        codec: "gzip",
        ..COMPRESSED
    },
    Load {
        name: "snappy",
        codec: "snappy",
        ..COMPRESSED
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
        clients: BASE.clients,
        targets: &[PeerLatency(0.5)],
        ..LATENCY
    },
    Load {
        name: "latency-linger-5",
        ..LATENCY
    },
    Load {
        name: "steady-20k",
        kind: Kind::Steady(20_000),
        ..STEADY
    },
    Load {
        name: "steady-100k",
        ..STEADY
    },
    Load {
        name: "steady-lz4",
        codec: "lz4",
        targets: &thriftier(2.5),
        ..STEADY
    },
    Load {
        name: "steady-zstd",
        codec: "zstd",
        targets: &thriftier(1.5),
        ..STEADY
    },
    Load {
        name: "steady-json-zstd",
        values: Values::Json,
        codec: "zstd",
        targets: &thriftier(1.5),
        ..STEADY
    },
    Load {
        name: "steady-tasks",
        kind: Kind::Steady(20_000),
        values: Values::Json,
        tasks: 1,
        targets: &thriftier(2.0),
        ..STEADY
    },
    Load {
        name: "commit-every-100ms",
        transactions: commits(100, 0),
        clients: &[Cas, CasPlain, FranzGo, Java, Rdkafka, Floor],
        targets: &[PlainRate(0.9), RATE],
        ..BASE
    },
    // The pause is long enough for the markers of the last one to be written.
    Load {
        name: "commit-one-record",
        transactions: commits(0, 20),
        ..COMMIT
    },
    Load {
        name: "commit-back-to-back",
        transactions: commits(0, 0),
        // A client that backs off for 20 ms every other time has a good median and a poor rate.
        targets: &[PeerRate(1.0)],
        ..COMMIT
    },
    Load {
        name: "start-up",
        kind: Kind::Start,
        ..COMMIT
    },
    Load {
        name: "idle",
        kind: Kind::Idle,
        targets: &[IdleCpu],
        ..NO_FLOOR
    },
    Load {
        name: "file-source",
        values: Values::Source,
        targets: &[PeerRate(3.0), PeerCpu(1.0 / 6.0)],
        ..FILE
    },
    Load {
        name: "file-short-keyed",
        values: Values::Random(20),
        keyed: true,
        targets: &[RATE, PeerCpu(0.2)],
        clients: &[Command, Kcat],
        ..FILE
    },
    Load {
        name: "file-json",
        values: Values::Json,
        ..FILE
    },
    Load {
        name: "file-100KB-lines",
        values: Values::JsonArrays,
        ..FILE
    },
    Load {
        name: "1000-partitions",
        keyed: true,
        partitions: 1_000,
        targets: &[RATE, CpuGrowth("100B-keyed", 1.3), Memory],
        ..NO_FLOOR
    },
    Load {
        name: "100-topics",
        topics: 100,
        targets: &[RATE, CpuGrowth("100B", 1.5), Memory],
        ..NO_FLOOR
    },
    Load {
        name: "3-brokers",
        route: Route::ThreeBrokers,
        ..BASE
    },
];
