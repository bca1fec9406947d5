//! The examples that are not for Kafka, each run as a program against a server on loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;

use serde_json::{Value, json};
use testbed::Redis;

struct Ran {
    succeeded: bool,
    said: String,
    complained: String,
}

fn run(example: &str, arguments: &[&str], input: &[u8]) -> Ran {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "run",
        "--quiet",
        "--no-default-features",
        "--example",
        example,
        "--",
    ]);
    let output = cargo.args(arguments).stdin(file).output().unwrap();
    Ran {
        succeeded: output.status.success(),
        said: String::from_utf8(output.stdout).unwrap(),
        complained: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Ran {
    #[track_caller]
    fn success(self) -> String {
        assert!(self.succeeded, "{}", self.complained);
        self.said
    }

    #[track_caller]
    fn assert_failed(&self, mentions: &str) {
        assert!(
            !self.succeeded && self.complained.contains(mentions),
            "{}",
            self.complained
        );
    }
}

#[test]
fn group_commit_says_where_each_entry_is() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("new.wal");
    let said = run("group_commit", &[path.to_str().unwrap()], b"").success();
    let (log, mut entries) = (std::fs::read(path).unwrap(), Vec::new());
    let mut rest = &log[..];
    while let Some((len, after)) = rest.split_first_chunk() {
        let entry;
        (entry, rest) = after.split_at(u32::from_le_bytes(*len) as usize);
        entries.push(format!(
            "{}: {}",
            entries.len(),
            str::from_utf8(entry).unwrap()
        ));
    }
    assert_eq!(entries.len(), 16 * 20);
    assert_eq!(
        BTreeSet::from_iter(said.lines()),
        entries.iter().map(String::as_str).collect()
    );
}

#[test]
fn tracing_events_reach_the_file_whole_and_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("app.log");
    let said = run("tracing_file", &[path.to_str().unwrap()], b"").success();
    assert_eq!(said, "wrote 40000 events and dropped 0\n");
    let text = std::fs::read_to_string(path).unwrap();
    for worker in 0..4 {
        let mark = format!("INFO tracing_file: done worker={worker} step=");
        let steps = text.lines().filter_map(|line| line.split_once(&mark));
        assert!(
            steps
                .map(|(_, step)| step.parse::<u32>().unwrap())
                .eq(0..10_000)
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_the_loggers_failure() {
    run("tracing_file", &["/dev/full", "--lossy"], b"")
        .assert_failed("40000 in doubt; the last cause: No space");
}

/// Answers each request, given its head's lines and its body, with a status line and what follows that.
fn serve(mut answer: impl FnMut(&[String], Vec<u8>) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut socket = BufReader::new(socket.unwrap());
            let lines = (&mut socket).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let len = |line: &String| {
                line.to_lowercase()
                    .strip_prefix("content-length: ")?
                    .parse()
                    .ok()
            };
            let mut body = vec![0; head.iter().find_map(len).unwrap()];
            socket.read_exact(&mut body).unwrap();
            let reply = format!("HTTP/1.0 {}", answer(&head, body));
            socket.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    address
}

#[test]
fn each_tenant_gets_its_lines_in_order_through_503s_and_413s() {
    let ((store, stored), mut requests) = (mpsc::channel(), BTreeMap::new());
    let address = serve(move |head, body| {
        assert!(head.contains(&"content-encoding: gzip".into()));
        let target = head[0].strip_prefix("POST /ingest?tenant=").unwrap();
        let tenant = target.strip_suffix(" HTTP/1.1").unwrap().to_string();
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(&body[..])).unwrap();
        let number = requests.entry(tenant.clone()).or_insert(0);
        *number += 1;
        let status = match *number {
            _ if tenant == "banned" => "403 Forbidden",
            1 => "503 Busy",
            3 => "503 Busy\r\nRetry-After: 0",
            _ if text.len() > 500 => "413 Too Large",
            _ => store.send((tenant, text)).map(|()| "200 OK").unwrap(),
        };
        format!("{status}\r\n\r\n")
    });
    let (url, tenants) = (format!("http://{address}/ingest"), ["a", "b", "../x y&z"]);
    let input = String::from_iter((0..3000).map(|line| format!("{}\t{line}\n", tenants[line % 3])));
    let said = run("tenant_http", &[&url], input.as_bytes()).success();
    assert!(
        said.starts_with("stored 3000 lines, after 6 retries"),
        "{said}"
    );
    let stored = Vec::from_iter(stored.try_iter());
    for (first, tenant) in ["a", "b", "%2E%2E%2Fx%20y%26z"].into_iter().enumerate() {
        let own = stored
            .iter()
            .filter(|it| it.0 == tenant)
            .flat_map(|it| it.1.lines());
        assert!(
            own.map(|line| line.parse::<usize>().unwrap())
                .eq((first..3000).step_by(3))
        );
    }
    let ran = run("tenant_http", &[&url], b"banned\tone\na\ttwo\n");
    ran.assert_failed("1 not written and 0 in doubt; the last cause: 403");
    assert!(ran.said.starts_with("stored 1 lines"));
}

#[test]
fn redis_gets_every_line_in_order() {
    let redis = Redis::start();
    let mut input = Vec::from(b"\n*1\r$4 PING\n\xff\0 not text\n");
    input.extend([&vec![b'x'; 5 << 20][..], b"\n"].concat());
    input.extend((0..200_000).flat_map(|n| format!("event {n}\n").into_bytes()));
    let list = "user:\u{e9}vents\r\n$1 two";
    let said = run("redis_list", &[&redis.address(), list], &input).success();
    assert_eq!(said, "pushed 200004 lines\n");
    assert!(redis.ask(&["LRANGE", list, "0", "-1"]) == input);
}

#[test]
fn redis_gets_the_same_lines_from_a_windows_file() {
    let redis = Redis::start();
    let push = |input| run("redis_list", &[&redis.address(), "list"], input);
    assert_eq!(push(b"").success(), "pushed 0 lines\n");
    push(b"\xff\xfea\0\n\0").assert_failed("UTF-16");
    push("\u{feff}one\r\ntwo".as_bytes()).success();
    assert_eq!(redis.ask(&["LRANGE", "list", "0", "-1"]), b"one\ntwo\n");
}

#[test]
fn a_line_that_redis_does_not_get_is_a_failure() {
    let (redis, many) = (Redis::start(), "line\n".repeat(500_000));
    let address = redis.address();
    let push = |list, input: &str| run("redis_list", &[&address, list], input.as_bytes());
    redis.ask(&["SET", "text", "no list"]);
    push("text", &many).assert_failed("WRONGTYPE");

    let too_long = push("list", &format!("fits\n{}\nlater\n", "x".repeat(9 << 20)));
    too_long.assert_failed("line 2 has more than");
    too_long.assert_failed("the first 1 lines");

    redis.ask(&["CONFIG", "SET", "maxmemory", "2mb"]);
    push("list", &many).assert_failed("OOM");
    drop(redis);
    push("list", "line\n").assert_failed(&address);
}

/// A bulk endpoint that gives each document the status that `judge` makes of its line and of how
/// often it has come. Returns its address, and the lines that it has stored.
fn bulk_endpoint(judge: fn(u64, u32) -> u16) -> (String, mpsc::Receiver<(u64, String)>) {
    let ((store, stored), mut arrivals) = (mpsc::channel(), BTreeMap::new());
    let address = serve(move |head, body| {
        assert_eq!(head[0], "POST /logs/_bulk HTTP/1.0");
        let body = Vec::from_iter(
            body.lines()
                .map(|line| line.unwrap().parse::<Value>().unwrap()),
        );
        assert!(body.len() <= 2 * 500);
        let answer = |pair: &[Value]| {
            assert_eq!(pair[0], json!({ "create": {} }));
            let (line, text) = (pair[1]["line"].as_u64().unwrap(), pair[1]["text"].as_str());
            let times = arrivals
                .entry(line)
                .and_modify(|times| *times += 1)
                .or_insert(1);
            let status = judge(line, *times);
            if status == 201 {
                store.send((line, text.unwrap().into())).unwrap();
            }
            json!({ "create": { "status": status } })
        };
        let reply = json!({ "items": Vec::from_iter(body.chunks(2).map(answer)) });
        format!("200 OK\r\n\r\n{reply}")
    });
    (address, stored)
}

#[test]
fn the_bulk_sender_repeats_only_the_refused_items() {
    let (address, stored) = bulk_endpoint(|line, times| match (line % 7, times) {
        (0, ..3) => 429,
        (1, 1) => 503,
        _ => 201,
    });
    let text = |line| format!("said \"{line}\"\t\u{e9}");
    let input = String::from_iter((1..=2000).map(|line| text(line) + "\n"));
    let said = run("ndjson_bulk", &[&address, "/logs/_bulk"], input.as_bytes()).success();
    assert_eq!(said, "stored 2000 of 2000 lines\n");
    let mut stored = Vec::from_iter(stored.try_iter());
    stored.sort();
    assert!(
        stored
            .into_iter()
            .eq((1..=2000).map(|line| (line, text(line))))
    );
}

#[test]
fn the_bulk_sender_names_each_item_that_was_not_stored() {
    let (address, stored) = bulk_endpoint(|line, _| [201, 400, 201, 413][line as usize - 1]);
    let ran = run("ndjson_bulk", &[&address, "/logs/_bulk"], b"a\nb\nc\nd\n");
    ran.assert_failed(
        "line 2: refused with status 400\nline 4: the sink finds the item too large\n",
    );
    assert_eq!(ran.said, "stored 2 of 4 lines\n");
    assert!(stored.try_iter().map(|(line, _)| line).eq([1, 3]));
    run("ndjson_bulk", &[&address, "/a HTTP/1.0\r\nX: y"], b"a\n")
        .assert_failed("percent-encoding");
}
