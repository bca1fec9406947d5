//! zstd: one ordinary frame, with no dictionary.

use std::io::{self, Read};

use zstd::zstd_safe::{CCtx, compress_bound, get_error_name};

pub(super) struct Zstd {
    context: CCtx<'static>,
    level: i32,
}

impl Zstd {
    pub fn new(level: Option<i32>) -> Self {
        Self {
            context: CCtx::create(),
            level: level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL),
        }
    }
}

impl super::Encoder for Zstd {
    fn bound(&mut self, len: usize) -> usize {
        compress_bound(len)
    }

    fn encode(&mut self, body: &[u8], output: &mut [u8]) -> io::Result<usize> {
        self.context
            .compress(output, body, self.level)
            .map_err(|code| io::Error::other(get_error_name(code)))
    }
}

pub(super) fn decoder(stream: &[u8]) -> io::Result<impl Read> {
    zstd::Decoder::with_buffer(stream)
}
