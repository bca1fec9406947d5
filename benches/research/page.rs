//! The charts and tables of `docs/choosing.md`.

use crate::chart::{self, Panel};
use crate::harness::compare::RATE;
use crate::harness::designs::{CAS, SEGMENTED};
use crate::harness::report::data::{Data, Figure, distinct};
use crate::harness::report::table::markdown;
use crate::harness::timing::rounds::Ratio;

const DISTANCES: [&str; 2] = ["near", "far"];

/// A table's line: its label, study, point and measure. A label stands alone, since any line may be missing.
type Line = [&'static str; 4];

const FULL_BATCHES: &[Line] = &[
    ["8x1, 256 KiB, 65 ns", "large", "8x1", RATE],
    ["8x16, 256 KiB, 65 ns", "large", "8x16", RATE],
    ["2x1, 256 KiB, 65 ns", "large", "2x1", RATE],
    [
        "8x16, 256 KiB, 65 ns, every result read",
        "large",
        "results",
        RATE,
    ],
    ["1x16, 256 KiB, no work", "large", "1x16 no work", RATE],
    ["8x1, 256 KiB, no work", "large", "8x1 no work", RATE],
    ["8x16, 256 KiB, no work", "large", "8x16 no work", RATE],
    ["8x1, 16 KiB, 100 ns", "threads-1-work-100", "8", RATE],
    ["8x16, 16 KiB, 100 ns", "threads-16-work-100", "8", RATE],
    ["2x16, 16 KiB, 100 ns", "threads-16-work-100", "2", RATE],
    [
        "8x16, 16 KiB, 100 ns, mixed sizes",
        "shapes",
        "mixed sizes",
        RATE,
    ],
    ["8x1, 16 KiB, 400 ns", "work-400", "1", RATE],
    ["8x16, 16 KiB, no work, runs of 16", "calls", "runs", RATE],
    ["8x16, 16 KiB, no work, keyless", "calls", "keyless", RATE],
    ["8x1000, 16 KiB, no work", "partitions", "1000", RATE],
    [
        "8x16, 256 KiB, no work, 10 KB values",
        "values",
        "10 KB",
        RATE,
    ],
];

const WITH_A_DRAINER: &[Line] = &[
    ["8 threads, one partition", "drainer", "8x1", RATE],
    ["8 threads, 16 partitions", "drainer", "8x16", RATE],
    [
        "8 threads, 2,000 partitions, 1 ms linger",
        "drainer",
        "8x2000",
        RATE,
    ],
    [
        "1 thread, 2,000 partitions, 1 ms linger",
        "drainer",
        "1x2000",
        RATE,
    ],
];

const LATENCIES: &[Line] = &[
    ["Flat out: median", "latency", "8x1", "p50"],
    ["Flat out: p99", "latency", "8x1", "p99"],
    ["Flat out: p99.9", "latency", "8x1", "p99.9"],
    ["Flat out: p99.99", "latency", "8x1", "p99.99"],
    ["Flat out: maximum", "latency", "8x1", "max"],
    ["2 million a second: median", "offered", "2", "p50"],
    ["2 million a second: p99", "offered", "2", "p99"],
    ["2 million a second: p99.9", "offered", "2", "p99.9"],
    ["2 million a second: maximum", "offered", "2", "max"],
    ["16 million: millions accepted", "offered", "16", RATE],
    ["16 million: median", "offered", "16", "p50"],
    ["16 million: p99", "offered", "16", "p99"],
    ["16 million: maximum", "offered", "16", "max"],
];

/// Replaces what stands between each `<!-- name -->` and `<!-- /name -->`.
pub fn fill_in(page: &mut String, data: &Data) -> Result<(), String> {
    let at_each_distance = |table: &dyn Fn(&str) -> String| {
        let or_why_not = |cores| match table(cores) {
            table if table.lines().count() > 2 => table,
            _ => format!("These were not measured on {cores} cores.\n"),
        };
        DISTANCES.map(or_why_not).join("\n")
    };
    let figures = |lines| at_each_distance(&|cores| figures(data, lines, cores));
    let machines = distinct(data.conditions.iter().step_by(2));
    let sections = [
        (
            "conditions",
            machines.iter().map(|it| format!("{it}\n")).collect(),
        ),
        ("full-batches", figures(FULL_BATCHES)),
        ("drainer", figures(WITH_A_DRAINER)),
        ("latency", figures(LATENCIES)),
        ("parts", at_each_distance(&|cores| parts(data, cores))),
        ("memory", memory(data)),
    ];
    for (name, content) in sections {
        let (open, close) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
        let (start, end) = (page.find(&open).zip(page.find(&close)))
            .ok_or_else(|| format!("choosing.md has no {open} ... {close}"))?;
        page.replace_range(start..end, &format!("{open}\n\n{content}\n"));
    }
    Ok(())
}

pub fn charts(data: &Data) -> Vec<(String, String)> {
    let rates = |study, title, x_label| Panel {
        study,
        measure: RATE,
        title,
        x_label,
        shows_ratios: false,
    };
    let threads = [
        rates(
            "threads-16-work-100",
            "16 partitions, 100 ns of work",
            "threads",
        ),
        rates(
            "threads-1-work-100",
            "One partition, 100 ns of work",
            "threads",
        ),
        rates("threads-16-work-0", "16 partitions, no work", "threads"),
        rates("threads-1-work-0", "One partition, no work", "threads"),
    ];
    let loads = [
        rates("partitions", "More partitions", "partitions"),
        Panel {
            shows_ratios: true,
            ..rates("values", "Larger values", "value size")
        },
        rates("skew", "Skewed keys", "Zipf exponent (0 is uniform)"),
        rates("pool", "A pool under pressure", "budget, in batches"),
    ];
    let offered = [("p50", "Median"), ("p99", "p99")].map(|(measure, title)| Panel {
        measure,
        ..rates("offered", title, "million records a second offered")
    });
    let all = [
        ("threads", &threads[..]),
        ("loads", &loads),
        ("offered", &offered),
    ];
    let at =
        |cores| all.map(|(name, of)| (format!("{name}-{cores}"), chart::draw(data, of, cores)));
    DISTANCES.into_iter().flat_map(at).collect()
}

fn corner(cores: &str) -> String {
    format!("On {cores} cores")
}

fn figures(data: &Data, lines: &[Line], cores: &str) -> String {
    let is_shown = |of: &&Figure| lines.iter().any(|[_, study, ..]| *study == of.study);
    let rows = distinct(data.figures.iter().filter(is_shown).map(|of| &*of.row));
    let body = lines.iter().map(|&[label, study, point, measure]| {
        let excerpt = data.excerpt([study, measure, cores]);
        let cell = |row: &&str| excerpt.find(point, row).map(Figure::text);
        let cells = rows.iter().map(cell).map(Option::unwrap_or_default);
        (label.into(), cells.collect())
    });
    markdown((&corner(cores), &rows), body)
}

fn ratio_or_tie(figure: &Figure) -> String {
    let [median, low, high] = figure.ratio;
    match (Ratio { low, median, high }).is_tie() {
        true => "tie".into(),
        false => format!("{median:.2}"),
    }
}

fn parts(data: &Data, cores: &str) -> String {
    let changes = [
        ("Runs of 16 in place of single records", "runs"),
        ("No cached writer", "no-cached-writer"),
        ("No backoff", "no-backoff"),
        ("No padding", "no-padding"),
        ("No free list", "no-free-list"),
        ("`std::sync::Mutex` as the lock", "std"),
        ("`parking_lot::Mutex` as the lock", "parking_lot"),
    ];
    let excerpt = data.excerpt(["parts", RATE, cores]);
    let of_design = |design| {
        excerpt
            .points()
            .into_iter()
            .map(move |point| (design, point))
    };
    let columns = Vec::from_iter([SEGMENTED, CAS].into_iter().flat_map(of_design));
    let titles = Vec::from_iter(
        columns
            .iter()
            .map(|(design, point)| format!("{design} {point}")),
    );
    let body = changes.map(|(label, change)| {
        let cells = columns.iter().map(|(design, point)| {
            let figure = excerpt.find(point, &format!("{design}/{change}"));
            figure.map(ratio_or_tie).unwrap_or_default()
        });
        (label.into(), cells.collect())
    });
    markdown((&corner(cores), &titles), body)
}

/// It depends little on the distance, so either will do.
fn memory(data: &Data) -> String {
    type Show = fn(&Figure) -> String;
    let peak: Show = |of| format!("{:.0}", of.peak_bytes / f64::from(1 << 20));
    let fill: Show = |of| format!("{:.0}", of.records_per_batch);
    let lines = [
        (
            "**Peak MiB:** 256 KiB batches, one partition",
            "large",
            "8x1",
            peak,
        ),
        ("256 KiB batches", "large", "8x16", peak),
        (
            "16 KiB batches, 1,000 partitions",
            "partitions",
            "1000",
            peak,
        ),
        (
            "**Records a batch:** 256 KiB batches",
            "large",
            "8x16",
            fill,
        ),
        ("16 KiB batches", "threads-16-work-100", "8", fill),
        (
            "With a drainer, 2,000 partitions",
            "drainer",
            "8x2000",
            fill,
        ),
    ];
    let rows = distinct((data.figures.iter().filter(|of| of.study == "large")).map(|of| &*of.row));
    let body = lines.map(|(label, study, point, show)| {
        let cell = |row: &&str| {
            let mut all = data.figures.iter();
            all.find(|of| of.study == study && of.point == point && of.row == *row)
        };
        let cells = rows
            .iter()
            .map(|row| cell(row).map(show).unwrap_or_default());
        (label.into(), cells.collect())
    });
    markdown(("8 threads", &rows), body)
}
