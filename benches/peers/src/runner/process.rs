//! A worker process, measured from outside so that every language is measured alike.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::client::Client;
use crate::job::{Job, Turn};

pub struct Process {
    pub client: Client,
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub fn spawn(client: Client, command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start the {client} worker"))?;
        let input = child.stdin.take().expect("piped above");
        let output = BufReader::new(child.stdout.take().expect("piped above"));
        Ok(Self {
            client,
            child,
            input,
            output,
        })
    }

    pub fn open(&mut self, job: &Job) -> Result<()> {
        // Makes the kernel forget the peak that an earlier load reached.
        fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5")
            .context("cannot reset the peak memory")?;
        self.order(&format!("open {}", serde_json::to_string(job)?))
    }

    pub fn run(&mut self, length: Duration) -> Result<Turn> {
        self.ask(&format!("run {}", length.as_millis()))?.parse()
    }

    pub fn close(&mut self) -> Result<()> {
        self.order("close")
    }

    pub fn cpu_nanos(&self) -> Result<u64> {
        let clock = clock_getcpuclockid(Pid::from_raw(self.child.id().try_into()?))?;
        Ok(Duration::from(clock.now()?).as_nanos().try_into()?)
    }

    /// The part of that which batchwright's I/O thread has used. Other clients have none.
    pub fn io_thread_nanos(&self) -> Result<u64> {
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let thread = thread?.path();
            // A thread may have ended since the listing.
            if fs::read_to_string(thread.join("comm")).is_ok_and(|it| it == "batchwright-io\n") {
                let times = fs::read_to_string(thread.join("schedstat"))?;
                return Ok(times.split(' ').next().unwrap_or_default().parse()?);
            }
        }
        Ok(0)
    }

    pub fn peak_bytes(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak
            .context("the kernel reports no peak memory")?
            .trim()
            .parse::<u64>()?
            * 1024)
    }

    fn order(&mut self, line: &str) -> Result<()> {
        let reply = self.ask(line)?;
        ensure!(
            reply.trim() == "ok",
            "the {} worker said {reply:?}",
            self.client
        );
        Ok(())
    }

    fn ask(&mut self, line: &str) -> Result<String> {
        let mut reply = String::new();
        let answered =
            writeln!(self.input, "{line}").and_then(|()| self.output.read_line(&mut reply));
        ensure!(
            answered.is_ok_and(|bytes| bytes > 0),
            "the {} worker has exited",
            self.client
        );
        Ok(reply)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
