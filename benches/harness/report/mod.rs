//! What every run leaves under `target/`: its raw rounds, its figures, a table and charts.

pub mod data;
mod dots;
mod machine;
pub mod svg;
pub mod table;

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::compare::{MEASURES, Outcome, RATE};
use super::timing::distance::Probes;
use super::timing::rounds::{Series, View};
use data::{Data, Figure};

const ROUND_COLUMNS: &str = "study,point,measure,row,round,cores,value";

#[derive(Default)]
pub struct Report {
    rounds: String,
    figures: Vec<Figure>,
}

/// One row's rounds, with the name of the row that its ratios are to. The first stands in for a
/// baseline that is absent.
pub struct Measured<'a> {
    pub row: &'a str,
    pub baseline: &'a str,
    pub series: &'a Series<Outcome>,
}

impl Report {
    /// The rows have been interleaved with one another. No name has a comma.
    pub fn add(&mut self, study: &str, point: &str, rows: &[Measured<'_>]) {
        let Some(first) = rows.first() else { return };
        let views = View::all_of(&Vec::from_iter(rows.iter().map(|it| it.series)));
        let measures = first.series.rounds()[0].0.values.len();
        for (at, measure) in MEASURES.into_iter().enumerate().take(measures) {
            let values = |of: &Measured<'_>| of.series.map(|outcome| outcome.values[at]);
            for of in rows {
                let (row, own) = (of.row, values(of));
                for ((value, cores), round) in own.rounds().iter().zip(1..) {
                    let cores = cores.name();
                    let line =
                        format!("{study},{point},{measure},{row},{round},{cores},{value:.4}");
                    writeln!(self.rounds, "{line}").expect("a string takes it");
                }
                let baseline = rows
                    .iter()
                    .find(|it| it.row == of.baseline)
                    .unwrap_or(first);
                self.figures.extend(views.iter().map(|&view| {
                    let ratio = own.over(&values(baseline), view);
                    let median = |part: fn(&Outcome) -> f64| of.series.map(part).median(view);
                    Figure {
                        study: study.into(),
                        point: point.into(),
                        measure: measure.into(),
                        row: row.into(),
                        cores: view.name().into(),
                        // Beside latencies a rate may be the offered one, which no slow spell scales.
                        value: match measure {
                            RATE if measures == 1 => own.level(&values(first), view),
                            _ => own.median(view),
                        },
                        ratio: [ratio.median, ratio.low, ratio.high],
                        peak_bytes: median(|it| it.peak_bytes),
                        records_per_batch: median(|it| it.records_per_batch),
                        allocations_per_batch: median(|it| it.allocations_per_batch),
                    }
                }));
            }
        }
    }

    /// Into a new folder, which it returns. `remark` is what else a reader needs to know.
    pub fn save(
        self,
        benchmark: &str,
        (rounds, remark): (usize, &str),
        probes: &Probes,
    ) -> Result<(Data, PathBuf), Box<dyn Error>> {
        // It may quote the user, and must stay on its line.
        let remark = remark.replace(char::is_control, " ");
        let method = format!(
            "{} {rounds} interleaved rounds. {remark}",
            machine::describe()
        );
        let data = Data {
            conditions: vec![method.trim_end().into(), probes.summary()],
            figures: self.figures,
        };
        let conditions = data.conditions.join(" ");
        let rounds = format!("# {conditions}\n{ROUND_COLUMNS}\n{}", self.rounds);
        let name = format!(
            "{benchmark}-{}",
            SystemTime::UNIX_EPOCH.elapsed()?.as_millis()
        );
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("reports");
        let folder = folder.join(name);
        fs::create_dir_all(&folder).map_err(|e| format!("{}: {e}", folder.display()))?;
        fs::write(folder.join("rounds.csv"), rounds)?;
        data.save(&folder.join("results.csv"))?;
        let mut page = format!("# {benchmark}\n\n```text\n{conditions}\n```\n");
        for part in data.excerpts() {
            let file = format!("{}-{}-{}.svg", part.study, part.measure, part.cores);
            fs::write(folder.join(&file), dots::draw(&part, &conditions))?;
            let (title, table) = (part.title(), table::of_excerpt(&part));
            write!(page, "\n## {title}\n\n{table}\n![{title}]({file})\n")?;
        }
        fs::write(folder.join("report.md"), page)?;
        Ok((data, folder))
    }
}
