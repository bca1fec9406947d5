//! Ships each line of standard input as a document to an HTTP endpoint in the style of
//! Elasticsearch's `_bulk`, which answers for each item. Items that are refused for now (429, 503)
//! are sent again; the others are named. It exits 0 only if every line was stored.
//!
//! `cargo run --no-default-features --example ndjson_bulk -- 127.0.0.1:9200 /logs/_bulk < app.log`

#[path = "support/input.rs"]
mod input;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use batchwright::accumulator::Refusal;
use batchwright::accumulator::framed::{Batcher, Frame, Framing, Limits, Lines};
use batchwright::pool::BufferPool;
use batchwright::{Error, ErrorKind};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Refusal>;
/// An item's result: its HTTP status.
type Status = u64;

const PATIENCE: Duration = Duration::from_secs(60);
const TRIES: u32 = 6;

/// Two lines for each item: what to do, and the document.
struct Bulk;

impl Framing for Bulk {
    fn frame(&self, item: &[u8], frame: &mut Frame) -> Outcome {
        frame.before.extend(b"{\"create\":{}}\n");
        Lines.frame(item, frame)
    }
}

fn main() -> Outcome {
    let [_, address, path] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: ndjson_bulk ADDRESS PATH".into());
    };
    if !path.starts_with('/')
        || !(address.bytes().chain(path.bytes())).all(|it| it.is_ascii_graphic())
    {
        return Err(
            "the path must start with /, and spaces and the like need percent-encoding".into(),
        );
    }
    let limits = Limits {
        batch_items: 500,
        ..Limits::default()
    };
    let (batcher, mut drainer) = Batcher::new(Bulk, limits, BufferPool::new(8 << 20));
    let address = address.clone();
    let sink = std::thread::spawn(move || {
        while let Some(mut batch) = drainer.next_batch() {
            let body = batch.bytes();
            match store(&address, batch.stream(), &body) {
                Ok(statuses) => batch.complete_each(|index| statuses[index]),
                Err(cause) => {
                    let error = Error::new(ErrorKind::Unreachable, format!("{address}: {cause}"));
                    // Dropping the drainer fails the rest.
                    return batch.fail(error.with_may_be_written(true));
                }
            }
        }
    });

    let (mut writer, stored, mut lines) = (batcher.writer(path)?, Arc::new(AtomicU64::new(0)), 0);
    let read = input::for_each_line(100 << 10, |number, line| -> Outcome {
        let text = str::from_utf8(line).map_err(|cause| format!("line {number}: {cause}"))?;
        let document = json!({ "line": number, "text": text });
        let appended = writer.append_with(PATIENCE, |out| serde_json::to_writer(out, &document))?;
        let stored = stored.clone();
        appended.delivery().on_result(move |result| match result {
            Ok(200..300) => drop(stored.fetch_add(1, Relaxed)),
            Ok(status) => eprintln!("line {number}: refused with status {status}"),
            Err(error) => eprintln!("line {number}: {error}"),
        });
        lines = number;
        Ok(())
    });
    batcher.close();
    sink.join().expect("the sink panicked");
    let stored = stored.load(Relaxed);
    println!("stored {stored} of {lines} lines");
    read.and(
        (stored == lines)
            .then_some(())
            .ok_or("not every line was stored".into()),
    )
}

/// Each item's last status.
fn store(address: &str, path: &str, body: &[u8]) -> Outcome<Vec<Status>> {
    let lines = Vec::from_iter(body.split_inclusive(|byte| *byte == b'\n'));
    let mut statuses = post(address, path, body, lines.len() / 2)?;
    for tries in 1..TRIES {
        let again =
            Vec::from_iter((0..statuses.len()).filter(|at| matches!(statuses[*at], 429 | 503)));
        if again.is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(10 << tries));
        let retry = Vec::from_iter(
            again
                .iter()
                .flat_map(|at| [lines[2 * at], lines[2 * at + 1]]),
        );
        let answers = post(address, path, &retry.concat(), again.len())?;
        again
            .into_iter()
            .zip(answers)
            .for_each(|(at, status)| statuses[at] = status);
    }
    Ok(statuses)
}

/// HTTP/1.0, so that the reply is all that comes before the server hangs up.
fn post(address: &str, path: &str, body: &[u8], items: usize) -> Outcome<Vec<Status>> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let (kind, len) = ("application/x-ndjson", body.len());
    let head = format!(
        "POST {path} HTTP/1.0\r\nHost: {address}\r\nContent-Type: {kind}\r\nContent-Length: {len}\r\n\r\n"
    );
    socket.write_all(head.as_bytes())?;
    socket.write_all(body)?;
    let mut reply = String::new();
    socket.take(16 << 20).read_to_string(&mut reply)?;
    let (head, json) = reply
        .split_once("\r\n\r\n")
        .ok_or("the reply is not HTTP")?;
    let status = head
        .split_whitespace()
        .nth(1)
        .and_then(|code| code.parse().ok());
    match status.ok_or("the reply is not HTTP")? {
        200..300 => {}
        status => return Ok(vec![status; items]),
    }
    let answers = serde_json::from_str::<Value>(json)?["items"].take();
    let answers = answers.as_array().filter(|answers| answers.len() == items);
    let statuses = answers.and_then(|all| {
        all.iter()
            .map(|it| it["create"]["status"].as_u64())
            .collect()
    });
    Ok(statuses.ok_or("the reply does not have a status for each item")?)
}
