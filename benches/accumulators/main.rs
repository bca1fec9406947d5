//! `cargo bench`: the accumulators beside a global lock and the floor.
//!
//! Criterion times each row alone, which suits tracking one row across changes. The rows that its
//! filter chose are then interleaved, which suits comparing them, and give the closing table.

mod cells;
#[allow(dead_code, reason = "some of it is for the other benchmarks")]
#[path = "../harness/mod.rs"]
mod harness;
mod input;
mod memory;
mod results;
mod session;
mod table;
mod targets;
mod verdict;

use std::process::ExitCode;

use harness::load;
use session::Session;

fn main() -> ExitCode {
    let mut session = Session::from_args();
    let (values, source) = match std::env::var_os(input::VARIABLE) {
        None => (load::values_of(100), None),
        Some(path) => match input::read(path.as_ref()) {
            Ok(input) => (input.lines, Some(input.description)),
            Err(cause) => {
                eprintln!("error: {}={}: {cause}", input::VARIABLE, path.display());
                return ExitCode::FAILURE;
            }
        },
    };
    let results = results::Results {
        runs: cells::run(&mut session, &values),
        buffers: memory::buffers(&mut session),
        footprints: memory::footprints(&mut session, &values),
    };
    let probes = session.finish();
    table::print_details(&results, source.is_none());
    if results.runs.is_empty() {
        return ExitCode::SUCCESS;
    }
    let values = format!("Values: {}.", source.as_deref().unwrap_or("100 bytes"));
    let saved = (results.report()).save("accumulators", (session::ROUNDS, &values), &probes);
    match &saved {
        Ok((data, folder)) => table::print_report(data, folder),
        Err(cause) => eprintln!("error: the report was not saved: {cause}"),
    }
    table::print_answer(&results, &values, &probes);
    saved.map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}
