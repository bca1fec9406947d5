//! From the options to the loads.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use batchwright::Record;

use crate::harness::compare::Timing;
use crate::harness::load::{Call, LINGER, Load, values_of};
use crate::harness::schedule::Schedule;
use crate::harness::study::{Entry, Point};
use crate::options::{self, Options};
use crate::trace::{self, Event};

const SLICE: Duration = Duration::from_millis(100);
const LONGEST_TRACE_SLICE: Duration = Duration::from_secs(1);
/// Each writer keeps something for each partition, outside the pool's budget.
const MAX_PAIRS: u64 = 2_000_000;

/// What is appended, and if it is a trace, when.
struct Traffic {
    name: String,
    load: Load,
    times: Option<Arc<[Duration]>>,
}

pub fn points(options: &Options) -> Result<Vec<Point>, String> {
    let most = |all: &[u32]| u64::from(all.iter().copied().max().unwrap_or(1));
    if most(&options.threads) * most(&options.partitions) > MAX_PAIRS {
        return Err(format!(
            "--threads times --partitions is over {MAX_PAIRS}, the limit"
        ));
    }
    let mut points = Vec::new();
    for traffic in traffic(options)? {
        let schedules = schedules(options, &traffic)?;
        for (name, load) in loads(options, &traffic) {
            let mut add = |study: &str, name, load: &Load, timing, slice| {
                let mut entries = Entry::all(load);
                entries
                    .retain(|it| options.designs.is_empty() || options.designs.contains(&it.name));
                if entries.is_empty() {
                    return Err("none of those designs can have a drainer of its own".to_string());
                }
                points.push(Point {
                    study: study.into(),
                    name,
                    entries,
                    timing,
                    slice: options.slice_ms.map_or(slice, Duration::from_millis),
                });
                Ok(())
            };
            add("flat-out", name.clone(), &load, Timing::Rate, SLICE)?;
            for (pace, schedule, slice) in &schedules {
                let mut load = load.clone().with_drainer(load.linger.unwrap_or(LINGER));
                load.budget = budget(options, &load);
                let load = load.on_schedule(schedule.clone());
                add(
                    "offered",
                    format!("{name}/{pace}"),
                    &load,
                    Timing::Latency,
                    *slice,
                )?;
            }
        }
    }
    Ok(points)
}

fn traffic(options: &Options) -> Result<Vec<Traffic>, String> {
    if let Some(path) = &options.trace {
        let events = File::open(path).map_err(|error| error.to_string());
        let events = events.and_then(trace::read);
        let events = events.map_err(|cause| format!("{}: {cause}", path.display()))?;
        return Ok(vec![of_trace(events)]);
    }
    let call = match options.call {
        options::Call::Keyed => Call::Keyed,
        options::Call::Results => Call::KeyedWithResult,
        options::Call::Runs => Call::Run,
        options::Call::Keyless => Call::Keyless,
    };
    let most_partitions = options.partitions.iter().copied().max().unwrap_or(1);
    let of_size = |size: &u32| Traffic {
        name: format!("{size}B"),
        load: Load::new(1, most_partitions, call, &values_of(*size as usize)),
        times: None,
    };
    Ok(options.value_bytes.iter().map(of_size).collect())
}

fn of_trace(events: Vec<Event>) -> Traffic {
    let sizes = events.iter().filter_map(|event| event.size);
    let text = values_of(sizes.clone().max().unwrap_or(0))[0];
    println!(
        "The trace has {} records over {:?}, {} with keys, and {} bytes of values.",
        events.len(),
        events[events.len() - 1].at,
        events.iter().filter(|event| event.key.is_some()).count(),
        sizes.sum::<usize>(),
    );
    let times = events.iter().map(|event| event.at).collect();
    let record = |event: Event| Record {
        key: event.key.map(|key| &*key.leak()),
        value: event.size.map(|size| &text[..size]),
        ..Record::new("")
    };
    let records = Vec::from_iter(events.into_iter().map(record));
    Traffic {
        name: "trace".into(),
        load: Load::of_records(1, 1, Call::Keyed, &records),
        times: Some(times),
    }
}

/// Each with its name, and the length of a slice.
fn schedules(options: &Options, of: &Traffic) -> Result<Vec<(String, Schedule, Duration)>, String> {
    let own = match &of.times {
        None => None,
        Some(times) => Some(Schedule::of_times(times.clone()).ok_or(
            "the trace's records all have one time, so it has no rate: it needs two times at least",
        )?),
    };
    let at_rate = |rate: &u64| {
        let schedule = own.clone().unwrap_or_else(Schedule::even);
        (
            format!("{rate} a second"),
            schedule.at_rate(*rate as f64),
            SLICE,
        )
    };
    Ok(match &own {
        Some(own) if options.rate.is_empty() => {
            let slice = own.period().clamp(SLICE, LONGEST_TRACE_SLICE);
            vec![("its own times".into(), own.clone(), slice)]
        }
        _ => options.rate.iter().map(at_rate).collect(),
    })
}

fn loads(options: &Options, traffic: &Traffic) -> Vec<(String, Load)> {
    let mut loads = Vec::new();
    for &threads in &options.threads {
        for &partitions in &options.partitions {
            for &work in &options.work_ns {
                for &kibibytes in &options.batch_kib {
                    let mut load = Load {
                        threads: threads as usize,
                        partitions,
                        work,
                        batch_size: 0,
                        ..traffic.load.clone()
                    }
                    .with_batches_of_at_least((kibibytes as usize) << 10);
                    if let Some(linger) = options.linger_ms {
                        load = load.with_drainer(Duration::from_millis(linger));
                    }
                    load.budget = budget(options, &load);
                    let name = format!(
                        "{threads}x{partitions}/{}/{work}ns/{kibibytes}KiB",
                        traffic.name
                    );
                    loads.push((name, load));
                }
            }
        }
    }
    loads
}

/// Unless it is given, never so much that a very wide load could exhaust the machine.
fn budget(options: &Options, load: &Load) -> usize {
    (options.pool_mib).map_or(load.budget.min(1 << 30), |mebibytes| {
        (mebibytes as usize) << 20
    })
}
