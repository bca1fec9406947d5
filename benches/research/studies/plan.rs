//! Which rows meet under which loads.

use crate::designs::{NO_CACHED_WRITER, NO_FREE_LIST};
use crate::harness::designs::{CAS, FLOOR, GLOBAL_STD, LANES, ROWS, SEGMENTED};
use crate::harness::drive::Row;
use crate::harness::load::{Call, KEYS, Load, Shape, give_keys, values_of};
use crate::harness::timing::distance::cores;
use crate::varied::{self, Variant};

/// Rows that are interleaved with one another.
pub struct Point {
    pub study: String,
    pub name: String,
    pub entries: Vec<Entry>,
    pub is_latency: bool,
}

pub struct Entry {
    pub name: String,
    pub row: Row,
    pub variant: Option<Variant>,
    pub load: Load,
    /// The name of the entry that its ratio is to.
    pub baseline: String,
}

impl Entry {
    fn new(row: Row, load: &Load, baseline: &str) -> Self {
        Self {
            name: row.name.into(),
            row,
            variant: None,
            load: load.clone(),
            baseline: baseline.into(),
        }
    }
}

pub fn points() -> Vec<Point> {
    let values = values_of(100);
    let load = |threads, partitions, call| Load::new(threads, partitions, call, &values);
    let mut points = Vec::new();
    let mut sweep = |study: &str, name: String, load: Load| {
        let rows = ROWS;
        points.push(Point {
            study: study.into(),
            name,
            entries: rows.map(|row| Entry::new(row, &load, FLOOR.name)).into(),
            is_latency: false,
        });
    };

    let most_threads = (2 * cores()).max(32);
    for threads in (0..)
        .map(|power| 1 << power)
        .take_while(|n| *n <= most_threads)
    {
        for (study, partitions) in [("16", 16), ("1", 1)] {
            for work in [0, 100] {
                let load = load(threads, partitions, Call::Keyed).with_work(work);
                sweep(
                    &format!("threads-{study}-work-{work}"),
                    threads.to_string(),
                    load,
                );
            }
        }
    }
    for partitions in [16, 1] {
        let load = load(8, partitions, Call::Keyed).with_work(400);
        sweep("work-400", partitions.to_string(), load);
    }
    for (name, shape) in [
        ("plain", Shape::Plain),
        ("headers", Shape::Headers),
        ("timestamps", Shape::Timestamps),
        ("mixed sizes", Shape::MixedSizes),
    ] {
        let load = load(8, 16, Call::Keyed).with_work(100).shaped(shape);
        sweep("shapes", name.into(), load);
    }
    for partitions in [1, 4, 16, 64, 256, 1000] {
        sweep(
            "partitions",
            partitions.to_string(),
            load(8, partitions, Call::Single),
        );
    }
    for (name, size) in [
        ("10 B", 10),
        ("100 B", 100),
        ("1 KB", 1000),
        ("10 KB", 10_000),
    ] {
        let load = Load::new(8, 16, Call::Keyed, &values_of(size));
        sweep("values", name.into(), load);
    }
    for (name, call) in [
        ("results", Call::KeyedWithResult),
        ("keyless", Call::Keyless),
        ("runs", Call::Run),
    ] {
        sweep("calls", name.into(), load(8, 16, call));
    }
    for exponent in [0, 1, 2, 3] {
        sweep(
            "skew",
            exponent.to_string(),
            skewed(load(8, 16, Call::Keyed), exponent),
        );
    }
    for batches in [1024, 128, 32, 8] {
        let mut load = load(8, 16, Call::Keyed);
        load.budget = batches * load.batch_size;
        sweep("pool", batches.to_string(), load);
    }
    for (name, call) in [("single", Call::Single), ("runs", Call::Run)] {
        for kibibytes in [16, 256] {
            let load = load(1, 1, call).with_batches_of_at_least(kibibytes << 10);
            sweep("batches", format!("{name} in {kibibytes} KiB"), load);
        }
    }
    for (threads, partitions) in [(1, 16), (8, 1), (8, 16)] {
        points.push(parts(&load(threads, partitions, Call::Single)));
    }
    for (study, threads) in [("latency-2", 2), ("latency-8", 8)] {
        points.push(latency(study, &load(threads, 1, Call::Single)));
    }
    points
}

/// Draws keys by Zipf's law: the nth is chosen in proportion to one over n to the `exponent`.
fn skewed(mut load: Load, exponent: i32) -> Load {
    let mut total = 0.0;
    let bounds = Vec::from_iter((1..=KEYS).map(|rank| {
        total += (rank as f64).powi(-exponent);
        total
    }));
    let mut random = fastrand::Rng::with_seed(2);
    let mut records = load.records.to_vec();
    give_keys(&mut records, |_| {
        let roll = random.f64() * total;
        bounds.partition_point(|bound| *bound < roll)
    });
    load.records = records.into();
    load
}

/// Each accumulator with one part taken away or exchanged, beside itself whole.
fn parts(load: &Load) -> Point {
    let in_runs = Load {
        call: Call::Run,
        ..load.clone()
    };
    let mut entries = Vec::new();
    let designs = [(SEGMENTED, varied::SEGMENTED), (CAS, varied::CAS)];
    for (at, (shipped, copy)) in designs.into_iter().enumerate() {
        let name = |change: &str| format!("{}/{change}", shipped.name);
        let mut add = |change, row, variant: Option<Variant>, load| {
            let baseline = name(if variant.is_some() {
                "control"
            } else {
                "whole"
            });
            entries.push(Entry {
                name: name(change),
                variant,
                ..Entry::new(row, load, &baseline)
            });
        };
        add("whole", shipped, None, load);
        add("runs", shipped, None, &in_runs);
        add("no-cached-writer", NO_CACHED_WRITER[at], None, load);
        add("no-free-list", NO_FREE_LIST[at], None, load);
        add("control", copy, Some(Variant::Control), load);
        add("no-backoff", copy, Some(Variant::NoBackoff), load);
        add("no-padding", copy, Some(Variant::NoPadding), load);
        if shipped.name == SEGMENTED.name {
            add("std", copy, Some(Variant::StdMutex), load);
            add("parking_lot", copy, Some(Variant::ParkingLotMutex), load);
        }
    }
    Point {
        study: "parts".into(),
        name: format!("{}x{}", load.threads, load.partitions),
        entries,
        is_latency: false,
    }
}

fn latency(study: &'static str, load: &Load) -> Point {
    let entry = |row| Entry::new(row, load, GLOBAL_STD.name);
    let mut entries = Vec::from([SEGMENTED, CAS, LANES, GLOBAL_STD, FLOOR].map(entry));
    entries.push(Entry {
        name: "segmented/parking_lot".into(),
        variant: Some(Variant::ParkingLotMutex),
        ..entry(varied::SEGMENTED)
    });
    Point {
        study: study.into(),
        name: String::new(),
        entries,
        is_latency: true,
    }
}
