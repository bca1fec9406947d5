//! What a reader needs to repeat a run: the processor, the compiler and the commit.

use std::env::consts::{ARCH, OS};
use std::process::Command;

use batchwright::accumulator::MergeAccumulator;

use crate::harness::placement::placements;
use crate::harness::timing::distance::cores;

pub fn describe() -> String {
    let compiler = std::env::var("RUSTC").unwrap_or("rustc".into());
    // One of the benchmarks writes to the docs, so a change there does not count.
    let changes = output_of(
        "git",
        "status --porcelain -- src benches Cargo.toml Cargo.lock",
    );
    let commit =
        output_of("git", "rev-parse --short HEAD").map(|commit| match changes.as_deref() {
            Some("") => commit,
            _ => commit + " with changes",
        });
    format!(
        "{}, {} cores, {ARCH} {OS}; {}; batchwright at {}. {} {}",
        processor().unwrap_or("An unnamed processor".into()),
        cores(),
        output_of(&compiler, "--version").unwrap_or("an unknown compiler".into()),
        commit.unwrap_or("an unknown commit".into()),
        match placements(2).is_empty() {
            true => "Threads not placed: the system shows no cores that share no cache.",
            false => "Threads placed by the topology.",
        },
        match MergeAccumulator::uses_clock() {
            true => "Merge has a clock.",
            false => "Merge has no clock here, and so is CAS.",
        },
    )
}

fn processor() -> Option<String> {
    let Ok(info) = std::fs::read_to_string("/proc/cpuinfo") else {
        return output_of("sysctl", "-n machdep.cpu.brand_string");
    };
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().into())
}

fn output_of(program: &str, arguments: &str) -> Option<String> {
    let mut command = Command::new(program);
    (command.args(arguments.split(' '))).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = command.output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}
