//! The store, driven as the sender drives it.

mod damage;
mod directory;
mod format;
mod replay;

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::*;
use crate::accumulator::BatchBuilder;
use crate::pool::BufferPool;
use crate::record::{BatchHeader, DecodedBatch, HEADER_LEN, Record, Stamp};

fn options(dir: impl AsRef<Path>) -> Options {
    Options {
        dir: dir.as_ref().into(),
        max_bytes: 1 << 30,
        segment_bytes: 600,
        reserve_bytes: 4096,
        journal_bytes: 1024,
        sync_always: false,
        sendfile: true,
    }
}

fn key(topic: &str, partition: u32) -> PartitionKey {
    PartitionKey {
        topic: topic.into(),
        partition,
    }
}

fn stamp(producer_id: i64, sequence: i32) -> Stamp {
    Stamp {
        producer_id,
        epoch: 0,
        sequence,
        transactional: false,
    }
}

fn batch_of(values: &[Vec<u8>]) -> (BatchHeader, Bytes) {
    let records: Vec<_> = values.iter().map(Record::new).collect();
    let size = HEADER_LEN + values.iter().map(|value| value.len() + 20).sum::<usize>();
    let mut batch = BatchBuilder::new(BufferPool::new(usize::MAX).try_take(size).unwrap(), size);
    assert_eq!(batch.append(&records, 1_700_000_000_000), records.len());
    let bytes = batch.finish(Stamp::NONE).unwrap();
    (
        BatchHeader::verify(&bytes).unwrap(),
        bytes.slice(HEADER_LEN..),
    )
}

/// Each record's value starts with its number.
fn batch(numbers: Range<u32>) -> (BatchHeader, Bytes) {
    let values = numbers.map(|number| format!("{number:06} is the number").into_bytes());
    batch_of(&values.collect::<Vec<_>>())
}

/// The records, in batches of four.
fn batches(numbers: Range<u32>) -> Vec<(BatchHeader, Bytes)> {
    let end = numbers.end;
    numbers
        .step_by(4)
        .map(|start| batch(start..end.min(start + 4)))
        .collect()
}

fn numbers_in(batch: &[u8]) -> crate::Result<Vec<u32>> {
    let number = |value: &[u8]| str::from_utf8(&value[..6]).unwrap().parse().unwrap();
    Ok(DecodedBatch::parse(batch)?
        .iter()
        .map(|it| number(it.value.unwrap()))
        .collect())
}

fn wire_bytes(Outgoing { header, body }: Outgoing) -> Vec<u8> {
    let mut bytes = header.to_vec();
    match body {
        Body::Bytes(body) => bytes.extend(body),
        Body::File(range) => {
            let mut file = &*range.file;
            file.seek(SeekFrom::Start(range.position)).unwrap();
            file.take(range.len as u64).read_to_end(&mut bytes).unwrap();
        }
    }
    bytes
}

struct Spool {
    store: Store,
    found: Recovered,
}

impl Spool {
    fn in_dir(dir: impl AsRef<Path>) -> Self {
        let (store, found) = Store::open(options(dir)).unwrap();
        Self { store, found }
    }

    fn on(disk: &MemoryDisk) -> Self {
        Self::with(disk, options("spool"))
    }

    fn with(disk: &MemoryDisk, options: Options) -> Self {
        let (store, found) = Store::open_on(Box::new(disk.clone()), options).unwrap();
        Self { store, found }
    }

    fn status(&self) -> Status {
        self.found.status.lock().clone()
    }

    fn ask(&mut self, request: Request) -> Option<Reply> {
        let mut replies = Vec::new();
        self.store.run(vec![request], |more| replies.extend(more));
        replies.into_iter().next()
    }

    fn try_append(
        &mut self,
        key: &PartitionKey,
        batches: Vec<(BatchHeader, Bytes)>,
    ) -> (Vec<StoredBatch>, Option<Error>) {
        match self.ask(Request::Append(key.clone(), batches)) {
            Some(Reply::Partition(_, PartitionReply::Appended { stored, refusal })) => {
                (stored, refusal)
            }
            other => panic!("{other:?}"),
        }
    }

    /// Appends and syncs.
    fn append(
        &mut self,
        key: &PartitionKey,
        batches: Vec<(BatchHeader, Bytes)>,
    ) -> Vec<StoredBatch> {
        let (stored, refusal) = self.try_append(key, batches);
        assert_eq!(refusal, None);
        assert!(matches!(
            self.ask(Request::Sync),
            Some(Reply::Synced(Ok(())))
        ));
        stored
    }

    fn read_all(&mut self, key: &PartitionKey) -> Vec<StoredBatch> {
        let backlog = self.found.backlog.iter().find(|it| it.0 == *key);
        let (mut all, mut from) = (Vec::new(), backlog.map_or(0, |it| it.1.start));
        loop {
            let Some(Reply::Partition(_, PartitionReply::Read(Ok((batches, next))))) =
                self.ask(Request::Read {
                    key: key.clone(),
                    from,
                    limit: 3,
                })
            else {
                panic!("cannot read {key}");
            };
            if batches.is_empty() {
                return all;
            }
            all.extend(batches);
            from = next;
        }
    }

    /// Writes down that these batches, and no others so far, may have been sent.
    fn journal(&mut self, key: &PartitionKey, sent: &[(&StoredBatch, Stamp)]) {
        let journalled = Journalled {
            stamps: sent.iter().map(|(it, stamp)| (it.span(), *stamp)).collect(),
            covers: sent.last().map_or(0, |it| it.0.span().end),
            sequencer: b"the sequencer".into(),
        };
        self.ask(Request::Journal(key.clone(), journalled));
    }

    /// `None` if the batch is set aside, or the disk has failed.
    fn prepare(
        &mut self,
        key: &PartitionKey,
        batch: &StoredBatch,
        stamp: Stamp,
        verify: bool,
    ) -> Option<Outgoing> {
        match self.ask(Request::Prepare {
            key: key.clone(),
            ticket: 0,
            batch: batch.clone(),
            stamp,
            verify,
        }) {
            Some(Reply::Partition(
                _,
                PartitionReply::Prepared {
                    outcome: Prepared::Ready(it),
                    ..
                },
            )) => Some(it),
            Some(Reply::Partition(
                _,
                PartitionReply::Prepared {
                    outcome: Prepared::Damaged(cause),
                    ..
                },
            )) => {
                self.ask(Request::SetAside(key.clone(), batch.clone(), cause));
                None
            }
            Some(Reply::Partition(_, PartitionReply::Prepared { .. })) => None,
            other => panic!("{other:?}"),
        }
    }

    /// Plays the sender and a broker that checks CRCs. Returns the records that reach the log.
    fn deliver(&mut self, key: &PartitionKey, batches: &[StoredBatch]) -> Vec<u32> {
        let mut log = Vec::new();
        for batch in batches {
            let stamp = batch.stamp.unwrap_or(stamp(9, log.len() as i32));
            self.journal(key, &[(batch, stamp)]);
            let Some(bytes) = self.prepare(key, batch, stamp, false).map(wire_bytes) else {
                continue;
            };
            match numbers_in(&bytes) {
                Ok(numbers) => {
                    assert_eq!(BatchHeader::verify(&bytes).unwrap().stamp, stamp);
                    log.extend(numbers);
                    self.ask(Request::Acknowledge(key.clone(), batch.clone()));
                }
                Err(_) => assert!(self.prepare(key, batch, stamp, true).is_none()),
            }
        }
        log
    }

    fn replay(&mut self, key: &PartitionKey) -> Vec<u32> {
        let batches = self.read_all(key);
        self.deliver(key, &batches)
    }
}

fn range(numbers: Range<u32>) -> Vec<u32> {
    numbers.collect()
}

/// The segments on a disk, in order.
fn segments(disk: &MemoryDisk) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let is_segment =
        |path: &Path| !path.starts_with("set-aside") && path.extension() == Some("log".as_ref());
    disk.files()
        .into_iter()
        .filter(|(path, _)| is_segment(path))
        .collect()
}
