//! The closing table.

use crate::cells::{Cell, LATENCY_THREADS, ROWS, Rates};
use crate::harness::designs::{CAS, GLOBAL_STD, GLOBAL_TUNED, SEGMENTED};
use crate::harness::distance::{Probes, Scale, cores};
use crate::harness::latency::{Latencies, PERCENTILES};
use crate::harness::load::Call;
use crate::harness::rounds::{Series, View};
use crate::memory::{Buffers, Footprint, SOURCES};
use crate::session::{ROUNDS, SLICE};
use crate::targets;

const LABEL: usize = 19;
const COLUMN: usize = 14;

const KEY: &str = "\
segmented, cas  the two accumulators: a lock for each partition, and compare-and-swap
global-*        one lock for all: std's mutex, and the segmented design's kind
floor           private buffers, no synchronisation: what the work costs with nothing shared
8x16            8 threads appending to 16 partitions; every batch is drained and checksummed
single, runs    one record a call, or sixteen, to a random partition
key, key-result one record a call, placed by its key; the same with a result for every record
keyless         one record a call, each thread filling a batch of its own
tie             within noise: under 5% apart, or the leader lost a quarter of the rounds";

pub struct Results {
    pub rates: Vec<Rates>,
    pub latency: Vec<(&'static str, Series<Latencies>)>,
    pub buffers: Vec<Buffers>,
    pub footprints: Vec<Footprint>,
}

impl Results {
    pub fn series(&self, cell: Cell, row: &str) -> Option<&Series> {
        let found = (self.rates.iter()).find(|rates| (rates.cell, rates.row) == (cell, row));
        found.map(|rates| &rates.series)
    }
}

/// `source` describes the user's own records, for which there are no targets.
pub fn print(results: &Results, source: Option<&str>, probes: &Probes) {
    let is_empty = results.rates.is_empty() && results.latency.is_empty();
    if is_empty && results.buffers.is_empty() && results.footprints.is_empty() {
        return;
    }
    let scale = probes.scale();
    println!("{}", "=".repeat(118));
    println!(
        "Lock or CAS? On {} cores, with {}: medians of {ROUNDS} interleaved rounds of {SLICE:?}.",
        cores(),
        source.unwrap_or("100-byte values"),
    );
    println!("{}\n\n{KEY}", probes.summary());
    print_rates(results, scale);
    print_latency(results, scale);
    print_memory(results, scale);
    if source.is_none() {
        print_targets(results, scale);
    }
    println!("{}", "=".repeat(118));
}

fn line(label: &str, columns: impl IntoIterator<Item = String>, rest: &str) {
    let columns = String::from_iter(columns.into_iter().map(|text| format!("{text:>COLUMN$}")));
    println!("{}", format!("{label:<LABEL$}{columns}  {rest}").trim_end());
}

fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        Some(value @ 100.0..) => format!("{value:.0}"),
        Some(value @ 1.0..) => format!("{value:.1}"),
        Some(value) => format!("{value:.3}"),
    }
}

fn print_rates(results: &Results, scale: Scale) {
    let mut cells = Vec::from_iter(results.rates.iter().map(|rates| rates.cell));
    cells.dedup();
    cells.sort_by_key(|cell| (cell.call as u8, cell.partitions, cell.threads));
    if !cells.is_empty() {
        println!("\nMILLIONS OF RECORDS A SECOND (more is better)");
        line("", ROWS.map(|row| row.name.into()), "cores  winner");
    }
    for cell in cells {
        let rows = ROWS.map(|row| results.series(cell, row.name));
        let present = Vec::from_iter(rows.into_iter().flatten());
        for view in View::all_of(&present, scale) {
            let label = format!("{} {}x{}", cell.call_name(), cell.threads, cell.partitions);
            let figures = rows.map(|row| figure(row.map(|series| series.level(present[0], view))));
            let verdict = verdict(results, cell, view).unwrap_or_default();
            line(&label, figures, &format!("{:<7}{verdict}", view.name()));
        }
    }
}

fn verdict(results: &Results, cell: Cell, view: View) -> Option<String> {
    let of = |name| results.series(cell, name);
    let (segmented, cas) = (of(SEGMENTED.name)?, of(CAS.name)?);
    let ratio = cas.over(segmented, view);
    let (name, leader, lead) = match ratio.median {
        1.0.. => (CAS.name, cas, ratio.median),
        _ => (SEGMENTED.name, segmented, 1.0 / ratio.median),
    };
    let mut verdict = match ratio.is_tie() {
        true => "tie".into(),
        false => format!("{name} by {:.0}%", 100.0 * (lead - 1.0)),
    };
    // With one thread, or one partition each, there is nothing for a global lock to lose.
    if cell.threads > 1 && cell.call != Call::Keyless {
        let globals = [GLOBAL_STD.name, GLOBAL_TUNED.name].into_iter();
        let best = (globals.filter_map(|name| Some(of(name)?.over(leader, view))))
            .max_by(|a, b| a.median.total_cmp(&b.median));
        match best {
            Some(global) if global.is_tie() => verdict += "; global ties",
            Some(global) if global.median > 1.0 => verdict += "; global beats both",
            _ => {}
        }
    }
    Some(verdict)
}

fn print_latency(results: &Results, scale: Scale) {
    let rows = Vec::from_iter(results.latency.iter().map(|(_, series)| series));
    if rows.is_empty() {
        return;
    }
    println!("\nNANOSECONDS FOR ONE APPEND, single {LATENCY_THREADS}x1 (less is better)");
    line("", ROWS.map(|row| row.name.into()), "cores");
    for view in View::all_of(&rows, scale) {
        for (at, percentile) in PERCENTILES.into_iter().enumerate() {
            let figures = ROWS.map(|row| {
                let found = results.latency.iter().find(|(name, _)| *name == row.name);
                let median = found.map(|(_, series)| series.map(|all| all[at]).median(view));
                median.map_or("-".into(), |median| format!("{median:.0}"))
            });
            line(&format!("p{percentile}"), figures, view.name());
        }
    }
}

fn print_memory(results: &Results, scale: Scale) {
    if !results.buffers.is_empty() {
        println!("\nNANOSECONDS TO GET AND RETURN A BUFFER: the pool, and the allocator two ways");
        line("", SOURCES.map(String::from), "cores");
    }
    for buffers in &results.buffers {
        let rows = Vec::from_iter(buffers.sources.iter().map(|(_, series)| series));
        let view = View::all_of(&rows, scale)[0];
        let figures = SOURCES.map(|source| {
            let found = buffers.sources.iter().find(|(name, _)| *name == source);
            figure(found.map(|(_, series)| series.median(view)))
        });
        let plural = if buffers.threads == 1 { "" } else { "s" };
        let label = format!(
            "{} KiB, {} thread{plural}",
            buffers.size >> 10,
            buffers.threads
        );
        line(&label, figures, view.name());
    }
    let footprints = &results.footprints;
    if !footprints.is_empty() {
        println!("\nALLOCATIONS, key-result 1x16");
        line("", footprints.iter().map(|of| of.row.into()), "");
        let each = |part: fn(&Footprint) -> f64| {
            (footprints.iter()).map(move |footprint| format!("{:.2}", part(footprint)))
        };
        line("for each batch", each(|of| of.allocations_per_batch), "");
        line("for each record", each(|of| of.allocations_per_record), "");
    }
}

fn print_targets(results: &Results, scale: Scale) {
    let targets = targets::judge(results, scale);
    if !targets.is_empty() {
        let (segmented, cas) = (SEGMENTED.name, CAS.name);
        println!(
            "\n{:<45}{:<11}{segmented:<18}{cas}",
            "TARGETS (paired ratios)", "goal"
        );
    }
    for target in targets {
        let [segmented, cas] = target.reached.map(|reached| match reached {
            None => "-".into(),
            Some((value, false)) => format!("{value:.2} not near"),
            Some((value, true)) if target.goal.is_met_by(value) => format!("{value:.2} met"),
            Some((value, true)) => format!("{value:.2} MISSED"),
        });
        println!("{:<45}{:<11}{segmented:<18}{cas}", target.what, target.goal);
    }
}
