//! `cargo bench --bench research`: the wide comparison behind `docs/choosing.md`.
//!
//! It measures, saves the data, and draws the page's charts and tables from what it saved.
//! With `-- --redraw` it only draws.

#[path = "../harness/mod.rs"]
mod harness;

mod chart;
mod data;
mod designs;
mod page;
mod studies;

// The shipped accumulators again, over a `sync` whose parts can be switched off. These files name
// one another from the crate's root, so that is where they must be.
#[path = "../../src/accumulator/mod.rs"]
pub mod accumulator;
#[path = "../../src/pool/mod.rs"]
pub mod pool;
#[path = "../../src/signal.rs"]
mod signal;
mod varied;
#[path = "../../src/wait.rs"]
mod wait;
pub use varied::record;
use varied::{append_lock, backoff, error, sync, time};

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let data_path = docs.join("choosing/results.csv");
    let mut measures = true;
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "--bench" => {}
            "--redraw" => measures = false,
            _ => return Err(format!("unknown argument {argument}: there is only --redraw").into()),
        }
    }
    if measures {
        std::fs::create_dir_all(docs.join("choosing"))?;
        studies::measure().save(&data_path)?;
    }
    page::draw(&data::Data::load(&data_path)?, &docs)?;
    println!("Drew {}", docs.join("choosing.md").display());
    Ok(())
}
