//! A stream as an `io::Write`, for loggers.
#![forbid(unsafe_code)]

use std::time::Duration;
use std::{fmt, io};

use super::batcher::Batcher;
use super::framing::Framing;
use super::stats::Failures;
use super::writer::Writer;
use crate::accumulator::{Accumulator, CasAccumulator};
use crate::error::{ErrorKind, Result};
use crate::sync::Mutex;

/// What an [`IoWriter`] does while the pool is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// It waits for up to this long, and then the write fails.
    Block(Duration),
    /// It drops the item, and the write succeeds.
    Drop,
}

/// One stream as an [`io::Write`], from [`Batcher::io_writer`]. Each `write` or `write!` is one item, so
/// lines from different threads never mix. A write that is not accepted is counted in
/// [`dropped_items`](super::Stats::dropped_items).
///
/// A reference to it writes too, so `Arc<IoWriter>` is a writer for `tracing-subscriber`.
///
/// `flush` makes every batch ready. With [`WhenFull::Block`] it also waits for them, as long as a write
/// would, and fails if any of the batcher's items has failed since the last flush.
pub struct IoWriter<F, T = (), A: Accumulator = CasAccumulator> {
    batcher: Batcher<F, T, A>,
    /// It only keeps the stream, since appends by name need no `&mut`.
    keeper: Writer<F, T, A>,
    when_full: WhenFull,
    reported: Mutex<Failures>,
}

impl<F: Framing, T, A: Accumulator> Batcher<F, T, A> {
    /// One stream as an [`io::Write`], usually of a batcher whose framing is [`Verbatim`](super::Verbatim).
    pub fn io_writer(&self, stream: &str, when_full: WhenFull) -> Result<IoWriter<F, T, A>> {
        Ok(IoWriter {
            batcher: self.clone(),
            keeper: self.writer(stream)?,
            when_full,
            reported: Mutex::new(self.shared.figures.failures()),
        })
    }
}

impl<F: Framing, T, A: Accumulator> io::Write for &IoWriter<F, T, A> {
    #[inline]
    fn write(&mut self, item: &[u8]) -> io::Result<usize> {
        let (batcher, stream) = (&self.batcher, self.keeper.stream());
        let appended = match self.when_full {
            _ if item.is_empty() => return Ok(0),
            WhenFull::Block(timeout) => batcher.append(stream, item, timeout).map(drop),
            WhenFull::Drop => batcher.try_append(stream, item).map(drop),
        };
        if let Err(error) = appended {
            batcher.shared.figures.counts.dropped_items.add(1);
            if (self.when_full, error.kind()) != (WhenFull::Drop, ErrorKind::PoolFull) {
                return Err(error.into());
            }
        }
        Ok(item.len())
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.write(&Vec::from_iter(
            parts.iter().flat_map(|part| part.iter().copied()),
        ))
    }

    fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
        self.write_all(fmt::format(text).as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flush = self.batcher.flush();
        if let WhenFull::Block(timeout) = self.when_full {
            flush.wait(timeout)?;
            (self.batcher.shared.figures).report(&mut self.reported.lock())?;
        }
        Ok(())
    }
}

impl<F: Framing, T, A: Accumulator> io::Write for IoWriter<F, T, A> {
    fn write(&mut self, item: &[u8]) -> io::Result<usize> {
        (&*self).write(item)
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        (&*self).write_vectored(parts)
    }

    fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
        (&*self).write_fmt(text)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self).flush()
    }
}

impl<F: Framing, T, A: Accumulator> fmt::Debug for IoWriter<F, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IoWriter")
            .field("stream", &self.keeper.stream())
            .field("when_full", &self.when_full)
            .finish_non_exhaustive()
    }
}
