//! Holds each of batchwright's clients against each load's targets.

use super::series::{Series, rounded};
use crate::client::Client;
use crate::load::{LOADS, Load, Target};
use crate::results::{Results, Sample};

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// The share of the floor's rate from which the broker counts as the limit.
const AT_THE_FLOOR: f64 = 0.95;

/// A figure, and what it was measured against if that needs saying.
type Measured = Option<(f64, String)>;

/// A row for each target of each load that was run.
pub fn rows(results: &Results) -> Vec<String> {
    let mut rows = Vec::new();
    for (load, client) in LOADS
        .iter()
        .flat_map(|load| Client::OURS.map(|it| (load, it)))
    {
        let series = |client| Series::of(results, load.name, client);
        let applies = |target: &&Target| {
            series(client).len() > 0
                && (client == Client::Lanes || !matches!(target, Target::LanesRate(_)))
        };
        for &target in load.targets.iter().filter(applies) {
            let (measure, bound) = describe(target, results);
            let limit = match bound {
                Bound::AtLeast(limit) => format!("at least {}", rounded(limit)),
                Bound::AtMost(limit) => format!("at most {}", rounded(limit)),
            };
            let of_floor = (series(client)
                .ratio_to(&series(Client::Floor), Sample::records_per_second))
            .filter(|_| matches!(target, Target::PeerRate(_)));
            let verdict = verdict(measure_one(target, load, client, results), of_floor, bound);
            rows.push(format!(
                "{} | {client} | {measure} | {limit} | {verdict}",
                load.name
            ));
        }
    }
    rows
}

fn describe(target: Target, results: &Results) -> (String, Bound) {
    let (measure, bound) = match target {
        Target::PeerRate(ratio) => ("rate / best peer's", Bound::AtLeast(ratio)),
        Target::LanesRate(ratio) => ("lanes' rate / best peer's", Bound::AtLeast(ratio)),
        Target::FloorCpu(ratio) => ("CPU / the floor's", Bound::AtMost(ratio)),
        Target::PeerCpu(ratio) => ("CPU / best peer's", Bound::AtMost(ratio)),
        Target::PeerBytes(ratio) => ("bytes on the wire / best peer's", Bound::AtMost(ratio)),
        Target::PeerLatency(ratio) => ("p99 / best peer's", Bound::AtMost(ratio)),
        Target::PeerMedian(ratio) => ("p50 / best peer's", Bound::AtMost(ratio)),
        Target::PlainRate(ratio) => ("rate / own without transactions", Bound::AtLeast(ratio)),
        Target::DefaultsRate(ratio) => ("rate with no settings / tuned", Bound::AtLeast(ratio)),
        Target::CpuGrowth(base, ratio) => {
            return (format!("CPU / own on {base}"), Bound::AtMost(ratio));
        }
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
        Target::PeerBytes(_) => return against_peers(Sample::wire_bytes_per_record, -1.0),
        Target::PeerLatency(_) => return against_peers(|s| s.latency_nanos[1] as f64, -1.0),
        Target::PeerMedian(_) => return against_peers(|s| s.latency_nanos[0] as f64, -1.0),
        Target::PlainRate(_) => {
            ours.ratio_to(&series(Client::CasPlain), Sample::records_per_second)?
        }
        Target::FloorCpu(_) => ours.ratio_to(&series(Client::Floor), Sample::cpu_per_record)?,
        Target::DefaultsRate(_) => {
            series(Client::Defaults).ratio_to(&ours, Sample::records_per_second)?
        }
        Target::CpuGrowth(base, _) => {
            ours.median(Sample::cpu_per_record)?
                / Series::of(results, base, client).median(Sample::cpu_per_record)?
        }
        Target::Memory => ours.highest(Sample::peak_mib)?,
        Target::IdleCpu => ours.median(Sample::share_of_a_core)? * 100.0,
    };
    Some((figure, String::new()))
}

fn verdict(measured: Measured, of_floor: Option<f64>, bound: Bound) -> String {
    let Some((figure, against)) = measured else {
        return "not measured".into();
    };
    let met = match bound {
        Bound::AtLeast(limit) => figure >= limit,
        Bound::AtMost(limit) => figure <= limit,
    } || of_floor.is_some_and(|share| share >= AT_THE_FLOOR);
    let of_floor = of_floor.map(|share| format!(", {} of the floor", rounded(share)));
    format!(
        "{}{against}{}: {}",
        rounded(figure),
        of_floor.unwrap_or_default(),
        if met { "met" } else { "**missed**" }
    )
}
