//! One client's samples on one load, and their statistics.

use crate::client::Client;
use crate::results::{Results, Sample};
use crate::timing::distance::Distance;
use crate::timing::quantile::quantile;

pub struct Series<'a>(Vec<&'a Sample>);

impl<'a> Series<'a> {
    pub fn of(results: &'a Results, load: &str, client: Client) -> Self {
        Self(
            results
                .samples
                .iter()
                .filter(|s| s.load == load && s.client == client)
                .collect(),
        )
    }

    pub fn with_cores(&self, distance: Distance) -> Self {
        Self(
            self.0
                .iter()
                .copied()
                .filter(|s| Distance::between(s.core_round_trip_nanos) == distance)
                .collect(),
        )
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self, figure: impl Fn(&Sample) -> f64) -> Option<f64> {
        median(self.0.iter().map(|sample| figure(sample)))
    }

    pub fn highest(&self, figure: impl Fn(&Sample) -> f64) -> Option<f64> {
        self.0.iter().map(|sample| figure(sample)).reduce(f64::max)
    }

    /// The median of this series over `other`, round by round, which cancels slow drift.
    pub fn ratio_to(&self, other: &Self, figure: impl Fn(&Sample) -> f64) -> Option<f64> {
        median(self.0.iter().filter_map(|ours| {
            let theirs = other.0.iter().find(|theirs| theirs.round == ours.round)?;
            Some(figure(ours) / figure(theirs))
        }))
    }

    /// "median (lowest to highest)".
    pub fn summary(&self, figure: impl Fn(&Sample) -> f64) -> String {
        let lowest = self
            .highest(|sample| -figure(sample))
            .map(|negated| -negated);
        match [self.median(&figure), lowest, self.highest(&figure)].map(|x| x.map(rounded)) {
            [Some(median), Some(lowest), Some(highest)] => {
                format!("{median} ({lowest} to {highest})")
            }
            _ => "none".into(),
        }
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    quantile(values.collect(), 0.5)
}

pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0, 0.01]
        .iter()
        .filter(|&&bound| value < bound)
        .count();
    format!("{value:.decimals$}")
}
