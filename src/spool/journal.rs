//! One append-only file for every partition's position and every topic's partition count.
//!
//! Sharing it lets a round of work on any number of partitions end in one write and one sync.
//! Each entry stands alone, so a reader skips damage and loses only what was there.

use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::{Buf, BufMut};

use super::disk::Disk;
use super::layout::{self, JOURNAL};
use crate::record::Stamp;

/// What an entry has after its topic: a number, two offsets and a stamp.
const FIELDS_LEN: usize = 4 + 8 + 8 + 14;
/// How much longer than twice its summary the file gets before it is written afresh.
const SLACK: u64 = 256 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    PartitionCount(u32),
    Synced(u32, u64),
    Finished(u32, Range<u64>),
    Sent(u32, Range<u64>, Stamp),
}

impl Entry {
    pub fn encode(&self, topic: &str, out: &mut Vec<u8>) {
        let (kind, number, offsets, stamp) = match self.clone() {
            Self::PartitionCount(count) => (1, count, 0..0, Stamp::NONE),
            Self::Synced(partition, end) => (2, partition, 0..end, Stamp::NONE),
            Self::Finished(partition, offsets) => (3, partition, offsets, Stamp::NONE),
            Self::Sent(partition, offsets, stamp) => (4, partition, offsets, stamp),
        };
        let start = out.len();
        out.put_u8(kind);
        out.put_u8(topic.len() as u8);
        out.put_slice(topic.as_bytes());
        out.put_u32(number);
        out.put_u64(offsets.start);
        out.put_u64(offsets.end);
        out.put_i64(stamp.producer_id);
        out.put_i16(stamp.epoch);
        out.put_i32(stamp.sequence);
        out.put_u32(crc32c::crc32c(&out[start..]));
    }

    /// The entry at the start of `bytes`, its topic, and what follows it.
    fn decode(bytes: &[u8]) -> Option<(Self, &str, &[u8])> {
        let [kind @ 1..=4, topic_len] = *bytes.first_chunk()? else {
            return None;
        };
        let (entry, rest) = bytes.split_at_checked(2 + usize::from(topic_len) + FIELDS_LEN)?;
        let (crc, rest) = rest.split_first_chunk()?;
        if u32::from_be_bytes(*crc) != crc32c::crc32c(entry) {
            return None;
        }
        let (topic, mut fields) = entry[2..].split_at(topic_len.into());
        let topic = str::from_utf8(topic)
            .ok()
            .filter(|it| layout::is_topic(it))?;
        let (number, offsets) = (fields.get_u32(), fields.get_u64()..fields.get_u64());
        let stamp = Stamp {
            producer_id: fields.get_i64(),
            epoch: fields.get_i16(),
            sequence: fields.get_i32(),
            transactional: false,
        };
        let entry = match kind {
            1 => Self::PartitionCount(number),
            2 => Self::Synced(number, offsets.end),
            3 => Self::Finished(number, offsets),
            _ => Self::Sent(number, offsets, stamp),
        };
        Some((entry, topic, rest))
    }
}

/// Visits the intact entries in order. Returns how many bytes before the last of them were not.
pub(super) fn read(disk: &mut dyn Disk, mut visit: impl FnMut(&str, Entry)) -> io::Result<usize> {
    let bytes = disk.read(Path::new(JOURNAL), 0, usize::MAX)?;
    let (mut rest, mut skipped, mut damaged) = (&bytes[..], 0, 0);
    while !rest.is_empty() {
        if let Some((entry, topic, after)) = Entry::decode(rest) {
            visit(topic, entry);
            (rest, damaged) = (after, skipped);
        } else {
            (rest, skipped) = (&rest[1..], skipped + 1);
        }
    }
    Ok(damaged)
}

#[derive(Debug, Default)]
pub(super) struct Journal {
    unwritten: Vec<u8>,
    len: u64,
    /// The length at which the file is replaced by a summary; zero while it cannot be added to.
    rewrite_at: u64,
    is_unsynced: bool,
}

impl Journal {
    pub fn add(&mut self, topic: &str, entry: &Entry) {
        entry.encode(topic, &mut self.unwritten);
    }

    /// Writes what was added. `summary` gives entries for the whole state, those included.
    pub fn save(
        &mut self,
        disk: &mut dyn Disk,
        summary: impl FnOnce() -> Vec<u8>,
    ) -> io::Result<()> {
        let result = if self.len >= self.rewrite_at {
            let summary = summary();
            self.len = summary.len() as u64;
            self.rewrite_at = 2 * self.len + SLACK;
            self.is_unsynced = false;
            disk.replace(Path::new(JOURNAL), &summary)
        } else if self.unwritten.is_empty() {
            Ok(())
        } else {
            let end = self.len;
            self.len += self.unwritten.len() as u64;
            self.is_unsynced = true;
            disk.write(Path::new(JOURNAL), end, &[&self.unwritten])
        };
        self.unwritten.clear();
        result.inspect_err(|_| self.rewrite_at = 0)
    }

    pub fn sync(&mut self, disk: &mut dyn Disk) -> io::Result<()> {
        if !std::mem::take(&mut self.is_unsynced) {
            return Ok(());
        }
        disk.sync(Path::new(JOURNAL))
            .inspect_err(|_| self.rewrite_at = 0)
    }
}
