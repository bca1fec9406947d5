//! The keys and payloads of a run.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use clap::ValueEnum;

use crate::{Outcome, say};

/// Enough that a codec cannot gain from repeats, and little enough to stay in the cache.
const PAYLOAD_BYTES: usize = 4 << 20;

/// Byte strings in one allocation.
pub struct Table {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Table {
    /// Random capital letters, as Kafka's own tool sends.
    pub fn random_payloads(len: usize) -> Self {
        let count = (PAYLOAD_BYTES / len.max(64)).max(1);
        let mut rng = fastrand::Rng::with_seed(0);
        Self {
            bytes: (0..count * len).map(|_| rng.u8(b'A'..=b'Z')).collect(),
            spans: (0..count)
                .map(|index| index * len..(index + 1) * len)
                .collect(),
        }
    }

    /// The lines at the start of a file, none of which may be longer than `max_len`.
    pub fn file_payloads(path: &Path, max_len: usize) -> Outcome<Self> {
        let name = path.display();
        let limit = PAYLOAD_BYTES.max(max_len + 2);
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| format!("cannot read --payload-file {name}: {cause}"))?;
        let is_cut = bytes.len() > limit;
        let (mut spans, mut start) = (Vec::new(), 0);
        for (index, line) in bytes.split(|&byte| byte == b'\n').enumerate() {
            let len = line.strip_suffix(b"\r").unwrap_or(line).len();
            if len > max_len {
                let number = index + 1;
                return Err(format!(
                    "line {number} of {name} is longer than max.request.size ({max_len} bytes)"
                )
                .into());
            }
            let is_whole = !is_cut || start + line.len() < bytes.len();
            if len > 0 && is_whole {
                spans.push(start..start + len);
            }
            start += line.len() + 1;
        }
        if spans.is_empty() {
            return Err(format!("--payload-file {name} has no line with anything in it").into());
        }
        if is_cut {
            say(format_args!(
                "using the first {} lines of {name}",
                spans.len()
            ));
        }
        Ok(Self { bytes, spans })
    }

    /// All entries over and over, starting at entry `first`.
    pub fn cycle(&self, first: u64) -> impl Iterator<Item = &[u8]> {
        let first = (first % self.spans.len() as u64) as usize;
        let spans = self.spans[first..].iter().chain(self.spans.iter().cycle());
        spans.map(|span| &self.bytes[span.clone()])
    }
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Distribution {
    /// No keys
    #[default]
    None,
    /// Each key in turn
    Range,
    /// Any key
    Random,
}

/// The numbers below `range` as decimal text, which is how Kafka's own tool writes keys.
pub struct Keys {
    distribution: Distribution,
    range: u32,
}

impl Keys {
    pub fn new(distribution: Distribution, range: Option<u32>) -> Outcome<Self> {
        if range.is_some() == (distribution == Distribution::None) {
            return Err("--record-key-range goes with --key-distribution range or random: give both or neither".into());
        }
        Ok(Self {
            distribution,
            range: range.unwrap_or(1),
        })
    }

    /// The keys of the records numbered from `first`.
    pub fn starting_at(&self, first: u64) -> KeyCursor<'_> {
        KeyCursor {
            keys: self,
            next: (first % u64::from(self.range)) as u32,
            rng: fastrand::Rng::with_seed(first),
            text: itoa::Buffer::new(),
        }
    }
}

pub struct KeyCursor<'a> {
    keys: &'a Keys,
    next: u32,
    rng: fastrand::Rng,
    /// Writing a number is quicker than finding it in a table that outgrows the cache.
    text: itoa::Buffer,
}

impl KeyCursor<'_> {
    #[inline]
    pub fn next_key(&mut self) -> Option<&[u8]> {
        let Keys {
            distribution,
            range,
        } = self.keys;
        let number = match distribution {
            Distribution::None => return None,
            Distribution::Random => self.rng.u32(..*range),
            Distribution::Range => {
                let after = if self.next + 1 == *range {
                    0
                } else {
                    self.next + 1
                };
                std::mem::replace(&mut self.next, after)
            }
        };
        Some(self.text.format(number).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_wrap_at_the_largest_range() {
        let keys = Keys::new(Distribution::Range, Some(u32::MAX)).unwrap();
        let mut cursor = keys.starting_at(u64::from(u32::MAX) - 1);
        for expected in ["4294967294", "0", "1"] {
            assert_eq!(cursor.next_key(), Some(expected.as_bytes()));
        }
    }

    #[test]
    fn a_large_file_gives_whole_lines_only() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{}\r\n\n", "x".repeat(1000)).repeat(5000)).unwrap();
        let table = Table::file_payloads(file.path(), 1000).unwrap();
        assert!(table.spans.len() < 5000);
        assert!(
            table
                .cycle(7)
                .take(6000)
                .all(|payload| payload == [b'x'; 1000])
        );
        assert!(Table::file_payloads(file.path(), 999).is_err());
    }
}
