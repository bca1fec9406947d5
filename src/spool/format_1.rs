//! Reading the journal of format 1, which was one growing file of small entries.

use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::Buf;

use super::disk::Disk;
use super::journal::{get_stamp, scan};
use super::layout::{self, FORMAT_1_JOURNAL};
use crate::record::Stamp;

/// What an entry has after its topic: a number, two offsets and a stamp.
const FIELDS_LEN: usize = 4 + 8 + 8 + 14;

pub(super) enum Entry {
    PartitionCount(u32),
    Synced(u32, u64),
    Finished(u32, Range<u64>),
    Sent(u32, Range<u64>, Stamp),
}

/// The entry at the start of `bytes` with its topic, and what follows it.
fn decode(bytes: &[u8]) -> Option<((&str, Entry), &[u8])> {
    let [kind @ 1..=4, topic_len] = *bytes.first_chunk()? else {
        return None;
    };
    let (entry, rest) = bytes.split_at_checked(2 + usize::from(topic_len) + FIELDS_LEN)?;
    let (crc, rest) = rest.split_first_chunk()?;
    if u32::from_be_bytes(*crc) != crc32c::crc32c(entry) {
        return None;
    }
    let (topic, mut fields) = entry[2..].split_at(topic_len.into());
    let topic = (str::from_utf8(topic).ok()).filter(|it| layout::is_topic(it))?;
    let (number, offsets) = (fields.get_u32(), fields.get_u64()..fields.get_u64());
    let entry = match kind {
        1 => Entry::PartitionCount(number),
        2 => Entry::Synced(number, offsets.end),
        3 => Entry::Finished(number, offsets),
        _ => Entry::Sent(number, offsets, get_stamp(&mut fields).ok()?),
    };
    Some(((topic, entry), rest))
}

/// Visits the intact entries in order.
pub(super) fn read(disk: &mut dyn Disk, mut visit: impl FnMut(&str, Entry)) -> io::Result<()> {
    let bytes = disk.read(Path::new(FORMAT_1_JOURNAL), 0, usize::MAX)?;
    scan(&[bytes], decode, |(topic, entry)| visit(topic, entry));
    Ok(())
}
