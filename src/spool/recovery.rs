//! Finding out what a directory holds. Only each partition's last segment is read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::Disk;
use super::format_1;
use super::journal::{Entry, Journal};
use super::layout::{
    self, CLUSTER_ID, FORMAT, FORMAT_1_JOURNAL, JOURNALS, RESERVE, ROOT, SET_ASIDE,
};
use super::position::Position;
use super::queue::Queue;
use super::segment::Segment;
use super::{PartitionKey, error};
use crate::error::Result;

const FORMAT_NAME: &str = "batchwright spool format ";

/// The versions that this release reads. It writes the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    One,
    Two,
}

/// Everything that the spool knows, apart from the records.
#[derive(Debug, Default)]
pub(super) struct State {
    pub cluster_id: Option<String>,
    pub partition_counts: BTreeMap<Arc<str>, u32>,
    /// A queue outlives its segments, so that its offsets are never reused.
    pub queues: BTreeMap<PartitionKey, Queue>,
}

/// A segment that ends in an interrupted write, and the length of what is whole.
pub(super) type TornTail = (PathBuf, u64);

/// `None` if the directory has no format file. Fails if it has one that this release cannot read.
pub(super) fn find_format(disk: &mut dyn Disk, dir: &Path) -> Result<Option<Format>> {
    let text = disk.read(Path::new(FORMAT), 0, 100).map_err(error)?;
    let dir = dir.display();
    match String::from_utf8_lossy(&text)
        .trim_end()
        .strip_prefix(FORMAT_NAME)
    {
        Some("1") => Ok(Some(Format::One)),
        Some("2") => Ok(Some(Format::Two)),
        Some(other) => Err(error(format!(
            "{dir} is a spool of format version {}; this release reads versions 1 and 2",
            other.escape_debug()
        ))),
        None if text.is_empty() => Ok(None),
        None => Err(error(format!(
            "{dir} has a file `{FORMAT}` that is not a spool's"
        ))),
    }
}

/// Makes a directory a spool, unless that would overwrite or adopt someone else's files.
pub(super) fn format(disk: &mut dyn Disk, dir: &Path) -> Result<()> {
    for entry in disk.list(Path::new(ROOT)).map_err(error)? {
        let (dir, name) = (dir.display(), entry.name.as_str());
        if [CLUSTER_ID, FORMAT_1_JOURNAL, RESERVE, SET_ASIDE].contains(&name)
            || JOURNALS.as_flattened().contains(&name)
            || name.ends_with(layout::TOPIC_SUFFIX)
        {
            return Err(error(format!(
                "{dir} holds `{name}`, but no `{FORMAT}` file to show that it is a spool"
            )));
        }
    }
    write_format(disk).map_err(error)
}

/// Says that the directory is of format 2. One of format 1 must have its new journal first.
pub(super) fn write_format(disk: &mut dyn Disk) -> io::Result<()> {
    disk.replace(Path::new(FORMAT), format!("{FORMAT_NAME}2\n").as_bytes())?;
    disk.remove(Path::new(FORMAT_1_JOURNAL))
}

impl State {
    /// Changes nothing on disk. The state is as it will be once the torn tails are cut off.
    pub fn read(disk: &mut dyn Disk, format: Format) -> io::Result<(Self, Vec<TornTail>)> {
        let mut state = Self::default();
        let cluster_id = disk.read(Path::new(CLUSTER_ID), 0, usize::MAX)?;
        state.cluster_id = (!cluster_id.is_empty())
            .then(|| String::from_utf8_lossy(&cluster_id).trim_end().to_owned());

        match format {
            Format::One => format_1::read(disk, |topic, entry| state.apply_format_1(topic, entry))?,
            Format::Two => Journal::find(disk)?.read(disk, |topic, entry| match entry {
                Entry::PartitionCount(count) => {
                    state.partition_counts.insert(topic.into(), count);
                }
                Entry::Position(partition, position) => {
                    *state.position(topic, partition) = position
                }
            })?,
        }
        for key in layout::partitions_in(disk, ROOT)? {
            let queue = state.queue(&key);
            let mut segments: Vec<_> = (disk.list(queue.dir())?.into_iter())
                .filter(|file| !file.is_dir)
                .filter_map(|file| Some((layout::parse_segment_name(&file.name)?, file.len)))
                .map(|(base, len)| Segment { base, len })
                .collect();
            segments.sort_by_key(|segment| segment.base);
            queue.segments = segments.into();
        }
        let mut torn_tails = Vec::new();
        for queue in state.queues.values_mut() {
            find_end(disk, queue, &mut torn_tails)?;
        }
        Ok((state, torn_tails))
    }

    /// The topic's name must be a legal one.
    pub fn queue(&mut self, key: &PartitionKey) -> &mut Queue {
        self.queues
            .entry(key.clone())
            .or_insert_with(|| Queue::new(key))
    }

    fn position(&mut self, topic: &str, partition: u32) -> &mut Position {
        let topic = topic.into();
        &mut self.queue(&PartitionKey { topic, partition }).position
    }

    fn apply_format_1(&mut self, topic: &str, entry: format_1::Entry) {
        use format_1::Entry::{Finished, PartitionCount, Sent, Synced};
        match entry {
            PartitionCount(count) => _ = self.partition_counts.insert(topic.into(), count),
            Synced(partition, end) => self.position(topic, partition).synced = end,
            Finished(partition, offsets) => {
                self.position(topic, partition)
                    .restamp(offsets.clone(), None);
                self.position(topic, partition).finish(offsets);
            }
            Sent(partition, span, stamp) => {
                self.position(topic, partition).restamp(span, Some(stamp))
            }
        }
    }

    /// A journal that says all of this and no more.
    pub fn summary(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (topic, count) in &self.partition_counts {
            Entry::PartitionCount(*count).encode(topic, &mut out);
        }
        for (PartitionKey { topic, partition }, Queue { position, .. }) in &self.queues {
            Entry::Position(*partition, position).encode(topic, &mut out);
        }
        out
    }
}

/// Only what was never synced can be torn. Anything else that is amiss is left for the reader,
/// which sets it aside and reports it.
fn find_end(
    disk: &mut dyn Disk,
    queue: &mut Queue,
    torn_tails: &mut Vec<TornTail>,
) -> io::Result<()> {
    let synced = queue.position.synced;
    if let Some(first) = queue
        .segments
        .front()
        .filter(|_| queue.position.horizon() == 0)
    {
        // The journal has lost this partition. Segments are deleted only once they are finished.
        queue.position.finish(0..first.base);
    }
    while let Some(mut last) = queue.segments.pop_back() {
        let path = queue.path(last.base);
        let (mut position, mut end) = (0, last.base);
        while let Some(batch) = last.find(disk, &path, position)? {
            (position, end) = (batch.bytes().end, batch.offsets().end);
        }
        if last.len == 0 || position < last.len {
            if last.len == 0 || (end >= synced && last.is_torn_at(disk, &path, position)?) {
                last.len = position;
                torn_tails.push((path, position));
            } else {
                // However many records the damaged bytes held, it was at least one.
                end += 1;
            }
        }
        if last.len > 0 {
            queue.segments.push_back(last);
            queue.end = end;
            break;
        }
    }
    // A power cut can keep the journal's word of unsynced records and lose the records.
    let found = queue.end.max(synced);
    queue.end = found.max(queue.position.horizon());
    queue.position.finish(found..queue.end);
    Ok(())
}
