//! A run's figures, as a CSV file that any tool can read.

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::harness::compare::RATE;

const COLUMNS: &str = "study,point,measure,row,cores,value,ratio,ratio_q1,ratio_q3,peak_bytes,\
     records_per_batch,allocations_per_batch";

/// One row's medians at one point of a study. No name has a comma.
pub struct Figure {
    pub study: String,
    pub point: String,
    pub measure: String,
    pub row: String,
    /// `near`, `far` or `mixed`.
    pub cores: String,
    /// Millions of records a second, or nanoseconds.
    pub value: f64,
    /// To the row's baseline in the same rounds: the median, then the quartiles.
    pub ratio: [f64; 3],
    pub peak_bytes: f64,
    pub records_per_batch: f64,
    pub allocations_per_batch: f64,
}

#[derive(Default)]
pub struct Data {
    /// Two lines for each run: the machine and the method, and then what the probes found.
    pub conditions: Vec<String>,
    pub figures: Vec<Figure>,
}

/// The figures of one study, in one measure and at one distance.
pub struct Excerpt<'d> {
    pub study: &'d str,
    pub measure: &'d str,
    pub cores: &'d str,
    pub figures: Vec<&'d Figure>,
}

/// In the order of their first appearance.
pub fn distinct<T: PartialEq>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    all.into_iter().fold(Vec::new(), |mut found, one| {
        if !found.contains(&one) {
            found.push(one);
        }
        found
    })
}

impl Data {
    /// A later figure takes the place of an earlier one of the same thing.
    #[must_use]
    pub fn with(mut self, later: Self) -> Self {
        if !later.figures.is_empty() {
            self.conditions.extend(later.conditions);
        }
        for figure in later.figures {
            let is_same = |of: &Figure| {
                (of.excerpt(), &of.point, &of.row) == (figure.excerpt(), &figure.point, &figure.row)
            };
            match self.figures.iter().position(is_same) {
                Some(at) => self.figures[at] = figure,
                None => self.figures.push(figure),
            }
        }
        self
    }

    pub fn save(&self, path: &Path) -> Result<(), Box<dyn Error>> {
        let mut text = String::from_iter(self.conditions.iter().map(|it| format!("# {it}\n")));
        writeln!(text, "{COLUMNS}")?;
        for of in &self.figures {
            let [ratio, low, high] = of.ratio;
            write!(text, "{},{},{},", of.study, of.point, of.measure)?;
            write!(text, "{},{},", of.row, of.cores)?;
            write!(text, "{:.3},{ratio:.3},{low:.3},{high:.3},", of.value)?;
            write!(text, "{:.0},{:.1},", of.peak_bytes, of.records_per_batch)?;
            writeln!(text, "{:.1}", of.allocations_per_batch)?;
        }
        Ok(fs::write(path, text)?)
    }

    pub fn load(path: &Path) -> Result<Self, Box<dyn Error>> {
        let text = fs::read_to_string(path).map_err(|e| format!("{}: {e}", path.display()))?;
        let conditions = text.lines().map_while(|line| line.strip_prefix("# "));
        let conditions = Vec::from_iter(conditions.map(String::from));
        let parse = |line| {
            Figure::parse(line).ok_or_else(|| format!("{}: bad line {line:?}", path.display()))
        };
        let lines = text.lines().skip(conditions.len() + 1);
        Ok(Self {
            figures: lines.map(parse).collect::<Result<_, _>>()?,
            conditions,
        })
    }

    pub fn excerpt<'d>(&'d self, [study, measure, cores]: [&'d str; 3]) -> Excerpt<'d> {
        let is_in = |of: &&Figure| of.excerpt() == [study, measure, cores];
        Excerpt {
            study,
            measure,
            cores,
            figures: self.figures.iter().filter(is_in).collect(),
        }
    }

    pub fn excerpts(&self) -> impl Iterator<Item = Excerpt<'_>> {
        let all = distinct(self.figures.iter().map(Figure::excerpt));
        all.into_iter().map(|names| self.excerpt(names))
    }
}

impl<'d> Excerpt<'d> {
    pub fn title(&self) -> String {
        let what = match self.measure {
            RATE => "millions of records a second".into(),
            percentile => format!("{percentile} of the time for an append"),
        };
        format!("{}: {what}, on {} cores", self.study, self.cores)
    }

    pub fn points(&self) -> Vec<&'d str> {
        distinct(self.figures.iter().map(|of| of.point.as_str()))
    }

    pub fn rows(&self) -> Vec<&'d str> {
        distinct(self.figures.iter().map(|of| of.row.as_str()))
    }

    pub fn find(&self, point: &str, row: &str) -> Option<&'d Figure> {
        (self.figures.iter().copied()).find(|of| of.point == point && of.row == row)
    }
}

impl Figure {
    fn excerpt(&self) -> [&str; 3] {
        [&self.study, &self.measure, &self.cores]
    }

    /// With its unit, unless it is a rate.
    pub fn text(&self) -> String {
        let (value, unit) = match (self.measure.as_str(), self.value) {
            (RATE, rate) => (rate, ""),
            (_, time @ 1e6..) => (time / 1e6, " ms"),
            (_, time @ 1e3..) => (time / 1e3, " µs"),
            (_, time) => return format!("{time:.0} ns"),
        };
        let decimals = match value {
            100.0.. => 0,
            2.0.. => 1,
            0.1.. => 2,
            _ => 4,
        };
        format!("{value:.decimals$}{unit}")
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(',');
        let mut text = || fields.next().map(String::from);
        let (study, point, measure, row, cores) = (text()?, text()?, text()?, text()?, text()?);
        let mut number = || fields.next()?.parse().ok();
        Some(Self {
            study,
            point,
            measure,
            row,
            cores,
            value: number()?,
            ratio: [number()?, number()?, number()?],
            peak_bytes: number()?,
            records_per_batch: number()?,
            allocations_per_batch: number()?,
        })
    }
}
