//! `cargo bench --bench research`: the wide comparison behind `docs/choosing.md`.
//!
//! It measures, saves the data, and draws the page's charts and tables from what it saved.

#[allow(dead_code, reason = "some loads are for the other benchmarks")]
#[path = "../harness/mod.rs"]
mod harness;

mod chart;
mod designs;
mod page;
mod plan;

// The shipped accumulators again, over a `sync` whose parts can be switched off.
#[expect(clippy::duplicate_mod, reason = "the harness has the lock for itself")]
#[path = "../../loom-tests/mount.rs"]
mod mount;
mod varied;
pub use mount::*;
use varied::sync;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::Parser;

use harness::report::data::Data;
use harness::study::{Point, Study};
use harness::timing::distance::{Distance, probe};

const ROUNDS: usize = 9;

/// Measures every load, and rewrites docs/choosing.md and its data.
#[derive(Parser)]
#[group(multiple = false)]
struct Options {
    /// Only draw the page again from its data
    #[arg(long)]
    redraw: bool,
    /// Run everything for a moment, and write under target/tmp
    #[arg(long)]
    trial: bool,
    /// For a host that moves its cores about: spend up to this long on the loads that the data lacks at
    /// the distance that the cores now have
    #[arg(long, value_name = "SECONDS")]
    add: Option<u64>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse_from(std::env::args().filter(|it| it != "--bench"));
    let mut docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let mut page = fs::read_to_string(docs.join("choosing.md"))?;
    if options.trial {
        docs = env!("CARGO_TARGET_TMPDIR").into();
    }
    let folder = docs.join("choosing");
    let file = folder.join("results.csv");
    if !options.redraw {
        fs::create_dir_all(&folder)?;
        let mut study = Study::new(if options.trial { 1 } else { ROUNDS });
        let earlier = options.add.map(|_| Data::load(&file)).transpose()?;
        match earlier.as_ref().zip(options.add) {
            Some((earlier, seconds)) => add_missing(&mut study, earlier, seconds),
            None => plan::points().into_iter().for_each(|mut point| {
                if options.trial {
                    point.slice = Duration::from_millis(1);
                }
                study.measure(&point);
            }),
        }
        let (data, report) = study.save("research", "")?;
        println!("Rounds, tables and charts: {}", report.display());
        earlier.unwrap_or_default().with(data).save(&file)?;
    }
    let data = Data::load(&file)?;
    for (name, svg) in page::charts(&data) {
        fs::write(folder.join(name).with_extension("svg"), svg)?;
    }
    page::fill_in(&mut page, &data)?;
    fs::write(folder.with_extension("md"), page)?;
    println!("Wrote {}", folder.with_extension("md").display());
    Ok(())
}

fn add_missing(study: &mut Study, earlier: &Data, seconds: u64) {
    let (points, start) = (plan::points(), Instant::now());
    while start.elapsed().as_secs() < seconds {
        let cores = Distance::between([probe(); 2]).name();
        let is_missing = |point: &&Point| {
            let mut known = earlier.figures.iter().chain(study.figures());
            !known.any(|of| of.study == point.study && of.point == point.name && of.cores == cores)
        };
        match points.iter().find(is_missing) {
            Some(point) => study.measure(point),
            None => return println!("Every load has its figures on {cores} cores."),
        }
    }
}
