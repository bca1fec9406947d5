//! Pushes each line of standard input onto a Redis list, in order. It exits 0 only if Redis took all.
//!
//! `cargo run --no-default-features --example redis_list -- 127.0.0.1:6379 user:events < lines`
//!
//! Each batch is one `RPUSH`, whose header the framing writes.

#[path = "support/input.rs"]
mod input;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use batchwright::accumulator::Refusal;
use batchwright::accumulator::framed::{
    Batcher, Envelope, Frame, Framing, Limits, Policy, Reply, Room,
};
use batchwright::pool::BufferPool;

type Outcome<T = ()> = Result<T, Refusal>;

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_LINE: usize = 8 << 20;

/// An `RPUSH` in RESP: an array of strings, of which the first two are the command and the list.
struct Rpush;

impl Framing for Rpush {
    fn frame(&self, item: &[u8], frame: &mut Frame) -> Outcome {
        write!(frame.before, "${}\r\n", item.len())?;
        frame.after.extend(b"\r\n");
        Ok(())
    }

    fn room(&self, list: &str) -> Room {
        let header = list.len() + 64;
        Room { header, trailer: 0 }
    }

    fn wrap(&self, batch: &mut Envelope<'_>) {
        let (strings, list) = (2 + batch.item_count, batch.stream);
        let header = format!("*{strings}\r\n$5\r\nRPUSH\r\n${}\r\n{list}\r\n", list.len());
        batch.header = header.into_bytes();
    }
}

fn main() -> Outcome {
    let [_, address, list] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: redis_list ADDRESS LIST".into());
    };
    let socket = TcpStream::connect(address).map_err(|cause| format!("{address}: {cause}"))?;
    socket.set_nodelay(true)?;

    let limits = Limits {
        batch_bytes: LONGEST_LINE + (1 << 20),
        // Redis serves nobody else during a command.
        batch_items: 1000,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(Rpush, limits, BufferPool::new(32 << 20));
    let policy = Policy {
        stop_on_failure: true,
        ..Policy::default()
    };
    let driver = drainer.spawn(policy, move |request| push(&socket, request.bytes()))?;

    let read = input::for_each_line(LONGEST_LINE, |_, line| -> Outcome {
        Ok(batcher.append(list, line, PATIENCE).map(drop)?)
    });
    // The driver's error first: an append only knows that the batcher has closed.
    let outcome = driver.close().map_err(Into::into).and(read);
    let pushed = batcher.stats().delivered_items;
    outcome.map_err(|cause| format!("Redis has the first {pushed} lines: {cause}"))?;
    println!("pushed {pushed} lines");
    Ok(())
}

fn push(mut socket: &TcpStream, command: &[u8]) -> Outcome<Reply> {
    socket.write_all(command)?;
    let mut reply = String::new();
    BufReader::new(socket.take(4096)).read_line(&mut reply)?;
    match reply.trim_end().split_at_checked(1) {
        Some((":", _list_length)) => Ok(Reply::Done(())),
        Some(("-", refusal)) => Ok(Reply::Reject(format!("Redis says: {refusal}"))),
        Some(_) => Err("the server does not answer as Redis does".into()),
        None => Err("the server closed the connection".into()),
    }
}
