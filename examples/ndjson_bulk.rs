//! Ships each line of standard input as a document to an HTTP endpoint in the style of
//! Elasticsearch's `_bulk`, which answers for each item. Items that are refused for now (429, 503)
//! are sent again; the others are named. It exits 0 only if every line was stored.
//!
//! `cargo run --no-default-features --example ndjson_bulk -- 127.0.0.1:9200 /logs/_bulk < app.log`

#[path = "support/input.rs"]
mod input;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use batchwright::accumulator::Refusal;
use batchwright::accumulator::framed::{
    Batcher, Frame, Framing, Limits, Lines, Policy, Reply, Request,
};
use batchwright::pool::BufferPool;
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Refusal>;

const PATIENCE: Duration = Duration::from_secs(60);

/// Two lines for each item: what to do, and the document.
struct Bulk;

impl Framing for Bulk {
    // So that some items can be sent again without the others.
    const KEEPS_ITEMS: bool = true;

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
    let (batcher, drainer) = Batcher::new(Bulk, limits, BufferPool::new(8 << 20));
    let policy = Policy {
        backoff: Duration::from_millis(20),
        ..Policy::default()
    };
    let address = address.clone();
    let driver = drainer.spawn(policy, move |request| post(&address, &request))?;

    let (mut writer, mut lines) = (batcher.writer(path)?, 0);
    let read = input::for_each_line(100 << 10, |number, line| -> Outcome {
        let text = str::from_utf8(line).map_err(|cause| format!("line {number}: {cause}"))?;
        let document = json!({ "line": number, "text": text });
        let appended = writer.append_with(PATIENCE, |out| serde_json::to_writer(out, &document))?;
        appended.delivery().on_result(move |result| {
            result.unwrap_or_else(|error| eprintln!("line {number}: {error}"));
        });
        lines = number;
        Ok(())
    });
    let sent = driver.close();
    println!(
        "stored {} of {lines} lines",
        batcher.stats().delivered_items
    );
    read.and(sent.map_err(Into::into))
}

/// HTTP/1.0, so that the reply is all that comes before the server hangs up.
fn post(address: &str, request: &Request<Bulk>) -> Outcome<Reply> {
    let (path, body) = (request.stream(), request.bytes());
    let mut socket = match TcpStream::connect(address) {
        Ok(socket) => socket,
        Err(cause) => return Ok(Reply::Retry(format!("{address}: {cause}"))),
    };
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
    let 200..300 = status.ok_or("the reply is not HTTP")? else {
        return judge(status);
    };
    let answers = serde_json::from_str::<Value>(json)?["items"].take();
    let answers = answers.as_array().ok_or("the reply has no items")?.iter();
    let each = answers.map(|answer| judge(answer["create"]["status"].as_u64()));
    Ok(Reply::Each(each.collect::<Outcome<_>>()?))
}

fn judge(status: Option<u64>) -> Outcome<Reply> {
    Ok(match status.ok_or("an item has no status")? {
        200..300 => Reply::Done(()),
        413 => Reply::TooLarge,
        status @ (429 | 503) => Reply::Retry(format!("status {status}")),
        status @ 300..500 => Reply::Reject(format!("refused with status {status}")),
        status => return Err(format!("status {status}").into()),
    })
}
