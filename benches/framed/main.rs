//! A batcher beside the ways that people batch by hand, on the jobs that it is for.
//!
//! `cargo bench --bench framed [-- JOB [ROW | near | far]]`. With a row's number, it runs that row alone, for a
//! profiler. With a distance, each slice waits for the host to put the cores so.

#[allow(unused, reason = "it serves every benchmark")]
#[path = "../harness/timing/mod.rs"]
mod timing;
#[path = "../harness/work.rs"]
mod work;

mod appends;
mod commit;
mod handoff;
mod logging;
mod streams;
mod table;

use table::Table;
use timing::distance::Distance;

type Job = (&'static str, fn(&mut Table));

const JOBS: [Job; 5] = [
    ("appends", appends::run),
    ("logging", logging::run),
    ("handoff", handoff::run),
    ("streams", streams::run),
    ("commit", commit::run),
];

fn main() -> Result<(), String> {
    let mut arguments = std::env::args().skip(1).filter(|it| it != "--bench");
    let (job, option) = (arguments.next(), arguments.next());
    let (row, cores) = match option {
        None => (None, None),
        Some(option) => match (option.parse().ok(), Distance::parse(&option).ok()) {
            (None, None) => return Err(format!("{option:?} is not near, far or a row's number")),
            either => either,
        },
    };
    let chosen = JOBS
        .iter()
        .filter(|it| job.as_ref().is_none_or(|job| job == it.0));
    let chosen = Vec::from_iter(chosen);
    if chosen.is_empty() {
        return Err(format!("the jobs are {}", JOBS.map(|it| it.0).join(", ")));
    }
    let mut table = Table::new(row, cores);
    chosen.into_iter().for_each(|(_, run)| run(&mut table));
    table.finish()
}
