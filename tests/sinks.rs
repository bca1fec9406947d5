//! The examples that are not for Kafka, each run as a program against a server on loopback.

use std::collections::BTreeMap;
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
fn line_sink_says_where_each_line_is() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("lines.log");
    let said = run("line_sink", &[path.to_str().unwrap()], b"").success();
    let text = std::fs::read_to_string(path).unwrap();
    for logger in (0..4).map(|logger| format!("logger {logger}")) {
        let done = format!("{logger} done");
        let steps = (0..10_000).map(|step| format!("{logger} step {step}"));
        let own = text.lines().filter(|line| line.starts_with(&logger));
        assert!(own.eq(steps.chain([done.clone()])));
        let done_on = 1 + text.lines().position(|line| line == done).unwrap();
        assert!(
            said.contains(&format!("{logger} ended on line {done_on}\n")),
            "{said}"
        );
    }
}

#[test]
fn redis_gets_every_line_in_order() {
    let redis = Redis::start();
    let mut input = Vec::from(b"\n*1\r$4 PING\n\xff\0 not text\n");
    input.extend([&vec![b'x'; 5 << 20][..], b"\n"].concat());
    input.extend((0..200_000).flat_map(|n| format!("event {n}\n").into_bytes()));
    let list = "user:\u{e9}vents\r\n$1 two";
    let said = run("redis_pipeline", &[&redis.address(), list], &input).success();
    assert_eq!(said, "pushed 200004 lines\n");
    assert!(redis.ask(&["LRANGE", list, "0", "-1"]) == input);
}

#[test]
fn redis_gets_the_same_lines_from_a_windows_file() {
    let redis = Redis::start();
    let push = |input| run("redis_pipeline", &[&redis.address(), "list"], input);
    assert_eq!(push(b"").success(), "pushed 0 lines\n");
    push(b"\xff\xfea\0\n\0").assert_failed("UTF-16");
    push("\u{feff}one\r\ntwo".as_bytes()).success();
    assert_eq!(redis.ask(&["LRANGE", "list", "0", "-1"]), b"one\ntwo\n");
}

#[test]
fn a_line_that_redis_does_not_get_is_a_failure() {
    let (redis, many) = (Redis::start(), "line\n".repeat(500_000));
    let address = redis.address();
    let push = |list, input: &str| run("redis_pipeline", &[&address, list], input.as_bytes());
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
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (store, stored)) = (listener.local_addr().unwrap(), mpsc::channel());
    let mut arrivals = BTreeMap::new();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut socket = BufReader::new(socket.unwrap());
            let lines = (&mut socket).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            assert_eq!(head[0], "POST /logs/_bulk HTTP/1.0");
            let len = head
                .iter()
                .find_map(|line| line.strip_prefix("Content-Length: "));
            let body = (&mut socket).take(len.unwrap().parse().unwrap()).lines();
            let body = Vec::from_iter(body.map(|line| line.unwrap().parse::<Value>().unwrap()));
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
            let reply = format!("HTTP/1.0 200 OK\r\n\r\n{reply}");
            socket.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    (address.to_string(), stored)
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
    let (address, stored) = bulk_endpoint(|line, _| [201, 400, 201, 429][line as usize - 1]);
    let ran = run("ndjson_bulk", &[&address, "/logs/_bulk"], b"a\nb\nc\nd\n");
    ran.assert_failed("line 2: refused with status 400\nline 4: refused with status 429\n");
    assert_eq!(ran.said, "stored 2 of 4 lines\n");
    assert!(stored.try_iter().map(|(line, _)| line).eq([1, 3]));
    run("ndjson_bulk", &[&address, "/a HTTP/1.0\r\nX: y"], b"a\n")
        .assert_failed("percent-encoding");
}
