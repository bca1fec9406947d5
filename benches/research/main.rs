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
use harness::timing::distance::Distance;

const ROUNDS: usize = 9;

/// Measures every load, and rewrites docs/choosing.md and its data.
#[derive(Parser)]
struct Options {
    /// Only draw the page again from its data
    #[arg(long, exclusive = true)]
    redraw: bool,
    /// Run everything for a moment, and write under target/tmp
    #[arg(long, exclusive = true)]
    trial: bool,
    /// For a host that moves its cores about: wait for them to be `near`, or `far`, and measure only the
    /// loads that the data lacks there
    #[arg(long, value_name = "CORES", value_parser = Distance::parse)]
    add: Option<Distance>,
    /// Begin no load after this long
    #[arg(long)]
    seconds: Option<u64>,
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
        let earlier = options.add.map(|_| Data::load(&file)).transpose()?;
        let earlier = earlier.unwrap_or_default();
        let (data, report) = measure(&options, &earlier).save("research", "")?;
        println!("Rounds, tables and charts: {}", report.display());
        earlier.with(data).save(&file)?;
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

fn measure(options: &Options, earlier: &Data) -> Study {
    let mut study = Study::new(if options.trial { 1 } else { ROUNDS }, options.add);
    let is_known = |point: &Point, cores: Distance| {
        (earlier.figures.iter())
            .any(|of| of.study == point.study && of.point == point.name && of.cores == cores.name())
    };
    let start = Instant::now();
    for mut point in plan::points() {
        let is_late = (options.seconds).is_some_and(|most| start.elapsed().as_secs() >= most);
        if is_late || (options.add.is_some() && !study.is_waiting()) {
            break;
        }
        if options.trial {
            point.slice = Duration::from_millis(1);
        }
        if !options.add.is_some_and(|cores| is_known(&point, cores)) {
            study.measure(&point);
        }
    }
    study
}
