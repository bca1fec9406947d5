//! Which rows meet under which loads.

use std::time::Duration;

use crate::designs::{NO_CACHED_WRITER, NO_FREE_LIST};
use crate::harness::compare::Timing;
use crate::harness::designs::{CAS, ROWS, SEGMENTED};
use crate::harness::drive::Row;
use crate::harness::load::{Call, KEYS, LINGER, Load, Shape, give_keys, values_of};
use crate::harness::schedule::Schedule;
use crate::harness::study::{Entry, Point};
use crate::harness::timing::distance::cores;
use crate::varied::{self, Variant};

const SLICE: Duration = Duration::from_millis(40);
const LARGE: usize = 256 << 10;

fn point(study: &str, name: String, timing: Timing, entries: Vec<Entry>) -> Point {
    // A slice must be long enough for most private batches to fill, or a tail to show.
    let load = &entries[0].load;
    let is_long = timing == Timing::Latency || load.partitions > 100 || load.batch_size == LARGE;
    Point {
        study: study.into(),
        name,
        slice: SLICE * if is_long { 2 } else { 1 },
        entries,
        timing,
    }
}

/// The most telling come first.
pub fn points() -> Vec<Point> {
    let values = values_of(100);
    let load = |threads, partitions, call| Load::new(threads, partitions, call, &values);
    let large =
        |threads, partitions, call| load(threads, partitions, call).with_batches_of_at_least(LARGE);
    let mut points = Vec::new();
    let mut sweep = |study: &str, name: String, load: Load| {
        let timing = match study {
            "latency" | "offered" => Timing::Latency,
            _ => Timing::Rate,
        };
        points.push(point(study, name, timing, Entry::all(&load)));
    };

    for (threads, partitions) in [(8, 1), (8, 16), (2, 1)] {
        let load = large(threads, partitions, Call::Keyed).with_work(65);
        sweep("large", format!("{threads}x{partitions}"), load);
    }
    sweep(
        "large",
        "results".into(),
        large(8, 16, Call::KeyedWithResult).with_work(65),
    );
    for (threads, partitions) in [(1, 16), (8, 1), (8, 16)] {
        let load = large(threads, partitions, Call::Keyed);
        sweep("large", format!("{threads}x{partitions} no work"), load);
    }
    for (threads, partitions) in [(8, 1), (8, 16), (8, 2000), (1, 2000)] {
        let mut load = large(threads, partitions, Call::Keyed).with_work(65);
        load = load.with_drainer(if partitions > 100 { LINGER / 5 } else { LINGER });
        sweep("drainer", format!("{threads}x{partitions}"), load);
    }
    sweep("latency", "8x1".into(), load(8, 1, Call::Single));
    for millions in [1, 2, 4, 8, 12, 16] {
        let schedule = Schedule::even().at_rate(1e6 * f64::from(millions));
        let load = large(2, 1, Call::Keyed).with_drainer(LINGER);
        sweep("offered", millions.to_string(), load.on_schedule(schedule));
    }
    let most_threads = (2 * cores()).max(16);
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
        ("headers", Shape::Headers),
        ("timestamps", Shape::Timestamps),
        ("mixed sizes", Shape::MixedSizes),
    ] {
        let load = load(8, 16, Call::Keyed).with_work(100).shaped(shape);
        sweep("shapes", name.into(), load);
    }
    for partitions in [1, 16, 100, 1000] {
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
    for (name, call) in [("keyless", Call::Keyless), ("runs", Call::Run)] {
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
    for (threads, partitions) in [(8, 1), (8, 16)] {
        points.push(parts(&load(threads, partitions, Call::Single)));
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
    for (at, (design, copy)) in designs.into_iter().enumerate() {
        let shipped = ROWS.into_iter().find(|row| row.name == design);
        let shipped = shipped.expect("it is in the list");
        let mut add = |change, row: Row, variant: Option<Variant>, load: &Load| {
            entries.push(Entry {
                name: format!("{design}/{change}"),
                load: load.clone(),
                build: Box::new(move |load| match variant {
                    Some(variant) => variant.build(row, load),
                    None => (row.build)(load),
                }),
                baseline: format!("{design}/{}", variant.map_or("whole", |_| "control")),
            });
        };
        add("whole", shipped, None, load);
        add("runs", shipped, None, &in_runs);
        add("no-cached-writer", NO_CACHED_WRITER[at], None, load);
        add("no-free-list", NO_FREE_LIST[at], None, load);
        add("control", copy, Some(Variant::Control), load);
        add("no-backoff", copy, Some(Variant::NoBackoff), load);
        add("no-padding", copy, Some(Variant::NoPadding), load);
        if design == SEGMENTED {
            add("std", copy, Some(Variant::StdMutex), load);
            add("parking_lot", copy, Some(Variant::ParkingLotMutex), load);
        }
    }
    let name = format!("{}x{}", load.threads, load.partitions);
    point("parts", name, Timing::Rate, entries)
}
