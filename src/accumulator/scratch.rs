//! Where a serialiser writes, before its bytes are appended.
#![forbid(unsafe_code)]

use std::io;

use bytes::BufMut;

use crate::error::{Error, ErrorKind, Result};

const ALWAYS_KEPT: usize = 16 << 10;

/// Why a user's serialiser or framing refuses an item. Any error, or a `&str`, converts to it.
pub type Refusal = Box<dyn std::error::Error + Send + Sync>;

/// A writer's own buffer, which it lends to a serialiser as an [`io::Write`] or, by
/// [`buf`](Self::buf), as a [`BufMut`].
///
/// It is used again for every append, and never holds more than one batch may. What a large item
/// has made it grow by is given back once small ones follow. A serialiser that is slow, fails or panics has touched nothing that is shared.
#[derive(Debug)]
pub struct Scratch {
    bytes: Vec<u8>,
    limit: usize,
    /// Kept here, as a serialiser may ignore the error of a write.
    has_overflowed: bool,
}

impl Scratch {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            bytes: Vec::new(),
            limit,
            has_overflowed: false,
        }
    }

    /// For encoders such as prost's. Its `remaining_mut` is what a batch could still hold,
    /// and, as with any `BufMut`, a `put` of more than that panics.
    #[inline]
    pub fn buf(&mut self) -> impl BufMut {
        let room = self.room();
        (&mut self.bytes).limit(room)
    }

    /// What `serialize` writes, if it succeeds and all of that fits.
    #[inline(always)]
    pub(crate) fn fill<E: Into<Refusal>>(
        &mut self,
        serialize: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<&[u8]> {
        self.bytes.clear();
        self.has_overflowed = false;
        match serialize(self) {
            // Through `buf` it can have grown past the limit, and a later write have used that.
            _ if self.has_overflowed || self.bytes.len() > self.limit => Err(self.too_much()),
            Ok(()) => {
                trim(&mut self.bytes);
                Ok(&self.bytes)
            }
            Err(cause) => Err(refused("the serialiser failed", cause.into())),
        }
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.limit.saturating_sub(self.bytes.len())
    }

    /// It never grows past the limit, so a write that fits the capacity needs no other check.
    #[cold]
    fn grow_for(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() > self.room() {
            return Err(self.overflow());
        }
        let more = bytes.len().max(self.bytes.capacity()).min(self.room());
        self.bytes.reserve_exact(more);
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[cold]
    fn overflow(&mut self) -> io::Error {
        self.has_overflowed = true;
        io::Error::other(self.too_much())
    }

    #[cold]
    fn too_much(&self) -> Error {
        let message = format!(
            "the serialiser wrote more than a batch holds ({} bytes)",
            self.limit
        );
        Error::new(ErrorKind::RecordTooLarge, message)
    }
}

/// Gives back most of a writer's buffer if its item needs little of it.
#[inline(always)]
pub(super) fn trim(bytes: &mut Vec<u8>) {
    if bytes.capacity() > ALWAYS_KEPT && bytes.len() < bytes.capacity() / 16 {
        move_to_small(bytes);
    }
}

/// Shrunk in place, a large allocation would keep a page, or leave a hole that others cannot fill.
#[cold]
fn move_to_small(bytes: &mut Vec<u8>) {
    *bytes = bytes.clone();
}

#[cold]
pub(super) fn refused(what: &str, cause: Refusal) -> Error {
    Error::new(ErrorKind::InvalidRecord, format!("{what}: {cause}")).with_source(cause)
}

impl io::Write for Scratch {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() > self.bytes.capacity() - self.bytes.len() {
            return self.grow_for(bytes);
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
