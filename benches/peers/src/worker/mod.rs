//! The workers that are written in Rust. Those of franz-go and Java are beside `src`.

mod accumulator;
mod feed;
mod floor;
mod producer;
#[cfg(feature = "rdkafka")]
mod rdkafka;
mod transactions;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use batchwright::accumulator::{CasAccumulator, LaneAccumulator, SegmentedAccumulator};

use self::accumulator::Alone;
use self::feed::Work;
use self::producer::Batchwright;
use self::transactions::Transactional;
use crate::client::Client;
use crate::job::{Job, Turn};

/// A producer that has been built for one job.
trait Worker {
    /// Sends for `length`, and returns when every record has been acknowledged.
    fn run(&mut self, work: &Arc<Work>, length: Duration) -> Result<Turn>;
}

pub fn serve(client: Client, settings: &[(String, String)]) -> Result<()> {
    let mut current = None;
    for line in io::stdin().lines() {
        let line = line?;
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("open", job) => {
                let work = Arc::new(Work::load(serde_json::from_str(job)?)?);
                current = Some((open(client, &work.job, settings)?, work));
                println!("ok");
            }
            ("run", millis) => {
                let (worker, work) = current.as_mut().context("no job is open")?;
                println!(
                    "{}",
                    worker.run(work, Duration::from_millis(millis.parse()?))?
                );
            }
            ("close", _) => {
                current = None;
                println!("ok");
            }
            _ => bail!("unknown order {line:?}"),
        }
    }
    Ok(())
}

fn open(client: Client, job: &Job, settings: &[(String, String)]) -> Result<Box<dyn Worker>> {
    Ok(match client {
        Client::Cas if job.accumulator_only => Box::new(Alone::<CasAccumulator>::new(job)?),
        Client::Segmented if job.accumulator_only => {
            Box::new(Alone::<SegmentedAccumulator>::new(job)?)
        }
        Client::Lanes if job.accumulator_only => Box::new(Alone::<LaneAccumulator>::new(job)?),
        Client::Cas if job.transactions.is_some() => Box::new(Transactional::new(job, settings)?),
        Client::Cas
        | Client::CasPlain
        | Client::CasCallbacks
        | Client::Segmented
        | Client::Lanes
        | Client::Defaults => Box::new(Batchwright::new(client, job, settings)?),
        Client::Floor => Box::new(floor::Floor::connect(job)?),
        #[cfg(feature = "rdkafka")]
        Client::Rdkafka if job.tasks > 0 => Box::new(rdkafka::RdkafkaTasks::new(job)?),
        #[cfg(feature = "rdkafka")]
        Client::Rdkafka => Box::new(rdkafka::Rdkafka::new(job)?),
        _ => bail!("{client} is not part of this binary"),
    })
}

pub fn rdkafka_version() -> Result<String> {
    #[cfg(feature = "rdkafka")]
    return Ok(format!(
        "rdkafka with librdkafka {}",
        ::rdkafka::util::get_rdkafka_version().1
    ));
    #[cfg(not(feature = "rdkafka"))]
    bail!("this build lacks the rdkafka feature: choose other clients with --client")
}
