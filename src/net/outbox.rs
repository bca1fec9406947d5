//! The unwritten part of a request.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::Buf;

use super::transport::Transport;
use crate::sender::Chunk;

/// `IOV_MAX` on Linux, macOS and the BSDs.
const MAX_SLICES: usize = 1024;

/// Each chunk is dropped as soon as it is written, since it may pin pool memory.
pub(super) struct Outbox {
    chunks: VecDeque<Chunk>,
    is_corked: bool,
}

impl Outbox {
    pub fn new(chunks: Vec<Chunk>) -> Self {
        Self {
            chunks: chunks.into(),
            is_corked: false,
        }
    }

    pub fn len(&self) -> usize {
        self.chunks.iter().map(Chunk::len).sum()
    }

    /// Succeeds when the socket has everything, and fails with `WouldBlock` when it is full.
    pub fn write_to(&mut self, transport: &mut Transport) -> io::Result<()> {
        // Or each header between two file ranges would leave as a packet of its own.
        if !self.is_corked
            && self
                .chunks
                .iter()
                .any(|chunk| matches!(chunk, Chunk::File(_)))
        {
            super::sendfile::cork(transport, true)?;
            self.is_corked = true;
        }
        self.drain(transport)?;
        if self.is_corked {
            super::sendfile::cork(transport, false)?;
        }
        Ok(())
    }

    fn drain(&mut self, transport: &mut Transport) -> io::Result<()> {
        loop {
            transport.flush()?;
            self.advance(0);
            let written = match self.chunks.front() {
                None => return Ok(()),
                Some(Chunk::Bytes(_)) => transport.write(&self.slices()),
                Some(Chunk::File(range)) => super::sendfile::send(transport, range),
            };
            match written {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(len) => self.advance(len),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
    }

    fn slices(&self) -> Vec<IoSlice<'_>> {
        let mut slices = Vec::with_capacity(self.chunks.len().min(MAX_SLICES));
        for chunk in self.chunks.iter().take(MAX_SLICES) {
            match chunk {
                Chunk::Bytes(bytes) => slices.push(IoSlice::new(bytes)),
                Chunk::File(_) => break,
            }
        }
        slices
    }

    /// Drops `written` bytes from the front, and any empty chunks that follow.
    fn advance(&mut self, mut written: usize) {
        while let Some(chunk) = self.chunks.front_mut() {
            match chunk {
                Chunk::Bytes(bytes) if written < bytes.len() => return bytes.advance(written),
                Chunk::Bytes(bytes) => written -= bytes.len(),
                Chunk::File(range) if written < range.len => {
                    range.position += written as u64;
                    range.len -= written;
                    return;
                }
                Chunk::File(range) => written -= range.len,
            }
            self.chunks.pop_front();
        }
    }
}
