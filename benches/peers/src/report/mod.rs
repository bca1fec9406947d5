//! Turns samples into Markdown tables.

mod series;
mod targets;

use std::fmt::Write;
use std::mem::discriminant;

use self::series::{Series, rounded};
use crate::client::Client;
use crate::load::{Kind, LATENCY_RATE, LOADS, Load};
use crate::results::{Results, Sample};
use crate::timing::distance::Distance;

pub fn markdown(results: &Results) -> String {
    let mut text = format!(
        "{}. {}.\n\n{} rounds of {} s, `acks=all`, idempotence, batches of {} bytes, {} MiB of buffer{}. \
         A figure is the median, with the lowest and highest in brackets.\n",
        results.machine,
        results.versions.join("; "),
        results.rounds,
        results.seconds,
        results.batch_size,
        results.buffer_memory >> 20,
        results
            .settings
            .iter()
            .map(|(name, value)| format!(", `{name}={value}`"))
            .collect::<String>(),
    );

    let columns =
        "Million records/s | Client CPU, ns a record | Of that, the I/O thread | Peak memory, MiB";
    text += &by_client(results, Kind::Throughput, "Throughput", columns, |series| {
        let rate = series.summary(|sample| sample.records_per_second() / 1e6);
        let peak = series.highest(Sample::peak_mib).unwrap_or_default();
        format!(
            "{rate} | {} | {} | {peak:.0}",
            series.summary(Sample::cpu_per_record),
            io_thread(series)
        )
    });

    let title = "A steady rate, in bursts";
    let columns =
        "CPU, ns a record | Of that, the I/O thread | Bytes on the wire | p50, ms | p99, ms";
    text += &by_client(results, Kind::Steady(0), title, columns, |series| {
        let [p50, p99] = [0, 1].map(|rank| milliseconds(series, rank));
        format!(
            "{} | {} | {} | {p50} | {p99}",
            series.summary(Sample::cpu_per_record),
            io_thread(series),
            series.summary(Sample::wire_bytes_per_record)
        )
    });

    let columns = "Million lines/s | CPU, ns a line";
    text += &by_client(results, Kind::File, "A file of lines", columns, |series| {
        let rate = series.summary(|sample| sample.records_per_second() / 1e6);
        format!("{rate} | {}", series.summary(Sample::cpu_per_record))
    });

    let title = "From starting the process to its first acknowledgement";
    text += &by_client(results, Kind::Start, title, "ms", |series| {
        series.summary(|sample| sample.nanos as f64 / 1e6)
    });

    let title = format!("Latency from when a send was due, at {LATENCY_RATE} records/s");
    let of_commits = "A transaction of one record, from its beginning until it is committed";
    for (kind, title) in [(Kind::Latency, &*title), (Kind::Commit, of_commits)] {
        let columns = "p50, ms | p99, ms | p99.9, ms | A second";
        text += &by_client(results, kind, title, columns, |series| {
            let ranks = [0, 1, 2].map(|rank| milliseconds(series, rank));
            let rate = series.summary(Sample::records_per_second);
            format!("{} | {rate}", ranks.join(" | "))
        });
    }

    text += &by_client(
        results,
        Kind::Idle,
        "Connected and idle",
        "CPU, % of a core",
        |series| series.summary(|sample| sample.share_of_a_core() * 100.0),
    );

    let title = "The accumulator alone (threads x partitions), in million records/s";
    let columns = "Cores near | Turns | Cores far | Turns";
    let alone = by_client(results, Kind::Accumulator, title, columns, |series| {
        let cells = [Distance::Near, Distance::Far].map(|distance| {
            let series = series.with_cores(distance);
            let rate = series.summary(|sample| sample.records_per_second() / 1e6);
            format!("{rate} | {}", series.len())
        });
        cells.join(" | ")
    });
    if !alone.is_empty() {
        text += &format!("{alone}\n{}\n", results.core_distance);
    }

    text += &beside_baseline(results);
    text + &table(
        "Targets",
        "Load | Client | Measure | Target | Measured",
        &targets::rows(results),
    )
}

fn beside_baseline(results: &Results) -> String {
    let row = |load: &Load| {
        let [ours, baseline] =
            [load.main_client(), Client::Baseline].map(|it| Series::of(results, load.name, it));
        let figures: [fn(&Sample) -> f64; 3] = [
            Sample::records_per_second,
            Sample::cpu_per_record,
            |sample| sample.latency_nanos[1] as f64,
        ];
        let ratios = figures.map(|figure| {
            let ratio = ours.ratio_to(&baseline, figure).filter(|it| it.is_finite());
            ratio.map(rounded).unwrap_or_default()
        });
        let peaks = [
            ours.highest(Sample::peak_mib)?,
            baseline.highest(Sample::peak_mib)?,
        ];
        let [ours, theirs] = peaks;
        Some(format!(
            "{} | {} | {ours:.0} and {theirs:.0}",
            load.name,
            ratios.join(" | ")
        ))
    };
    let rows = Vec::from_iter(LOADS.iter().filter_map(row));
    table(
        "Over the baseline",
        "Load | Rate | CPU | p99 | Both peaks, MiB",
        &rows,
    )
}

fn io_thread(series: &Series<'_>) -> String {
    let nanos = series.median(|it| it.io_thread_nanos as f64 / it.records as f64);
    (nanos.filter(|nanos| *nanos > 0.0).map(rounded)).unwrap_or_default()
}

fn milliseconds(series: &Series<'_>, rank: usize) -> String {
    series.summary(|sample| sample.latency_nanos[rank] as f64 / 1e6)
}

fn by_client(
    results: &Results,
    kind: Kind,
    title: &str,
    columns: &str,
    cells: impl Fn(&Series<'_>) -> String,
) -> String {
    let mut rows = Vec::new();
    for load in LOADS
        .iter()
        .filter(|load| discriminant(&load.kind) == discriminant(&kind))
    {
        for &client in load.clients {
            let series = Series::of(results, load.name, client);
            if series.len() > 0 {
                rows.push(format!("{} | {client} | {}", load.name, cells(&series)));
            }
        }
    }
    table(title, &format!("Load | Client | {columns}"), &rows)
}

fn table(title: &str, columns: &str, rows: &[String]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rule = "---|".repeat(columns.split('|').count());
    rows.iter().fold(
        format!("\n## {title}\n\n| {columns} |\n|{rule}\n"),
        |mut text, row| {
            let _ = writeln!(text, "| {row} |");
            text
        },
    )
}
