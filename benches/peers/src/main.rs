//! Runs batchwright beside other Kafka producers against real brokers. Linux only.
//!
//! Each client is a worker process that speaks the line protocol of [`job`]. The [`runner`] gives
//! the workers turns, measures them from outside, and checks the broker's end offsets.

mod client;
mod job;
mod load;
mod options;
mod report;
mod results;
mod runner;
/// That of `cargo bench`, so that "near" means the same in both.
#[allow(unused, reason = "it serves every benchmark")]
#[path = "../../harness/timing/mod.rs"]
mod timing;
mod worker;

use anyhow::Result;
use clap::Parser;

use crate::options::Options;
use crate::results::Results;

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(client) = options.worker {
        return worker::serve(client, &options.set);
    }
    let results = match &options.report {
        Some(file) => Results::load(file)?,
        None => runner::run(&options)?,
    };
    print!("{}", report::markdown(&results));
    Ok(())
}
