//! What a run prints: the details, and then the one table that answers the question.

use crate::cells::LATENCY_THREADS;
use crate::harness::designs::ROWS;
use crate::harness::latency::PERCENTILES;
use crate::harness::timing::distance::{Probes, cores};
use crate::harness::timing::rounds::View;
use crate::memory::{Footprint, SOURCES};
use crate::results::Results;
use crate::session::{ROUNDS, SLICE};
use crate::{targets, verdict};

const LABEL: usize = 23;
const COLUMN: usize = 13;
const WIDTH: usize = 128;

const KEY: &str = "\
segmented, cas, lanes, global: the accumulators. global-std: a bare std mutex, with no queue or linger. floor: nothing shared.
key/8x16/100ns: keyed records from 8 threads to 16 partitions, with 100 ns of other work for each. Batches are 16 KiB unless named.
key-result keeps a result for each record; runs appends 16 at a time. A tie is under 5%, or a lead lost in a quarter of the rounds.";

/// `source` describes the user's own records, for which there are no targets.
pub fn print(results: &Results, source: Option<&str>, probes: &Probes) {
    print_latency(results);
    print_memory(results);
    let targets = targets::judge(results);
    if source.is_none() && !targets.is_empty() {
        println!("\nTARGETS (paired ratios)\n{}", targets.join("\n"));
    }
    if results.rates.is_empty() {
        return;
    }
    println!("\n{}", "=".repeat(WIDTH));
    println!(
        "MILLIONS OF RECORDS A SECOND on {} cores, with {}: medians of {ROUNDS} interleaved rounds of {SLICE:?}",
        cores(),
        source.unwrap_or("100-byte values"),
    );
    print_rates(results);
    println!("\n{KEY}\n{}", probes.summary());
    if let Some(advice) = verdict::advice(results) {
        println!("\n{advice}");
    }
    println!("{}", "=".repeat(WIDTH));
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

/// Each load at the distance that the cores mostly were.
fn print_rates(results: &Results) {
    line("", ROWS.map(|row| row.name.into()), "cores  lock or CAS?");
    for cell in results.cells() {
        let rows = ROWS.map(|row| results.series(cell, row));
        let present = Vec::from_iter(rows.into_iter().flatten());
        let view = View::all_of(&present)[0];
        let figures = rows.map(|row| figure(row.map(|series| series.level(present[0], view))));
        let verdict = verdict::of_cell(results, cell, view).unwrap_or_default();
        line(
            &cell.name(),
            figures,
            &format!("{:<7}{verdict}", view.name()),
        );
    }
}

fn print_latency(results: &Results) {
    let rows = Vec::from_iter(results.latency.iter().map(|(_, series)| series));
    if rows.is_empty() {
        return;
    }
    println!("\nNANOSECONDS FOR ONE APPEND, single {LATENCY_THREADS}x1 (less is better)");
    line("", ROWS.map(|row| row.name.into()), "cores");
    for view in View::all_of(&rows) {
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

fn print_memory(results: &Results) {
    if !results.buffers.is_empty() {
        println!("\nNANOSECONDS TO GET AND RETURN A BUFFER: the pool, and the allocator two ways");
        line("", SOURCES.map(String::from), "cores");
    }
    for buffers in &results.buffers {
        let rows = Vec::from_iter(buffers.sources.iter().map(|(_, series)| series));
        let view = View::all_of(&rows)[0];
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
