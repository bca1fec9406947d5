//! A copy of the sources and the models, with a build folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::{Mutant, Result};

pub struct Scratch(PathBuf);

pub enum Verdict {
    Passed,
    /// With the first line of the panic's message.
    Failed(String),
}

/// Every file under `path`, or `path` itself, in order, but for what a build has made.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    if path.ends_with("target") {
        return Ok(files);
    }
    for entry in fs::read_dir(path)? {
        files.extend(files_in(&entry?.path())?);
    }
    files.sort();
    Ok(files)
}

impl Scratch {
    pub fn copy_of(project: &Path) -> Result<Self> {
        let root = project.join("target/mutants");
        // Cargo wants every target that the manifest names to be there.
        let parts =
            "Cargo.toml Cargo.lock README.md docs src loom-tests benches examples proptests tests";
        for part in parts.split(' ') {
            for file in files_in(&project.join(part))? {
                let copy = root.join(file.strip_prefix(project)?);
                fs::create_dir_all(copy.parent().expect("it is under the root"))?;
                // Written, not copied: cargo must see a new time on a file left mutated last run.
                fs::write(copy, fs::read(&file)?)?;
            }
        }
        Ok(Self(root))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// Runs `work` with the mutant in place.
    pub fn with<T>(&self, mutant: &Mutant, work: impl FnOnce() -> T) -> Result<T> {
        let path = self.0.join(&mutant.file);
        let original = fs::read_to_string(&path)?;
        let mut mutated = original.clone();
        mutated.replace_range(mutant.span.clone(), mutant.replacement);
        fs::write(&path, mutated)?;
        let outcome = work();
        fs::write(&path, original)?;
        Ok(outcome)
    }

    pub fn build(&self) -> Result<Models> {
        let cargo = std::env::var_os("CARGO").unwrap_or("cargo".into());
        let arguments = "test --no-run --color never --target-dir target \
                         --no-default-features --features loom --test loom";
        let mut command = Command::new(cargo);
        let output = (command.current_dir(&self.0).args(arguments.split(' '))).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let path = (said.lines())
            .find_map(|line| line.split_once("Executable loom-tests/main.rs ("))
            .and_then(|(_, rest)| rest.strip_suffix(')'))
            .ok_or_else(|| format!("it does not compile:\n{said}"))?;
        Ok(Models(self.0.join(path)))
    }
}

/// The compiled models.
pub struct Models(PathBuf);

impl Models {
    pub fn names(&self) -> Result<Vec<String>> {
        let listing = String::from_utf8(self.test(&["--list"])?.stdout)?;
        let names = listing.lines().filter_map(|l| l.strip_suffix(": test"));
        Ok(names.map(String::from).collect())
    }

    /// One model to a process, since a failing one often aborts as it unwinds.
    pub fn run(&self, model: &str) -> Result<Verdict> {
        let output = self.test(&["--exact", model, "--nocapture"])?;
        if output.status.success() {
            return Ok(Verdict::Passed);
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        let mut from_panic = errors.lines().skip_while(|l| !l.contains("panicked at"));
        match from_panic.nth(1) {
            Some(message) => Ok(Verdict::Failed(message.chars().take(100).collect())),
            None => Err(format!("{model} ended without a verdict:\n{errors}").into()),
        }
    }

    fn test(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = Command::new(&self.0);
        Ok(command
            .env("RUST_BACKTRACE", "0")
            .args(arguments)
            .output()?)
    }
}
