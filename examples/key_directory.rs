//! Keeps each key in the partition that it first got, however the topic grows. Producers share the
//! choices through Redis. Lines of standard input are `KEY VALUE`.
//!
//! `cargo run --example key_directory -- localhost:9092 orders 127.0.0.1:6379 < lines`
//!
//! A partitioner must not block, since it may run on the producer's I/O thread. So it reads only a
//! cache. The lines of a key that is not there yet are held, in order, while another thread asks
//! Redis, and other keys' lines go on meanwhile.

#[path = "support/input.rs"]
mod input;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::time::Duration;

use batchwright::partitioner::{Partitioner, Partitioning};
use batchwright::{Config, Producer, Record};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
/// The values of each key that is being looked up.
type Held = Mutex<HashMap<Vec<u8>, Vec<Vec<u8>>>>;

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

/// The directory is a Redis hash for each topic.
struct Directory(BufReader<TcpStream>);

impl Directory {
    /// Only the first proposal for a key is stored, so producers that meet it at once agree.
    fn agree(&mut self, topic: &str, key: &[u8], proposal: u32) -> Outcome<u32> {
        let (hash, proposal) = (format!("partitions:{topic}"), proposal.to_string());
        let set = command(&[b"HSETNX", hash.as_bytes(), key, proposal.as_bytes()]);
        let get = command(&[b"HGET", hash.as_bytes(), key]);
        self.0.get_mut().write_all(&[set, get].concat())?;
        let (_was_new, length) = (self.line()?, self.line()?);
        if length == "$-1" {
            return Err("the key was deleted from Redis as it was looked up".into());
        }
        Ok(self.line()?.parse()?)
    }

    fn line(&mut self) -> Outcome<String> {
        let line = (&mut self.0)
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
    let socket = TcpStream::connect(redis).map_err(|cause| format!("{redis}: {cause}"))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let (mut directory, cache) = (Directory(BufReader::new(socket)), Cache::default());
    let config = Config::builder()
        .bootstrap_servers(brokers)
        .partitioner(cache.clone());
    // A key stays where it is first put, so new partitions should be noticed soon.
    let producer = Producer::new(config.set("metadata.max.age.ms", "10000").build()?)?;
    let send = |key: &[u8], value: &[u8]| producer.enqueue(topic, Record::new(value).key(key));
    let (held, (ask, asked)) = (Held::default(), mpsc::sync_channel::<Vec<u8>>(10_000));

    let look_up = |key: Vec<u8>| -> Outcome {
        let count = producer.partitions_for(topic, PATIENCE)?;
        let proposal = Partitioning::default().route(topic, &Record::default().key(&key), count);
        let agreed = directory.agree(topic, &key, proposal.expect("it has a key"))?;
        // Under this lock, so that no later line of the key passes the held ones.
        let mut held = held.lock().expect("nothing panics under it");
        (cache.0.write().expect("nothing panics under it")).insert(key.clone(), agreed);
        Ok((held.remove(&key).iter().flatten()).try_for_each(|value| send(&key, value))?)
    };
    std::thread::scope(|scope| {
        let looking_up = scope.spawn(|| asked.into_iter().try_for_each(look_up));
        let read = input::for_each_line(1 << 20, |number, line| -> Outcome {
            let space = line.iter().position(|byte| *byte == b' ');
            let space = space.ok_or_else(|| format!("line {number} has no space after its key"))?;
            let (key, value) = (&line[..space], &line[space + 1..]);
            let mut held = held.lock().expect("nothing panics under it");
            if cache.get(key).is_some() {
                return Ok(send(key, value)?);
            }
            let values = held.entry(key.into()).or_default();
            values.push(value.into());
            let is_first = values.len() == 1;
            drop(held);
            if is_first {
                ask.send(key.into())?;
            }
            Ok(())
        });
        drop(ask);
        looking_up.join().expect("the look-ups panicked").and(read)
    })?;
    println!("{} records acknowledged", producer.flush()?.acknowledged);
    Ok(())
}
