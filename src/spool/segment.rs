//! A segment file: v2 batches, one after another.
//!
//! The two header fields that a batch's CRC leaves out are the broker's to set, so the spool
//! borrows them. The base offset holds the spool offset. The leader epoch holds a checksum of the
//! header and its place in the file, by which a reader can trust a length without reading the body,
//! and find the next batch after damage without being fooled by a batch inside a record's value.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::disk::Disk;
use crate::record::{BatchHeader, HEADER_LEN};

const OFFSET: Range<usize> = 0..8;
const CHECK: Range<usize> = 12..16;
const MAGIC_AT: usize = 16;
const SEARCH_BLOCK: usize = 64 * 1024;

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    /// The spool offset of its first record, which is also its name.
    pub base: u64,
    pub len: u64,
}

/// A batch whose header is intact. Its body has not been looked at.
#[derive(Clone, Copy, Debug)]
pub(super) struct Located {
    /// The base of its segment.
    pub segment: u64,
    pub position: u64,
    pub offset: u64,
    pub header: BatchHeader,
    pub crc: u32,
}

impl Located {
    pub fn offsets(&self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.header.record_count)
    }

    pub fn bytes(&self) -> Range<u64> {
        self.position..self.position + (HEADER_LEN + self.header.body_len) as u64
    }

    pub fn encode(&self) -> [u8; HEADER_LEN] {
        let mut bytes = self.header.encode_with(|_| self.crc);
        bytes[OFFSET].copy_from_slice(&self.offset.to_be_bytes());
        let check = header_check(&bytes, self.position);
        bytes[CHECK].copy_from_slice(&check);
        bytes
    }

    fn decode(bytes: &[u8], segment: u64, position: u64) -> Option<Self> {
        let bytes = bytes.first_chunk()?;
        if bytes[MAGIC_AT] != 2 || bytes[CHECK] != header_check(bytes, position) {
            return None;
        }
        let (header, crc) = BatchHeader::parse(bytes).ok()?;
        let offset = u64::try_from(i64::from_be_bytes(*bytes.first_chunk()?)).ok()?;
        Some(Self {
            segment,
            position,
            offset,
            header,
            crc,
        })
    }
}

fn header_check(header: &[u8; HEADER_LEN], position: u64) -> [u8; 4] {
    let mut checked = [0; HEADER_LEN + 8];
    checked[..HEADER_LEN].copy_from_slice(header);
    checked[CHECK].fill(0);
    checked[HEADER_LEN..].copy_from_slice(&position.to_be_bytes());
    crc32c::crc32c(&checked).to_be_bytes()
}

impl Segment {
    /// The first batch at or after `from` that has an intact header and ends within the segment.
    pub fn find(&self, disk: &mut dyn Disk, path: &Path, from: u64) -> io::Result<Option<Located>> {
        let fits = |found: &Located| found.bytes().end <= self.len;
        if let Some(found) = self.header_at(disk, path, from)?.filter(fits) {
            return Ok(Some(found));
        }
        let mut start = from + 1;
        while start < self.len {
            let block = disk.read(path, start, SEARCH_BLOCK + HEADER_LEN - 1)?;
            let found = (block.windows(HEADER_LEN).zip(start..))
                .find_map(|(bytes, at)| Located::decode(bytes, self.base, at).filter(fits));
            if found.is_some() {
                return Ok(found);
            }
            start += SEARCH_BLOCK as u64;
        }
        Ok(None)
    }

    /// Whether the bytes from `from` on are what an interrupted write leaves: the start of a batch,
    /// or the zeros of a file whose length reached the disk before its contents.
    pub fn is_torn_at(&self, disk: &mut dyn Disk, path: &Path, from: u64) -> io::Result<bool> {
        if self.len - from < HEADER_LEN as u64 || self.header_at(disk, path, from)?.is_some() {
            return Ok(true);
        }
        for start in (from..self.len).step_by(SEARCH_BLOCK) {
            if disk
                .read(path, start, SEARCH_BLOCK)?
                .iter()
                .any(|byte| *byte != 0)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn header_at(&self, disk: &mut dyn Disk, path: &Path, at: u64) -> io::Result<Option<Located>> {
        if at >= self.len {
            return Ok(None);
        }
        Ok(Located::decode(
            &disk.read(path, at, HEADER_LEN)?,
            self.base,
            at,
        ))
    }
}
