//! One partition's segments: appending at the back, reading from the front.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;

use super::disk::Disk;
use super::position::Position;
use super::segment::{Located, Segment};
use super::{PartitionKey, StoredBatch, layout};
use crate::record::{BatchHeader, HEADER_LEN};

const READ_AHEAD: u64 = 2 << 20;
/// The disk is set going on each block of this size, so that it works while the next is written.
const WRITE_BEHIND: u64 = 1 << 20;

/// Records that cannot be read, and the bytes that are in their place, if any.
#[derive(Debug)]
pub(super) struct Damage {
    pub records: Vec<Range<u64>>,
    pub segment: u64,
    pub bytes: Range<u64>,
}

/// Where the reader is. It only moves forward.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    segment: u64,
    position: u64,
    offset: u64,
    read_ahead_to: u64,
}

#[derive(Debug)]
pub(super) struct Queue {
    dir: PathBuf,
    pub segments: VecDeque<Segment>,
    /// The spool offset of the next record.
    pub end: u64,
    pub position: Position,
    /// False until this process starts a segment: it never adds to one that it found.
    is_last_open: bool,
    cursor: Cursor,
}

impl Queue {
    pub fn new(key: &PartitionKey) -> Self {
        Self {
            dir: layout::partition_dir(key),
            segments: VecDeque::new(),
            end: 0,
            position: Position::default(),
            is_last_open: false,
            cursor: Cursor::default(),
        }
    }

    pub fn dir(&self) -> &PathBuf {
        &self.dir
    }

    pub fn path(&self, segment: u64) -> PathBuf {
        self.dir.join(layout::segment_name(segment))
    }

    pub fn waiting_records(&self) -> u64 {
        self.end - self.position.finished_count()
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.len).sum()
    }

    /// The offset at which the segment at `index` ends.
    pub fn end_of(&self, index: usize) -> u64 {
        self.segments
            .get(index + 1)
            .map_or(self.end, |next| next.base)
    }

    /// Writes the first batch, and as many more as its segment has room for. All or nothing.
    pub fn append(
        &mut self,
        disk: &mut dyn Disk,
        batches: &[(BatchHeader, Bytes)],
        segment_bytes: u64,
    ) -> io::Result<Vec<Located>> {
        let first_len = (HEADER_LEN + batches[0].1.len()) as u64;
        let open = (self.segments.back().copied())
            .filter(|last| self.is_last_open && last.len + first_len <= segment_bytes);
        let segment = open.unwrap_or(Segment {
            base: self.end,
            len: 0,
        });

        let (mut position, mut offset, mut placed) = (segment.len, self.end, Vec::new());
        for (header, body) in batches {
            let mut crc = 0;
            header.encode_with(|checked| {
                crc = crc32c::crc32c_append(crc32c::crc32c(checked), body);
                crc
            });
            let batch = Located {
                segment: segment.base,
                position,
                offset,
                header: *header,
                crc,
            };
            if batch.bytes().end > segment_bytes && !placed.is_empty() {
                break;
            }
            (position, offset) = (batch.bytes().end, batch.offsets().end);
            placed.push(batch);
        }
        let headers: Vec<_> = placed.iter().map(Located::encode).collect();
        let parts: Vec<&[u8]> = (headers.iter().zip(batches))
            .flat_map(|(header, (_, body))| [&header[..], &body[..]])
            .collect();

        let path = self.path(segment.base);
        if open.is_none() {
            disk.create(&path)?;
        }
        if let Err(cause) = disk.write(&path, segment.len, &parts) {
            // The batches stay in memory, so a part of them must not be found here later.
            match open {
                Some(_) => self.is_last_open = disk.truncate(&path, segment.len).is_ok(),
                None => drop(disk.remove(&path)),
            }
            return Err(cause);
        }
        let [from, to] = [segment.len, position].map(|at| at - at % WRITE_BEHIND);
        if from < to {
            disk.write_behind(&path, from, to - from);
        }
        if open.is_some() {
            self.segments.pop_back();
        }
        self.segments.push_back(Segment {
            len: position,
            ..segment
        });
        (self.end, self.is_last_open) = (offset, true);
        Ok(placed)
    }

    /// The next unfinished batches at or after `from`, and the offset after them.
    ///
    /// After an error nothing has changed, and `damage` is to be ignored.
    pub fn read(
        &mut self,
        disk: &mut dyn Disk,
        from: u64,
        limit: usize,
        damage: &mut Vec<Damage>,
    ) -> io::Result<(Vec<StoredBatch>, u64)> {
        let mut cursor = self.cursor;
        let mut batches: Vec<StoredBatch> = Vec::new();
        // Batches that were sent come together: what the broker says of one bears on the others.
        while cursor.offset < self.end
            && (batches.len() < limit || batches.last().is_some_and(|it| it.stamp.is_some()))
        {
            let (skipped_from, found) = self.advance(disk, &mut cursor)?;
            let skipped_to = found.map_or(cursor.offset, |batch| batch.offset);
            let records = self
                .position
                .unfinished(skipped_from.offset.max(from)..skipped_to);
            if !records.is_empty() {
                damage.push(Damage {
                    records,
                    segment: skipped_from.segment,
                    bytes: skipped_from.position..found.map_or(cursor.position, |it| it.position),
                });
            }
            if let Some(batch) = found.filter(|batch| batch.offsets().end > from) {
                batches.extend(self.position.remainder(batch));
            }
        }
        self.cursor = cursor;
        Ok((batches, cursor.offset.max(from)))
    }

    /// Moves past the next intact batch, or failing that to the end of a segment or of the queue.
    /// Returns where the search began, and the batch.
    fn advance(
        &self,
        disk: &mut dyn Disk,
        cursor: &mut Cursor,
    ) -> io::Result<(Cursor, Option<Located>)> {
        let mut index = self.segments.partition_point(|it| it.base < cursor.segment);
        if index < self.segments.len() && cursor.offset >= self.end_of(index) {
            index += 1;
        }
        let Some(segment) = self.segments.get(index) else {
            let start = *cursor;
            cursor.offset = self.end;
            return Ok((start, None));
        };
        if segment.base != cursor.segment {
            (cursor.segment, cursor.position, cursor.read_ahead_to) = (segment.base, 0, 0);
        }
        let (start, path) = (*cursor, self.path(segment.base));
        if cursor.position + READ_AHEAD / 2 > cursor.read_ahead_to {
            disk.read_ahead(&path, cursor.position, READ_AHEAD);
            cursor.read_ahead_to = cursor.position + READ_AHEAD;
        }
        let found = (segment.find(disk, &path, cursor.position)?)
            .filter(|it| it.offset >= start.offset && it.offsets().end <= self.end_of(index));
        (cursor.position, cursor.offset) = match found {
            Some(batch) => (batch.bytes().end, batch.offsets().end),
            None => (segment.len, self.end_of(index)),
        };
        Ok((start, found))
    }

    pub fn has_finished_segment(&self) -> bool {
        !self.segments.is_empty() && self.end_of(0) <= self.position.oldest()
    }

    /// Takes the first segment off the queue if nothing in it is waiting.
    pub fn pop_finished_segment(&mut self) -> Option<Segment> {
        self.has_finished_segment()
            .then(|| self.segments.pop_front())?
    }
}
