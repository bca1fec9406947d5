//! Rows take turns in short slices, and are compared round by round, so that a slow spell of the
//! machine slows both sides of a ratio.

use std::fmt;

use super::distance::{Distance, Probes};
use super::quantile::quantile;

/// Fewer rounds than this at one distance give no figure.
pub const MIN_ROUNDS: usize = 3;
/// A smaller difference is a tie however steady it is: code layout alone moves a row this much.
pub const TIE: f64 = 1.05;

/// One row's result in each round, with the cores' distance meanwhile.
pub struct Series<T = f64>(Vec<(T, Distance)>);

/// Calls `measure` with each row's index: once to warm up, then once a round. The order turns
/// from round to round.
pub fn interleave<T>(
    rows: usize,
    rounds: usize,
    probes: &mut Probes,
    mut measure: impl FnMut(usize) -> T,
) -> Vec<Series<T>> {
    let mut series = Vec::from_iter((0..rows).map(|_| Series(Vec::new())));
    (0..rows).for_each(|row| drop(measure(row)));
    let mut before = probes.take();
    for round in 0..rounds {
        for row in (0..rows).map(|turn| (turn + round) % rows) {
            before = probes.before_slice(before);
            let result = measure(row);
            let after = probes.take();
            series[row]
                .0
                .push((result, Distance::between([before, after])));
            before = after;
        }
    }
    series
}

/// Which rounds go into a figure.
#[derive(Clone, Copy)]
pub struct View {
    /// `Unknown` takes every round.
    distance: Distance,
}

impl View {
    pub const ALL: Self = Self {
        distance: Distance::Unknown,
    };

    /// Near and far, each if every row has enough rounds there, the commoner first. Failing both,
    /// all the rounds.
    pub fn all_of<T>(rows: &[&Series<T>]) -> Vec<Self> {
        let rounds = |view: &Self| {
            let shared = rows
                .iter()
                .flat_map(|a| rows.iter().map(|b| a.pairs(b, *view).count()));
            shared.min().unwrap_or(0)
        };
        let mut views =
            Vec::from([Distance::Near, Distance::Far].map(|distance| Self { distance }));
        views.retain(|view| rounds(view) >= MIN_ROUNDS);
        views.sort_by_key(|view| std::cmp::Reverse(rounds(view)));
        if views.is_empty() {
            views.push(Self::ALL);
        }
        views
    }

    pub fn name(self) -> &'static str {
        self.distance.name()
    }

    fn admits(self, distance: Distance) -> bool {
        self.distance == Distance::Unknown || distance == self.distance
    }
}

impl<T> Series<T> {
    pub fn rounds(&self) -> &[(T, Distance)] {
        &self.0
    }

    pub fn join((mut earlier, later): (Self, Self)) -> Self {
        earlier.0.extend(later.0);
        earlier
    }

    pub fn map(&self, part: impl Fn(&T) -> f64) -> Series {
        Series(self.0.iter().map(|(all, at)| (part(all), *at)).collect())
    }

    fn pairs<'a>(&'a self, other: &'a Self, view: View) -> impl Iterator<Item = (&'a T, &'a T)> {
        (self.0.iter().zip(&other.0))
            .filter(move |(ours, theirs)| view.admits(ours.1) && view.admits(theirs.1))
            .map(|(ours, theirs)| (&ours.0, &theirs.0))
    }
}

impl Series {
    pub fn median(&self, view: View) -> f64 {
        let values = self.pairs(self, view).map(|(value, _)| *value).collect();
        quantile(values, 0.5).expect("a view has rounds")
    }

    /// The `anchor`'s median times this row's paired ratio to it. Unlike plain medians, which can
    /// come from a fast spell for one row and a slow one for the next, these compare fairly.
    pub fn level(&self, anchor: &Self, view: View) -> f64 {
        anchor.median(view) * self.over(anchor, view).median
    }

    /// This row's results over `other`'s in the same rounds.
    pub fn over(&self, other: &Self, view: View) -> Ratio {
        let ratios = Vec::from_iter(self.pairs(other, view).map(|(ours, theirs)| ours / theirs));
        let at = |fraction| quantile(ratios.clone(), fraction).expect("a view has rounds");
        Ratio {
            low: at(0.25),
            median: at(0.5),
            high: at(0.75),
        }
    }
}

/// The quartiles of paired ratios.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Ratio {
    /// Whether neither side leads by more than [`TIE`] and in three rounds of four.
    pub fn is_tie(self) -> bool {
        (self.low..=self.high).contains(&1.0) || (1.0 / TIE..=TIE).contains(&self.median)
    }
}

/// What a figure is meant to be.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

impl Goal {
    /// The figure, and whether it is that.
    pub fn judge(self, value: f64) -> String {
        let is_met = match self {
            Self::AtLeast(goal) => value >= goal,
            Self::AtMost(goal) => value <= goal,
        };
        format!("{value:.2} {}", if is_met { "met" } else { "MISSED" })
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::AtLeast(goal) => format!(">= {goal:.2}"),
            Self::AtMost(goal) => format!("<= {goal:.2}"),
        })
    }
}
