//! The wire floor: one thread that encodes records in place, checksums them and writes. It has no
//! clock per record, queue, retry or metadata, so its rate is about the broker's limit.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::Worker;
use super::feed::{Feed, Item, Latencies, Work};
use crate::job::{Job, Turn};

const PRODUCE: [i16; 2] = [0, 7];
const INIT_PRODUCER_ID: [i16; 2] = [22, 1];
/// What a broker remembers of a producer, for each partition.
const MAX_IN_FLIGHT: usize = 5;
const BATCH_HEADER: usize = 61;
/// The most that a record adds to its key and value.
const RECORD_OVERHEAD: usize = 23;

/// The lock is taken once a turn, so of several threads only the first sends.
pub struct Floor(Mutex<Sender>);

struct Sender {
    links: Vec<Link>,
    topic: String,
    /// The producer id and epoch, as they go in a batch header.
    identity: [u8; 10],
    /// One for each partition.
    batches: Vec<Batch>,
    /// Where the records start in a batch's request.
    records_at: usize,
    /// What ends every record: its headers, and first their count.
    tail: Vec<u8>,
}

trait Socket: Read + Write + Send {}

impl<S: Read + Write + Send> Socket for S {}

struct Link {
    address: String,
    socket: Box<dyn Socket>,
    /// The partition of each request that awaits its reply.
    in_flight: VecDeque<u32>,
}

/// A whole Produce request with one batch, whose headers are filled in last.
struct Batch {
    request: Vec<u8>,
    link: usize,
    count: i32,
    sequence: i32,
}

impl Floor {
    pub fn connect(job: &Job) -> Result<Self> {
        let topic = job.topics[0].clone();
        let records_at = produce_header(&topic, 0, 0).len() + BATCH_HEADER;
        let (mut links, mut batches) = (Vec::<Link>::new(), Vec::new());
        for leader in &job.leaders {
            let link = links.iter().position(|link| link.address == *leader);
            let link = link.unwrap_or(links.len());
            if link == links.len() {
                links.push(Link::open(leader, job)?);
            }
            batches.push(Batch {
                request: vec![0; records_at],
                link,
                count: 0,
                sequence: 0,
            });
        }
        let mut tail = Vec::new();
        put_varint(&mut tail, job.headers.len() as i32);
        for text in job.headers.iter().flat_map(|(name, value)| [name, value]) {
            put_varint(&mut tail, text.len() as i32);
            tail.extend_from_slice(text.as_bytes());
        }
        Ok(Self(Mutex::new(Sender {
            identity: init_producer_id(&mut links[0].socket)?,
            links,
            topic,
            batches,
            records_at,
            tail,
        })))
    }

    /// No other thread is woken: it writes all that is due, and waits for the reply itself.
    fn run_paced(&self, work: &Work, length: Duration) -> Result<Turn> {
        let gap = Duration::from_secs(1) / work.job.rate;
        let (latencies, unsent) = (Latencies::default(), RefCell::new(Vec::new()));
        let flush = || {
            self.0.lock().unwrap().flush()?;
            (unsent.borrow_mut().drain(..)).for_each(|due| latencies.acknowledged(due));
            Ok(())
        };
        let send = |number, due: Option<Instant>| {
            let due = due.expect("the floor's loads time every record");
            let mut sender = self.0.lock().unwrap();
            let Sender { batches, tail, .. } = &mut *sender;
            batches[0].append(work.item(number), tail);
            drop(sender);
            unsent.borrow_mut().push(due);
            if due.elapsed() < gap { flush() } else { Ok(()) }
        };
        work.paced(length, &latencies, send, flush)
    }
}

impl Worker for Floor {
    fn run(&mut self, work: &Arc<Work>, length: Duration) -> Result<Turn> {
        if work.job.rate > 0 {
            return self.run_paced(work, length);
        }
        let send = |feed: &mut Feed<'_>| self.0.lock().unwrap().send_all(feed, work.job.batch_size);
        work.flat_out(length, send, || self.0.lock().unwrap().flush())
    }
}

impl Link {
    fn open(address: &str, job: &Job) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let socket: Box<dyn Socket> = match &job.ca {
            None => Box::new(socket),
            Some(ca) => {
                let mut roots = RootCertStore::empty();
                roots.add(CertificateDer::from_pem_file(ca)?)?;
                let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
                let config = ClientConfig::builder_with_provider(provider)
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots);
                let config = Arc::new(config.with_no_client_auth());
                let session = ClientConnection::new(config, "localhost".try_into()?)?;
                Box::new(StreamOwned::new(session, socket))
            }
        };
        Ok(Self {
            address: address.into(),
            socket,
            in_flight: VecDeque::new(),
        })
    }

    fn await_reply(&mut self, topic: &str) -> Result<()> {
        let reply = read_reply(&mut self.socket)?;
        // After the topic count, the name, the partition count and the index.
        let error = error_at(&reply, 4 + 2 + topic.len() + 4 + 4);
        ensure!(error == 0, "the broker refused a batch with error {error}");
        self.in_flight.pop_front();
        Ok(())
    }
}

impl Sender {
    fn send_all(&mut self, feed: &mut Feed<'_>, batch_size: usize) -> Result<()> {
        let limit = self.records_at + batch_size - BATCH_HEADER - RECORD_OVERHEAD - self.tail.len();
        let partitions = self.batches.len() as u32;
        let mut sticky = 0;
        for item in feed {
            let hash = |key| murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff;
            let mut partition = item.key.map_or(sticky, |key| hash(key) % partitions);
            let size = item.key.map_or(0, <[u8]>::len) + item.value.len();
            if self.batches[partition as usize].request.len() + size > limit {
                self.send(partition)?;
                if item.key.is_none() {
                    sticky = (sticky + 1) % partitions;
                    partition = sticky;
                }
            }
            self.batches[partition as usize].append(item, &self.tail);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        for partition in 0..self.batches.len() {
            if self.batches[partition].count > 0 {
                self.send(partition as u32)?;
            }
        }
        for link in &mut self.links {
            (0..link.in_flight.len()).try_for_each(|_| link.await_reply(&self.topic))?;
        }
        Ok(())
    }

    fn send(&mut self, partition: u32) -> Result<()> {
        let batch = &mut self.batches[partition as usize];
        let link = &mut self.links[batch.link];
        while link.in_flight.iter().filter(|&&it| it == partition).count() == MAX_IN_FLIGHT {
            link.await_reply(&self.topic)?;
        }
        let batch_at = self.records_at - BATCH_HEADER;
        let batch_len = batch.request.len() - batch_at;
        let now = (SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64).to_be_bytes();
        let headers = [
            &produce_header(&self.topic, partition, batch_len)[..],
            &0i64.to_be_bytes(),                    // base offset
            &(batch_len as i32 - 12).to_be_bytes(), // length of the rest
            &(-1i32).to_be_bytes(),                 // leader epoch
            &[2, 0, 0, 0, 0, 0, 0],                 // magic, room for the checksum, attributes
            &(batch.count - 1).to_be_bytes(),       // last offset delta
            &now,
            &now,
            &self.identity,
            &batch.sequence.to_be_bytes(),
            &batch.count.to_be_bytes(),
        ];
        batch.request[..self.records_at].copy_from_slice(&headers.concat());
        let checksum = crc32c::crc32c(&batch.request[batch_at + 21..]);
        batch.request[batch_at + 17..batch_at + 21].copy_from_slice(&checksum.to_be_bytes());
        link.socket.write_all(&batch.request)?;
        link.socket.flush()?;
        link.in_flight.push_back(partition);

        batch.sequence = batch.sequence.wrapping_add(batch.count) & i32::MAX;
        batch.count = 0;
        batch.request.truncate(self.records_at);
        Ok(())
    }
}

impl Batch {
    #[inline(always)]
    fn append(&mut self, Item { key, value }: Item<'_>, tail: &[u8]) {
        let (key_len, key) = key.map_or((-1, &[][..]), |key| (key.len() as i32, key));
        let lengths = varint_len(self.count) + varint_len(key_len) + varint_len(value.len() as i32);
        let out = &mut self.request;
        put_varint(
            out,
            (2 + lengths + key.len() + value.len() + tail.len()) as i32,
        );
        out.extend_from_slice(&[0, 0]); // attributes, timestamp delta
        put_varint(out, self.count);
        put_varint(out, key_len);
        if !key.is_empty() {
            out.extend_from_slice(key);
        }
        put_varint(out, value.len() as i32);
        out.extend_from_slice(value);
        match tail {
            [count] => out.push(*count),
            _ => out.extend_from_slice(tail),
        }
        self.count += 1;
    }
}

fn zigzag(value: i32) -> u32 {
    ((value << 1) ^ (value >> 31)) as u32
}

fn varint_len(value: i32) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline(always)]
fn put_varint(out: &mut Vec<u8>, value: i32) {
    let mut bits = zigzag(value);
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

/// A request's length and header, then `fields`. `more` bytes will follow.
fn request([key, version]: [i16; 2], fields: &[&[u8]], more: usize) -> Vec<u8> {
    // Replies come in order, so every correlation id is 0. The client id is null.
    let header = [
        &key.to_be_bytes()[..],
        &version.to_be_bytes(),
        &[0; 4],
        &[0xff; 2],
    ]
    .concat();
    let fields = fields.concat();
    let length = (header.len() + fields.len() + more) as i32;
    [&length.to_be_bytes()[..], &header, &fields].concat()
}

fn produce_header(topic: &str, partition: u32, batch_len: usize) -> Vec<u8> {
    let fields = [
        &[0xff; 2][..],           // no transactional id
        &(-1i16).to_be_bytes(),   // acks=all
        &30_000i32.to_be_bytes(), // timeout
        &1i32.to_be_bytes(),
        &(topic.len() as i16).to_be_bytes(),
        topic.as_bytes(),
        &1i32.to_be_bytes(),
        &partition.to_be_bytes(),
        &(batch_len as i32).to_be_bytes(),
    ];
    request(PRODUCE, &fields, batch_len)
}

fn init_producer_id(socket: &mut impl Socket) -> Result<[u8; 10]> {
    const COORDINATOR_LOAD_IN_PROGRESS: i16 = 14;
    loop {
        socket.write_all(&request(
            INIT_PRODUCER_ID,
            &[&[0xff; 2], &i32::MAX.to_be_bytes()],
            0,
        ))?;
        let reply = read_reply(socket)?;
        // After the throttle time.
        let error = error_at(&reply, 4);
        if error != COORDINATOR_LOAD_IN_PROGRESS {
            ensure!(
                error == 0,
                "the broker refused a producer id with error {error}"
            );
            return Ok(reply[6..16].try_into()?);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A reply, less its length and correlation id.
fn read_reply(socket: &mut impl Read) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut reply = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut reply)?;
    Ok(reply.split_off(4))
}

fn error_at(reply: &[u8], at: usize) -> i16 {
    i16::from_be_bytes([reply[at], reply[at + 1]])
}
