//! Keeps each key in the partition that it first got, however the topic grows. Producers share the
//! choices through Redis. Lines of standard input are `KEY VALUE`.
//!
//! `cargo run --example key_directory -- localhost:9092 orders 127.0.0.1:6379 < lines`
//!
//! A partitioner must not block, since it may run on the producer's I/O thread. So the sending
//! thread looks a new key up first, holding no lock, and the partitioner reads only the cache.

#[path = "support/input.rs"]
mod input;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use batchwright::partitioner::{Partitioner, Partitioning};
use batchwright::{Config, Producer, Record};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const PATIENCE: Duration = Duration::from_secs(30);

/// One topic's keys that this process has met. An entry never changes, so it is never stale.
#[derive(Clone, Default)]
struct Cache(Arc<RwLock<HashMap<Vec<u8>, u32>>>);

impl Cache {
    fn get(&self, key: &[u8]) -> Option<u32> {
        self.0
            .read()
            .expect("nothing panics under it")
            .get(key)
            .copied()
    }
}

impl Partitioner for Cache {
    fn partition(&self, _: &str, record: &Record<'_>, _: u32) -> Option<u32> {
        Some(
            self.get(record.key?)
                .expect("a key is looked up before it is sent"),
        )
    }

    /// Another producer may have seen the topic grow before this one has.
    fn may_know_newer_partitions(&self) -> bool {
        true
    }
}

/// One thread's connection to the directory: a Redis hash for each topic.
struct Directory {
    redis: BufReader<TcpStream>,
    cache: Cache,
}

impl Directory {
    fn connect(address: &str, cache: Cache) -> Outcome<Self> {
        let socket = TcpStream::connect(address).map_err(|cause| format!("{address}: {cause}"))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let redis = BufReader::new(socket);
        Ok(Self { redis, cache })
    }

    fn send(&mut self, producer: &Producer, topic: &str, key: &[u8], value: &[u8]) -> Outcome {
        let record = Record::new(value).key(key);
        if self.cache.get(key).is_none() {
            let count = producer.partitions_for(topic, PATIENCE)?;
            let proposal = Partitioning::default().route(topic, &record, count);
            let agreed = self.agree(topic, key, proposal.expect("it has a key"))?;
            let mut cache = self.cache.0.write().expect("nothing panics under it");
            cache.insert(key.into(), agreed);
        }
        Ok(producer.enqueue(topic, record)?)
    }

    /// Only the first proposal for a key is stored, so producers that meet it at once agree.
    fn agree(&mut self, topic: &str, key: &[u8], proposal: u32) -> Outcome<u32> {
        let (hash, proposal) = (format!("partitions:{topic}"), proposal.to_string());
        let set = command(&[b"HSETNX", hash.as_bytes(), key, proposal.as_bytes()]);
        let get = command(&[b"HGET", hash.as_bytes(), key]);
        self.redis.get_mut().write_all(&[set, get].concat())?;
        let (_was_new, length) = (self.line()?, self.line()?);
        if length == "$-1" {
            return Err("the key was deleted from Redis as it was looked up".into());
        }
        Ok(self.line()?.parse()?)
    }

    fn line(&mut self) -> Outcome<String> {
        let line = (&mut self.redis)
            .lines()
            .next()
            .ok_or("Redis closed the connection")??;
        match line.strip_prefix('-') {
            Some(refusal) => Err(format!("Redis says: {refusal}").into()),
            None => Ok(line),
        }
    }
}

fn command(words: &[&[u8]]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

fn main() -> Outcome {
    let [_, brokers, topic, redis] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: key_directory BROKERS TOPIC REDIS_ADDRESS".into());
    };
    let cache = Cache::default();
    let config = Config::builder()
        .bootstrap_servers(brokers)
        .partitioner(cache.clone());
    let producer = Producer::new(config.build()?)?;
    // Each further sending thread would connect too, so that a look-up holds up only its own.
    let mut directory = Directory::connect(redis, cache)?;
    input::for_each_line(1 << 20, |number, line| {
        let space = line.iter().position(|byte| *byte == b' ');
        let space = space.ok_or_else(|| format!("line {number} has no space after its key"))?;
        directory.send(&producer, topic, &line[..space], &line[space + 1..])
    })?;
    println!("{} records acknowledged", producer.flush()?.acknowledged);
    Ok(())
}
