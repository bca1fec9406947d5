//! The charts and tables of `docs/choosing.md`.

use crate::chart::{self, Axis, Line, Panel};
use crate::data::{Data, Figure};
use crate::harness::timing::rounds::Ratio;

const fn line(row: &'static str, label: &'static str, style: [&'static str; 2]) -> Line {
    let [colour, dashes] = style;
    Line {
        row,
        label,
        colour,
        dashes,
    }
}

const SEGMENTED: Line = line("segmented", "segmented lock", ["#0072b2", ""]);
const CAS: Line = line("cas", "CAS", ["#d55e00", ""]);
const GLOBAL_STD: Line = line("global-std", "a bare std mutex", ["#cc79a7", "6 3"]);
const GLOBAL: Line = line("global", "one global lock", ["#222222", "6 3"]);
const LANES: Line = line("lanes", "lanes", ["#009e73", ""]);
const FLOOR: Line = line("floor", "floor: nothing shared", ["#888888", "2 3"]);
const PARKING_LOT: Line = line(
    "segmented/parking_lot",
    "segmented, parking_lot",
    ["#56b4e9", "6 3"],
);

const ROWS: [Line; 6] = [SEGMENTED, CAS, LANES, GLOBAL, GLOBAL_STD, FLOOR];

/// Replaces what stands between each `<!-- name -->` and `<!-- /name -->`.
pub fn fill_in(page: &mut String, data: &Data) -> Result<(), String> {
    let sections = [
        ("conditions", format!("{}\n", data.conditions)),
        ("winners", winners(data)),
        ("parts", parts(data)),
        ("batches", batches(data)),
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

pub fn charts(data: &Data) -> [(&'static str, String); 3] {
    let panel = |study, title, x_label, y| Panel {
        study,
        title,
        x_label,
        y,
    };
    let threads = [
        panel(
            "threads-16-work-100",
            "16 partitions, 100 ns of work",
            "threads",
            Axis::Rate,
        ),
        panel(
            "threads-1-work-100",
            "One partition, 100 ns of work",
            "threads",
            Axis::Rate,
        ),
        panel(
            "threads-16-work-0",
            "16 partitions, no work",
            "threads",
            Axis::Rate,
        ),
        panel(
            "threads-1-work-0",
            "One partition, no work",
            "threads",
            Axis::Rate,
        ),
    ];
    let loads = [
        panel("partitions", "More partitions", "partitions", Axis::Rate),
        panel("values", "Larger values", "value size", Axis::ShareOfFloor),
        panel(
            "skew",
            "Skewed keys",
            "Zipf exponent (0 is uniform)",
            Axis::Rate,
        ),
        panel(
            "pool",
            "A pool under pressure",
            "budget, in batches",
            Axis::Rate,
        ),
    ];
    let latency = [
        panel(
            "latency-2",
            "2 threads, one partition",
            "percentile",
            Axis::Latency,
        ),
        panel(
            "latency-8",
            "8 threads, one partition",
            "percentile",
            Axis::Latency,
        ),
    ];
    let locks = [SEGMENTED, CAS, LANES, PARKING_LOT, GLOBAL_STD, FLOOR];
    [
        ("threads", chart::draw(data, &threads, &ROWS)),
        ("loads", chart::draw(data, &loads, &ROWS)),
        ("latency", chart::draw(data, &latency, &locks)),
    ]
}

fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rule = "--:|".repeat(head.len() - 1);
    let body = rows
        .into_iter()
        .map(|row| format!("| {} |\n", row.join(" | ")));
    format!(
        "| {} |\n|---|{rule}\n{}",
        head.join(" | "),
        String::from_iter(body)
    )
}

fn cell(figure: Option<&Figure>, show: impl Fn(&Figure) -> String) -> String {
    figure.map(show).unwrap_or_default()
}

fn cores(figure: Option<&Figure>) -> String {
    cell(figure, |figure| figure.cores.clone())
}

fn rate(figure: &Figure) -> String {
    format!("{:.1}", figure.value)
}

fn ratio(figure: &Figure) -> String {
    format!("{:.2}", figure.ratio[0])
}

fn ratio_or_tie(figure: &Figure) -> String {
    let [median, low, high] = figure.ratio;
    match (Ratio { low, median, high }).is_tie() {
        true => "tie".into(),
        false => ratio(figure),
    }
}

fn winners(data: &Data) -> String {
    let loads = [
        ("**100 ns of work:** 1 thread", "threads-16-work-100", "1"),
        ("2 threads", "threads-16-work-100", "2"),
        ("8 threads", "threads-16-work-100", "8"),
        ("8 threads, one partition", "threads-1-work-100", "8"),
        ("8 threads, three headers", "shapes", "headers"),
        ("8 threads, their own timestamps", "shapes", "timestamps"),
        ("8 threads, mixed sizes", "shapes", "mixed sizes"),
        ("**400 ns of work:** 8 threads", "work-400", "16"),
        ("8 threads, one partition", "work-400", "1"),
        ("**No work:** 1 thread", "threads-16-work-0", "1"),
        ("2 threads", "threads-16-work-0", "2"),
        ("8 threads", "threads-16-work-0", "8"),
        ("8 threads, one partition", "threads-1-work-0", "8"),
        ("8 threads, a result for every record", "calls", "results"),
        ("8 threads, runs of 16", "calls", "runs"),
        ("8 threads, keyless", "calls", "keyless"),
        ("8 threads, 1,000 partitions", "partitions", "1000"),
        ("8 threads, 10 KB values", "values", "10 KB"),
    ];
    let head = [
        "Load",
        "Segmented",
        "CAS",
        "Lanes",
        "Global, tuned",
        "Global, std",
        "Floor",
        "Cores",
    ];
    let body = loads.map(|(label, study, point)| {
        let show = |of: &Figure| {
            if of.value < 2.0 {
                format!("{:.2}", of.value)
            } else {
                rate(of)
            }
        };
        let figures = ROWS.map(|line| data.find(study, point, line.row));
        let cells = figures.map(|figure| cell(figure, show));
        Vec::from_iter(
            [label.into()]
                .into_iter()
                .chain(cells)
                .chain([cores(figures[0])]),
        )
    });
    table(&head, body)
}

fn parts(data: &Data) -> String {
    let changes = [
        ("Runs of 16 in place of single records", "runs"),
        ("No cached writer", "no-cached-writer"),
        ("No backoff", "no-backoff"),
        ("No padding", "no-padding"),
        ("No free list", "no-free-list"),
        ("`std::sync::Mutex` as the lock", "std"),
        ("`parking_lot::Mutex` as the lock", "parking_lot"),
    ];
    let points = data.points("parts");
    let columns = Vec::from_iter(
        [("Segmented", "segmented"), ("CAS", "cas")]
            .into_iter()
            .flat_map(|design| points.iter().map(move |point| (design, *point))),
    );
    let titles = Vec::from_iter(
        columns
            .iter()
            .map(|((title, _), point)| format!("{title} {point}")),
    );
    let head = Vec::from_iter(
        ["Change"]
            .into_iter()
            .chain(titles.iter().map(String::as_str)),
    );
    let body = changes.map(|(label, change)| {
        let cells = columns.iter().map(|((_, design), point)| {
            cell(
                data.find("parts", point, &format!("{design}/{change}")),
                ratio_or_tie,
            )
        });
        Vec::from_iter([label.into()].into_iter().chain(cells))
    });
    table(&head, body)
}

fn batches(data: &Data) -> String {
    let nanoseconds = |of: &Figure| format!("{:.1} ns", 1e3 / of.value);
    let with_share = |of: &Figure| format!("{} ({})", nanoseconds(of), ratio(of));
    let body = data.points("batches").into_iter().map(|point| {
        let of = |line: Line| data.find("batches", point, line.row);
        vec![
            point.into(),
            cell(of(FLOOR), nanoseconds),
            cell(of(SEGMENTED), with_share),
            cell(of(CAS), with_share),
            cell(of(LANES), with_share),
        ]
    });
    table(
        &["Call and batch size", "Floor", "Segmented", "CAS", "Lanes"],
        body,
    )
}

fn memory(data: &Data) -> String {
    let memory = |of: &Figure| format!("{:.1} MiB", of.peak_bytes / f64::from(1 << 20));
    let fill = |of: &Figure| format!("{:.0}", of.records_per_batch);
    let body = [SEGMENTED, CAS, LANES, FLOOR].map(|line| {
        let of = |study, point| data.find(study, point, line.row);
        vec![
            line.row.into(),
            cell(of("threads-16-work-0", "8"), memory),
            cell(of("partitions", "1000"), memory),
            cell(of("pool", "32"), fill),
        ]
    });
    let head = [
        "Design",
        "Peak memory",
        "With 1,000 partitions",
        "Records a batch in a 512 KiB pool",
    ];
    table(&head, body)
}
