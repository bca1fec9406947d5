//! `cargo bench --bench question -- --help`: every design, under loads that you describe.

#[allow(dead_code, reason = "some loads are for the other benchmarks")]
#[path = "../harness/mod.rs"]
mod harness;
mod options;
mod plan;
mod trace;

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

use harness::report::table;
use harness::study::Study;
use options::Options;

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let points = plan::points(options)?;
    let mut study = Study::new(options.rounds.into(), options.wait_for);
    points.iter().for_each(|point| study.measure(point));
    let arguments = Vec::from_iter(std::env::args_os().skip(1).filter(|it| it != "--bench"));
    let (data, folder) = study.save("question", &format!("Options: {arguments:?}."))?;
    for excerpt in data.excerpts() {
        println!("\n{}\n\n{}", excerpt.title(), table::of_excerpt(&excerpt));
    }
    println!(
        "{}\nRounds, tables and charts: {}",
        data.conditions.join("\n"),
        folder.display()
    );
    Ok(())
}
