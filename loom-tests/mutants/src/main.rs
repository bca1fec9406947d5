//! Shows that the loom models can fail. `cargo run -p mutants [WORD]` weakens each atomic ordering
//! and plants each fault, one at a time, and succeeds only if a model catches every one. With a
//! word, it tries only the mutants whose names contain it.

mod faults;
mod orderings;
mod scratch;

use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use scratch::{Scratch, Verdict};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// One change to one file.
struct Mutant {
    name: String,
    /// From the project's root.
    file: PathBuf,
    span: Range<usize>,
    replacement: &'static str,
}

fn project() -> &'static Path {
    let manifest_dir = Path::new(env!("CARGO_MANIFEST_DIR"));
    (manifest_dir.ancestors().nth(2)).expect("it is in loom-tests/")
}

fn main() -> ExitCode {
    match run(&std::env::args().nth(1).unwrap_or_default()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(word: &str) -> Result<()> {
    let scratch = Scratch::copy_of(project())?;
    let mut mutants = orderings::weakenings(scratch.root())?;
    mutants.extend(faults::all(scratch.root())?);
    mutants.retain(|mutant| mutant.name.contains(word));
    if mutants.is_empty() {
        return Err(format!("no mutant's name contains {word:?}").into());
    }
    println!("running the models on unchanged code");
    let mut models = passing_models(&scratch)?;
    println!("{} models pass", models.len());

    let mut missed = 0;
    for mutant in &mutants {
        let verdict = scratch.with(mutant, || first_to_fail(&scratch, &mut models))?;
        match verdict {
            Ok(model) => println!("caught  {}\n          by {model}", mutant.name),
            Err(reason) => {
                println!("MISSED  {}\n          {reason}", mutant.name);
                missed += 1;
            }
        }
    }
    let summary = format!("{} of {} caught", mutants.len() - missed, mutants.len());
    if missed > 0 {
        return Err(summary.into());
    }
    println!("{summary}");
    Ok(())
}

/// Every model, quickest first, so that a mutant costs as little as it can.
fn passing_models(scratch: &Scratch) -> Result<Vec<String>> {
    let mut timed = Vec::new();
    let built = scratch.build()?;
    for model in built.names()? {
        let started = Instant::now();
        match built.run(&model)? {
            Verdict::Passed => timed.push((started.elapsed(), model)),
            Verdict::Failed(cause) => return Err(format!("{model} fails as it is: {cause}").into()),
        }
    }
    timed.sort();
    Ok(timed.into_iter().map(|(_, model)| model).collect())
}

/// A mutant that does not compile proves nothing, and is an error like one that survives.
fn first_to_fail(scratch: &Scratch, models: &mut [String]) -> Result<String> {
    let built = scratch.build()?;
    for at in 0..models.len() {
        if let Verdict::Failed(cause) = built.run(&models[at])? {
            // It is likely to catch the next mutant of the same code too.
            models[..=at].rotate_right(1);
            return Ok(format!("{}: {cause}", models[0]));
        }
    }
    Err("every model passed".into())
}
