//! The journal: every partition's position, and every topic's partition count.
//!
//! Sharing it lets a round of work on any number of partitions end in one write and one sync. An
//! entry has all that is known of its partition, so whichever entries outlast damage or a power
//! cut, the last of them is a state that the producer was in.
//!
//! Its room is set aside beforehand, so that a full disk does not stop replay: it is two files that
//! are overwritten in place. When one is full, a summary starts the other.
//!
//! Each has a copy, written with it. Nothing else could make up for a damaged entry: without the
//! stamp that a batch was sent under, not even the broker's log can show that it has the batch.
//! Only a summary waits for the copy's sync, so the copy adds a write to a round and no wait.

use std::io;
use std::path::Path;

use bytes::{Buf, BufMut, TryGetError};

use super::disk::Disk;
use super::layout::{self, JOURNALS, ROOT};
use super::position::Position;
use crate::record::Stamp;

/// A generation, which is higher in the file in use, and its checksum.
const HEADER_LEN: usize = 12;
const PARTITION_COUNT: u8 = 1;
const POSITION: u8 = 2;

pub(super) enum Entry<P> {
    PartitionCount(u32),
    Position(u32, P),
}

pub(super) fn get_stamp(input: &mut &[u8]) -> Result<Stamp, TryGetError> {
    Ok(Stamp {
        producer_id: input.try_get_i64()?,
        epoch: input.try_get_i16()?,
        sequence: input.try_get_i32()?,
        transactional: false,
    })
}

impl Entry<&Position> {
    pub fn encode(&self, topic: &str, out: &mut Vec<u8>) {
        let (start, mut body) = (out.len(), Vec::new());
        let (kind, number) = match *self {
            Self::PartitionCount(count) => (PARTITION_COUNT, count),
            Self::Position(partition, position) => {
                encode_position(position, &mut body);
                (POSITION, partition)
            }
        };
        out.extend([kind, topic.len() as u8]);
        out.put_u32(number);
        out.put_u32(body.len() as u32);
        out.put_slice(topic.as_bytes());
        out.put_slice(&body);
        out.put_u32(crc32c::crc32c(&out[start..]));
    }
}

fn encode_position(position: &Position, out: &mut Vec<u8>) {
    out.put_u64(position.synced);
    out.put_u64(position.journalled.covers);
    out.put_u32(position.finished().count() as u32);
    for run in position.finished() {
        out.put_u64(run.start);
        out.put_u64(run.end);
    }
    out.put_u32(position.journalled.stamps.len() as u32);
    for (span, stamp) in &position.journalled.stamps {
        out.put_u64(span.start);
        out.put_u64(span.end);
        out.put_i64(stamp.producer_id);
        out.put_i16(stamp.epoch);
        out.put_i32(stamp.sequence);
    }
    out.put_slice(&position.journalled.sequencer);
}

fn decode_position(mut input: &[u8]) -> Result<Position, TryGetError> {
    let mut position = Position::default();
    (position.synced, position.journalled.covers) = (input.try_get_u64()?, input.try_get_u64()?);
    for _ in 0..input.try_get_u32()? {
        position.finish(input.try_get_u64()?..input.try_get_u64()?);
    }
    for _ in 0..input.try_get_u32()? {
        let span = input.try_get_u64()?..input.try_get_u64()?;
        (position.journalled.stamps).push((span, get_stamp(&mut input)?));
    }
    position.journalled.sequencer = input.into();
    Ok(position)
}

type Decoded<'b> = (&'b str, Entry<Position>);

/// The entry at the start of `bytes` with its topic, and what follows it.
fn decode(bytes: &[u8]) -> Option<(Decoded<'_>, &[u8])> {
    let (&[kind @ (PARTITION_COUNT | POSITION), topic_len], mut rest) =
        bytes.split_first_chunk()?
    else {
        return None;
    };
    let (number, body_len) = (rest.try_get_u32().ok()?, rest.try_get_u32().ok()?);
    let topic = str::from_utf8(rest.split_off(..usize::from(topic_len))?).ok()?;
    let body = rest.split_off(..body_len as usize)?;
    let checked = &bytes[..bytes.len() - rest.len()];
    if !layout::is_topic(topic) || rest.try_get_u32().ok()? != crc32c::crc32c(checked) {
        return None;
    }
    let entry = match kind {
        PARTITION_COUNT => Entry::PartitionCount(number),
        _ => Entry::Position(number, decode_position(body).ok()?),
    };
    Some(((topic, entry), rest))
}

/// Visits in order the entries that are intact in any copy, and skips whatever lies between them.
pub(super) fn scan<'b, T>(
    copies: &'b [Vec<u8>],
    decode: impl Fn(&'b [u8]) -> Option<(T, &'b [u8])>,
    mut visit: impl FnMut(T),
) {
    let (mut at, mut skipped, mut damaged) = (0, 0, 0);
    let end = copies.iter().map(Vec::len).max().unwrap_or(0);
    // No entry starts with a zero, and room that has not been used is nothing else.
    let is_used = |at: &usize| copies.iter().any(|copy| copy.get(*at) > Some(&0));
    while let Some(start) = (at..end).find(is_used) {
        let intact = copies.iter().find_map(|copy| {
            let (entry, after) = decode(copy.get(start..)?)?;
            Some((entry, copy.len() - after.len()))
        });
        if let Some((entry, next)) = intact {
            visit(entry);
            (at, damaged) = (next, skipped);
        } else {
            (at, skipped) = (start + 1, skipped + 1);
        }
    }
    if damaged > 0 {
        tracing::warn!(
            "skipped {damaged} damaged bytes in the spool's journal; records may be repeated"
        );
    }
}

#[derive(Debug, Default)]
pub(super) struct Journal {
    /// The file in use is the one that this chooses.
    generation: u64,
    /// Where the next entry goes; `None` until a summary has started a file.
    end: Option<usize>,
    /// The length of each file.
    room: [[usize; 2]; 2],
    is_unsynced: bool,
}

/// The file of that generation, and its copy.
fn paths(generation: u64) -> [&'static Path; 2] {
    JOURNALS[generation as usize % 2].map(Path::new)
}

/// `None` if the file is missing, or its header is not whole.
fn generation_of(disk: &mut dyn Disk, path: &Path) -> io::Result<Option<u64>> {
    let header = disk.read(path, 0, HEADER_LEN)?;
    let is_whole =
        |(number, crc): &(&[u8; 8], &[u8])| **crc == crc32c::crc32c(*number).to_be_bytes();
    let header = header.split_first_chunk().filter(is_whole);
    Ok(header.map(|(number, _)| u64::from_be_bytes(*number)))
}

impl Journal {
    /// Finds the generation in use, and changes nothing.
    pub fn find(disk: &mut dyn Disk) -> io::Result<Self> {
        let mut journal = Self::default();
        for file in disk.list(Path::new(ROOT))? {
            if let Some(index) = JOURNALS
                .as_flattened()
                .iter()
                .position(|name| *name == file.name)
            {
                journal.room.as_flattened_mut()[index] = file.len as usize;
                let generation = generation_of(disk, Path::new(&file.name))?;
                journal.generation = journal.generation.max(generation.unwrap_or(0));
            }
        }
        Ok(journal)
    }

    /// Visits the intact entries in order.
    pub fn read(
        &self,
        disk: &mut dyn Disk,
        mut visit: impl FnMut(&str, Entry<Position>),
    ) -> io::Result<()> {
        let mut copies = Vec::new();
        for path in paths(self.generation) {
            if generation_of(disk, path)? == Some(self.generation) {
                copies.push(disk.read(path, HEADER_LEN as u64, usize::MAX)?);
            }
        }
        scan(&copies, decode, |(topic, entry)| visit(topic, entry));
        Ok(())
    }

    /// Makes every file at least this long.
    pub fn reserve(&mut self, disk: &mut dyn Disk, bytes: usize) -> io::Result<()> {
        let files = JOURNALS
            .as_flattened()
            .iter()
            .zip(self.room.as_flattened_mut());
        for (name, room) in files.filter(|it| *it.1 < bytes) {
            let (path, len) = (Path::new(name), bytes.next_power_of_two());
            if *room == 0 {
                disk.create(path)?;
                disk.sync_dir(Path::new(ROOT))?;
            }
            disk.write(path, *room as u64, &[&vec![0; len - *room]])?;
            *room = len;
        }
        Ok(())
    }

    /// Writes `entries` or, if they do not fit, the `summary` of the whole state.
    pub fn save(
        &mut self,
        disk: &mut dyn Disk,
        entries: &[u8],
        summary: impl FnOnce() -> Vec<u8>,
    ) -> io::Result<()> {
        let [file, copy] = self.room[self.generation as usize % 2];
        match self
            .end
            .take()
            .filter(|end| end + entries.len() <= file.min(copy))
        {
            Some(end) => {
                if !entries.is_empty() {
                    self.is_unsynced = true;
                    for path in paths(self.generation) {
                        disk.write(path, end as u64, &[entries])?;
                    }
                }
                self.end = Some(end + entries.len());
                Ok(())
            }
            None => self.start_other_file(disk, &summary()),
        }
    }

    /// The header goes last, so that a file is not in use before its summary is whole.
    fn start_other_file(&mut self, disk: &mut dyn Disk, summary: &[u8]) -> io::Result<()> {
        let (generation, end) = (self.generation + 1, HEADER_LEN + summary.len());
        self.reserve(disk, end)?;
        for (path, room) in paths(generation)
            .into_iter()
            .zip(self.room[generation as usize % 2])
        {
            disk.write(path, 0, &[&[0; HEADER_LEN], summary, &vec![0; room - end]])?;
            disk.sync(path)?;
        }
        let number = generation.to_be_bytes();
        for path in paths(generation) {
            disk.write(path, 0, &[&number, &crc32c::crc32c(&number).to_be_bytes()])?;
            disk.sync(path)?;
        }
        (self.generation, self.end, self.is_unsynced) = (generation, Some(end), false);
        Ok(())
    }

    pub fn sync(&mut self, disk: &mut dyn Disk) -> io::Result<()> {
        match std::mem::take(&mut self.is_unsynced) {
            true => (disk.sync(paths(self.generation)[0])).inspect_err(|_| self.end = None),
            false => Ok(()),
        }
    }
}
