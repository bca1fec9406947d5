//! A batcher's limits.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::framing::{Framing, Room};
use crate::accumulator::Settings;
use crate::accumulator::format::{Bounds, MAX_COUNT};
use crate::error::{Error, ErrorKind, Result};

/// In bytes.
const LONGEST_NAME: usize = 1024;

/// When a batch is ready, and what the streams may hold.
///
/// ```
/// let limits = batchwright::accumulator::framed::Limits {
///     batch_items: 500,
///     ..Default::default()
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// No batch is larger, header and trailer included, and an item that cannot fit is refused.
    /// Default 1 MiB; at most the pool's budget, and just under 256 MiB.
    ///
    /// A batch starts small, and grows as it fills.
    pub batch_bytes: usize,
    /// No batch has more items. Default and most 40,000,000.
    pub batch_items: u32,
    /// How long a part-filled batch waits for more items. Default 5 ms.
    pub linger: Duration,
    /// How many streams may have an item, a writer or a quota of their own at once. Another is refused
    /// as [`TooManyStreams`](ErrorKind::TooManyStreams). Default 100,000.
    pub streams: usize,
    /// How many streams with none of those are remembered, to spare making them again. Default 1,024.
    pub idle_streams: usize,
    /// The [quota](super::Batcher::set_quota) of a stream that has none of its own. By default there is none.
    pub stream_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let settings = Settings::default();
        Self {
            batch_bytes: settings.max_request_size,
            batch_items: MAX_COUNT,
            linger: settings.linger,
            streams: 100_000,
            idle_streams: 1024,
            stream_bytes: usize::MAX,
        }
    }
}

impl Limits {
    /// Those of a new stream's batches, unless it cannot be added.
    pub(super) fn bounds(&self, framing: &impl Framing, stream: &str) -> Result<Bounds> {
        if stream.len() > LONGEST_NAME {
            let (start, len) = (String::from_iter(stream.chars().take(60)), stream.len());
            let message = format!(
                "the stream's name has {len} bytes, and the limit is {LONGEST_NAME}: it starts {start:?}"
            );
            return Err(Error::new(ErrorKind::InvalidTopic, message));
        }
        let (Room { header, trailer }, batch_bytes) = (framing.room(stream), self.batch_bytes);
        let fault = if self.batch_items == 0 {
            "batch_items is 0".into()
        } else if header.saturating_add(trailer) >= batch_bytes {
            format!(
                "it has {batch_bytes} bytes, and the framing keeps {header} for its header and {trailer} for its trailer"
            )
        } else {
            return Ok(Bounds {
                header_len: header,
                trailer_len: trailer,
                max_count: self.batch_items.min(MAX_COUNT),
            });
        };
        Err(Error::new(
            ErrorKind::Config,
            format!("no item fits in a batch: {fault}"),
        ))
    }
}
