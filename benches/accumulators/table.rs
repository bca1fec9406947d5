//! What a run prints: the details, and then the one table that answers the question.

use std::path::Path;

use crate::harness::designs::ROWS;
use crate::harness::report::data::{Data, Figure};
use crate::harness::timing::distance::{Probes, cores};
use crate::harness::timing::rounds::View;
use crate::memory::{Footprint, SOURCES};
use crate::results::Results;
use crate::session::ROUNDS;
use crate::{targets, verdict};

const LABEL: usize = 32;
const COLUMN: usize = 11;
const WIDTH: usize = 144;

const KEY: &str = "\
global-std: a bare std mutex, with no queue or linger. floor: nothing shared. The others are the accumulators.
key/8x16/100ns: keyed records from 8 threads to 16 partitions, with 100 ns of other work for each. Batches are 16 KiB unless named.
key-result keeps a result for each record; runs appends 16 at a time. A tie is under 5%, or a lead lost in a quarter of the rounds.
drainer: it has a thread of its own, and batches grow to 256 KiB or linger for 5 ms. Elsewhere the writers drain full batches.";

/// There are no targets for a user's own records.
pub fn print_details(results: &Results, has_targets: bool) {
    print_memory(results);
    let targets = targets::judge(results);
    if has_targets && !targets.is_empty() {
        println!("\nTARGETS (paired ratios)\n{}", targets.join("\n"));
    }
}

pub fn print_report(data: &Data, folder: &Path) {
    let latencies = Vec::from_iter(data.figures.iter().filter(|of| of.study == "latency"));
    for load in latencies.chunk_by(|a, b| a.point == b.point) {
        println!(
            "\nTIME FOR ONE APPEND, {} (and the rate in millions a second)",
            load[0].point
        );
        line("", ROWS.map(|row| row.name.into()), "cores");
        for excerpt in data.excerpts().filter(|it| it.study == "latency") {
            let figures = ROWS.map(|row| excerpt.find(&load[0].point, row.name));
            if figures.iter().any(Option::is_some) {
                let figures = figures.map(|figure| figure.map_or("-".into(), Figure::text));
                line(excerpt.measure, figures, excerpt.cores);
            }
        }
    }
    println!("\nRounds, tables and charts: {}", folder.display());
}

pub fn print_answer(results: &Results, values: &str, probes: &Probes) {
    if results.cells().is_empty() {
        return;
    }
    println!("\n{}", "=".repeat(WIDTH));
    println!(
        "MILLIONS OF RECORDS A SECOND on {} cores: medians of {ROUNDS} interleaved rounds. {values}",
        cores(),
    );
    ["near", "far", "mixed"]
        .into_iter()
        .for_each(|cores| print_rates(results, cores));
    println!("\n{KEY}\n{}", probes.summary());
    let advice = verdict::advice(results);
    if !advice.is_empty() {
        println!("\nOn this machine, for threads that work between appends, pick:");
        println!("{}", advice.join("\n"));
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

/// The loads that had enough rounds at this distance.
fn print_rates(results: &Results, cores: &str) {
    let view_of = |cell| (results.views(cell).into_iter()).find(|view| view.name() == cores);
    let cells = results.cells().into_iter();
    for (at, (cell, view)) in cells.filter_map(|it| Some((it, view_of(it)?))).enumerate() {
        if at == 0 {
            println!();
            let rows = ROWS.map(|row| row.name.into());
            line(
                &format!("On {cores} cores"),
                rows,
                "fastest that keeps order",
            );
        }
        let rows = ROWS.map(|row| results.series(cell, row.name));
        let anchor = rows.iter().flatten().next().expect("a cell has a row");
        let figures = rows
            .iter()
            .map(|row| figure(row.as_ref().map(|it| it.level(anchor, view))));
        let verdict = verdict::of_cell(results, cell, view).unwrap_or_default();
        line(&cell.name(), figures, &verdict);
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
