//! Holds each tuned batchwright client against each load's targets.

use super::series::{Series, rounded};
use crate::client::Client;
use crate::load::{LOADS, Load, Target};
use crate::results::{Results, Sample};

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// A figure, and what it was measured against if that needs saying.
type Measured = Option<(f64, String)>;

/// A row for each target of each load that was run.
pub fn rows(results: &Results) -> Vec<String> {
    let was_run = |load: &&Load| {
        results
            .samples
            .iter()
            .any(|sample| sample.load == load.name)
    };
    let mut rows = Vec::new();
    for load in LOADS.iter().filter(was_run) {
        for &target in load.targets {
            let (measure, bound) = describe(target, results);
            let limit = match bound {
                Bound::AtLeast(limit) => format!("at least {}", rounded(limit)),
                Bound::AtMost(limit) => format!("at most {}", rounded(limit)),
            };
            let cells = [Client::Cas, Client::Segmented, Client::Lanes].map(|client| {
                let is_for_lanes = matches!(target, Target::LanesRate(_));
                match load.clients.contains(&client) && (client == Client::Lanes || !is_for_lanes) {
                    true => verdict(measure_one(target, load, client, results), bound),
                    false => String::new(),
                }
            });
            rows.push(format!(
                "{} | {measure} | {limit} | {}",
                load.name,
                cells.join(" | ")
            ));
        }
    }
    rows
}

fn describe(target: Target, results: &Results) -> (String, Bound) {
    let (measure, bound) = match target {
        Target::PeerRate(ratio) => ("rate / best peer's", Bound::AtLeast(ratio)),
        Target::LanesRate(ratio) => ("lanes' rate / best peer's", Bound::AtLeast(ratio)),
        Target::FloorRate(ratio) => ("rate / wire floor's", Bound::AtLeast(ratio)),
        Target::PeerCpu(ratio) => ("CPU / best peer's", Bound::AtMost(ratio)),
        Target::PeerLatency(ratio) => ("p99 / best peer's", Bound::AtMost(ratio)),
        Target::PeerMedian(ratio) => ("p50 / best peer's", Bound::AtMost(ratio)),
        Target::PlainRate(ratio) => ("rate / own without transactions", Bound::AtLeast(ratio)),
        Target::DefaultsRate(ratio) => ("rate with no settings / tuned", Bound::AtLeast(ratio)),
        Target::CpuGrowthFrom(base) => return (format!("CPU / own on {base}"), Bound::AtMost(3.0)),
        Target::Memory => (
            "peak memory, MiB",
            Bound::AtMost((results.buffer_memory >> 20) as f64 + 16.0),
        ),
        Target::IdleCpu => ("CPU, % of a core", Bound::AtMost(0.1)),
    };
    (measure.into(), bound)
}

fn measure_one(target: Target, load: &Load, client: Client, results: &Results) -> Measured {
    let series = |client| Series::of(results, load.name, client);
    let ours = series(client);
    // The best peer is the one against which we look worst: `sign` is 1 where more is better.
    let against_peers = |figure: fn(&Sample) -> f64, sign: f64| {
        let ratio = |peer| Some((ours.ratio_to(&series(peer), figure)?, format!(" ({peer})")));
        Client::PEERS
            .into_iter()
            .filter_map(ratio)
            .min_by(|a, b| (sign * a.0).total_cmp(&(sign * b.0)))
    };
    let figure = match target {
        Target::PeerRate(_) | Target::LanesRate(_) => {
            return against_peers(Sample::records_per_second, 1.0);
        }
        Target::PeerCpu(_) => return against_peers(Sample::cpu_per_record, -1.0),
        Target::PeerLatency(_) => return against_peers(|s| s.latency_nanos[1] as f64, -1.0),
        Target::PeerMedian(_) => return against_peers(|s| s.latency_nanos[0] as f64, -1.0),
        Target::PlainRate(_) => {
            ours.ratio_to(&series(Client::CasPlain), Sample::records_per_second)?
        }
        Target::FloorRate(_) => {
            ours.ratio_to(&series(Client::Floor), Sample::records_per_second)?
        }
        Target::DefaultsRate(_) => {
            series(client.with_defaults()).ratio_to(&ours, Sample::records_per_second)?
        }
        Target::CpuGrowthFrom(base) => {
            ours.median(Sample::cpu_per_record)?
                / Series::of(results, base, client).median(Sample::cpu_per_record)?
        }
        Target::Memory => ours.highest(Sample::peak_mib)?,
        Target::IdleCpu => ours.median(Sample::share_of_a_core)? * 100.0,
    };
    Some((figure, String::new()))
}

fn verdict(measured: Measured, bound: Bound) -> String {
    let Some((figure, against)) = measured else {
        return "not measured".into();
    };
    let met = match bound {
        Bound::AtLeast(limit) => figure >= limit,
        Bound::AtMost(limit) => figure <= limit,
    };
    format!(
        "{}{against}: {}",
        rounded(figure),
        if met { "met" } else { "**missed**" }
    )
}
