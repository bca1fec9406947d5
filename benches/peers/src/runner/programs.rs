//! Builds the workers that are not part of this binary, and starts any of them.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::{Cluster, KAFKA_4};

use crate::client::Client;
use crate::job::Job;
use crate::load::Load;
use crate::options::Options;

const GO_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/franz-go");
const GO_WORKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/franz-go");

const CRATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const TARGET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target");

const JAVA_SOURCES: [(&str, &str); 4] = [
    (
        "AccumulatorRun.java",
        include_str!("../../java/AccumulatorRun.java"),
    ),
    ("Job.java", include_str!("../../java/Job.java")),
    (
        "ProducerRun.java",
        include_str!("../../java/ProducerRun.java"),
    ),
    ("Worker.java", include_str!("../../java/Worker.java")),
];

/// The throughput collector, and room enough for it to run seldom.
const JAVA_FLAGS: [&str; 4] = [
    "-XX:+UseParallelGC",
    "-Xmx2G",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

pub struct Programs {
    pub versions: Vec<String>,
    java_classpath: OsString,
    settings: Vec<String>,
    baseline: Option<PathBuf>,
}

impl Programs {
    pub fn build<'a>(clients: impl Iterator<Item = &'a Client>, options: &Options) -> Result<Self> {
        let mut programs = Self {
            versions: vec![format!("Kafka {KAFKA_4} as broker")],
            java_classpath: OsString::new(),
            baseline: options
                .baseline
                .as_ref()
                .map(std::fs::canonicalize)
                .transpose()
                .context("--baseline")?,
            settings: (options.set)
                .iter()
                .map(|(name, value)| format!("--set={name}={value}"))
                .collect(),
        };
        for client in clients.collect::<BTreeSet<_>>() {
            match client {
                Client::FranzGo => {
                    go(&["build", "-buildvcs=false", "-o", GO_WORKER, "."])?;
                    let version = go(&[
                        "list",
                        "-m",
                        "-f",
                        "{{.Version}}",
                        "github.com/twmb/franz-go",
                    ])?;
                    programs.versions.push(format!(
                        "franz-go {version} on {}",
                        go(&["env", "GOVERSION"])?
                    ));
                }
                Client::Java => {
                    let classes = testbed::compile_java(&JAVA_SOURCES);
                    programs.java_classpath =
                        env::join_paths([classes, testbed::kafka_classpath(KAFKA_4)])?;
                    let version = first_line(Command::new("java").arg("--version"))?;
                    programs
                        .versions
                        .push(format!("Java client {KAFKA_4} on {version}"));
                }
                Client::Rdkafka => programs.versions.push(crate::worker::rdkafka_version()?),
                Client::Command => {
                    let mut cargo = Command::new(env!("CARGO"));
                    cargo.args(["build", "--release", "--features=cli", "--bin=batchwright"]);
                    first_line(cargo.args(["--target-dir", TARGET]).current_dir(CRATE))?;
                }
                Client::Kcat => {
                    let said = output(Command::new("kcat").arg("-V"))?;
                    let version = said.lines().find_map(|line| line.strip_prefix("Version "));
                    let version = version.and_then(|line| line.split(' ').next());
                    let version = version.context("kcat names no version")?;
                    programs.versions.push(format!("kcat {version}"));
                }
                _ => {}
            }
        }
        Ok(programs)
    }

    /// What starts a client: its worker or, for the two commands, a run of `job` on standard input.
    pub fn command(
        &self,
        client: Client,
        load: &Load,
        cluster: &Cluster,
        job: &Job,
    ) -> Result<Command> {
        let (client, worker, our_command) = match (client, &self.baseline) {
            (Client::Baseline, Some(folder)) => (
                load.main_client(),
                folder.join("peers"),
                folder.join("batchwright"),
            ),
            _ => (
                client,
                env::current_exe()?,
                format!("{TARGET}/release/batchwright").into(),
            ),
        };
        let mut command;
        match client {
            Client::FranzGo => command = cluster.command(GO_WORKER),
            Client::Java => {
                let mut temp_dir = OsString::from("-Djava.io.tmpdir=");
                temp_dir.push(cluster.dir());
                command = cluster.command("java");
                command.args(JAVA_FLAGS).arg(temp_dir);
                command.arg("-cp").arg(&self.java_classpath).arg("Worker");
            }
            Client::Command => {
                command = cluster.command(our_command);
                command.args(["produce", "--bootstrap-server", &job.bootstrap]);
                command.args(["--topic", &job.topics[0]]);
                command.args(
                    job.keys
                        .iter()
                        .flat_map(|_| ["--reader-property", "parse.key=true"]),
                );
            }
            Client::Kcat => {
                command = cluster.command("kcat");
                command.args(["-P", "-b", &job.bootstrap, "-t", &job.topics[0]]);
                command.args(job.keys.iter().flat_map(|_| ["-K", "\t"]));
                for (name, value) in job.librdkafka_settings() {
                    command.arg("-X").arg(format!("{name}={value}"));
                }
            }
            _ => {
                command = cluster.command(worker);
                command
                    .arg(format!("--worker={client}"))
                    .args(&self.settings);
            }
        }
        Ok(command)
    }
}

fn go(arguments: &[&str]) -> Result<String> {
    first_line(Command::new("go").current_dir(GO_SOURCES).args(arguments))
        .context("franz-go needs Go: install it, or choose other clients with --client")
}

fn first_line(command: &mut Command) -> Result<String> {
    Ok(output(command)?.lines().next().unwrap_or_default().into())
}

fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
