//! Pushes each line of standard input onto a Redis list, in order. It exits 0 only if Redis took all.
//!
//! `cargo run --no-default-features --example redis_pipeline -- 127.0.0.1:6379 user:events < lines`
//!
//! Each batch is one `RPUSH`. One thread sends batches without waiting, and another reads the replies.

#[path = "support/input.rs"]
mod input;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use batchwright::accumulator::framed::{Batch, Batcher, Envelope, Frame, Framing, Limits, Room};
use batchwright::accumulator::{Drainer, Refusal};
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

fn main() -> ExitCode {
    let mut pushed = 0;
    match run(&mut pushed) {
        Ok(()) => {
            println!("pushed {pushed} lines");
            ExitCode::SUCCESS
        }
        Err(cause) => {
            eprintln!(
                "error: {cause}. Redis has the first {pushed} lines, and perhaps later ones."
            );
            ExitCode::FAILURE
        }
    }
}

fn run(pushed: &mut u64) -> Outcome {
    let [_, address, list] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: redis_pipeline ADDRESS LIST".into());
    };
    let socket = TcpStream::connect(address).map_err(|cause| format!("{address}: {cause}"))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut replies = BufReader::new(socket.try_clone()?);

    let limits = Limits {
        batch_bytes: LONGEST_LINE + (1 << 20),
        // Redis serves nobody else during a command.
        batch_items: 1000,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(Rpush, limits, BufferPool::new(32 << 20));
    let mut writer = batcher.writer(list)?;
    let reader = thread::spawn(move || -> Outcome {
        let read = input::for_each_line(LONGEST_LINE, |_, line| -> Outcome {
            Ok(writer.append(line, PATIENCE).map(drop)?)
        });
        batcher.close();
        read
    });
    let (sent, in_flight) = mpsc::channel();
    let sender = thread::spawn(move || send(drainer, socket, sent));

    for batch in in_flight {
        let mut reply = String::new();
        let read = (&mut replies).take(4096).read_line(&mut reply);
        read.map_err(|cause| format!("no reply from {address}: {cause}"))?;
        match reply.trim_end().split_at_checked(1) {
            Some((":", _list_length)) => *pushed += u64::from(batch.item_count()),
            Some(("-", refusal)) => return Err(format!("Redis says: {refusal}").into()),
            Some(_) => return Err(format!("{address} does not answer as Redis does").into()),
            None => return Err(format!("{address} closed the connection").into()),
        }
        batch.complete(());
    }
    sender.join().expect("the sender panicked")?;
    reader.join().expect("the reader panicked")
}

/// A batch keeps its pool memory until its reply, so the pool also bounds what is in flight.
fn send(
    mut drainer: Drainer<Batcher<Rpush>>,
    mut socket: TcpStream,
    sent: mpsc::Sender<Batch<Rpush>>,
) -> Outcome {
    while let Some(mut batch) = drainer.next_batch() {
        let bytes = batch.bytes();
        // First, so that a refusal is read even if Redis then hangs up.
        sent.send(batch).map_err(|_| "nobody reads the replies")?;
        socket.write_all(&bytes)?;
    }
    Ok(())
}
