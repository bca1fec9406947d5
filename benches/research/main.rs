//! `cargo bench --bench research`: the wide comparison behind `docs/choosing.md`.
//!
//! It measures, saves the data, and draws the page's charts and tables from what it saved.
//! With `-- --redraw` it only draws. With `-- --trial` it runs everything for a moment, and writes
//! under `target/tmp`.

#[allow(dead_code, reason = "some loads are for `cargo bench` alone")]
#[path = "../harness/mod.rs"]
mod harness;

mod chart;
mod data;
mod designs;
mod page;
mod studies;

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

use studies::Effort;

fn main() -> Result<(), Box<dyn Error>> {
    let mut docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let mut page = fs::read_to_string(docs.join("choosing.md"))?;
    let mut effort = Some(Effort::FULL);
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "--bench" => {}
            "--redraw" => effort = None,
            "--trial" => (effort, docs) = (Some(Effort::TRIAL), env!("CARGO_TARGET_TMPDIR").into()),
            _ => return Err(format!("{argument} is neither --redraw nor --trial").into()),
        }
    }
    let folder = docs.join("choosing");
    if let Some(effort) = effort {
        fs::create_dir_all(&folder)?;
        studies::measure(effort).save(&folder.join("results.csv"))?;
    }
    let data = data::Data::load(&folder.join("results.csv"))?;
    for (name, svg) in page::charts(&data) {
        fs::write(folder.join(name).with_extension("svg"), svg)?;
    }
    page::fill_in(&mut page, &data)?;
    fs::write(folder.with_extension("md"), page)?;
    println!("Wrote {}", folder.with_extension("md").display());
    Ok(())
}
