//! A real Redis server on loopback.

use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::port::Port;
use crate::sandbox::Sandbox;
use crate::wait_until;

const INSTALL: &str = "These tests need Redis. `tests/run` installs it on Debian: redis-server.";

/// A running server that keeps nothing on disk. Dropping it kills it.
pub struct Redis {
    process: Child,
    port: Port,
    sandbox: Sandbox,
}

impl Redis {
    /// Starts an empty one.
    pub fn start() -> Self {
        let (port, sandbox) = (Port::claim(), Sandbox::new(&std::env::temp_dir()));
        let mut server = sandbox.command("redis-server");
        server.args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.number.to_string(),
        ]);
        let started = server.stdout(Stdio::null()).spawn();
        let redis = Self {
            process: started.unwrap_or_else(|error| panic!("redis-server: {error}. {INSTALL}")),
            port,
            sandbox,
        };
        wait_until("Redis listens", || {
            TcpStream::connect(redis.address()).is_ok()
        });
        redis
    }

    /// `host:port`.
    pub fn address(&self) -> String {
        self.port.address()
    }

    /// What Redis's own client prints for a command: each string of the reply, on a line.
    pub fn ask(&self, command: &[&str]) -> Vec<u8> {
        let mut client = self.sandbox.command("redis-cli");
        client.args([
            "--raw",
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.number.to_string(),
        ]);
        let output = client.args(command).output();
        output
            .unwrap_or_else(|error| panic!("redis-cli: {error}. {INSTALL}"))
            .stdout
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
