//! gzip: one ordinary member.

use std::io::{self, Read};

use flate2::{Compress, Compression, FlushCompress, Status};

const WINDOW_BITS: u8 = 15;

pub(super) struct Gzip(Compress);

impl Gzip {
    pub fn new(level: Option<i32>) -> Self {
        let level = level.and_then(|level| u32::try_from(level).ok());
        let level = level.map_or_else(Compression::default, Compression::new);
        Self(Compress::new_gzip(level, WINDOW_BITS))
    }
}

impl super::Encoder for Gzip {
    fn bound(&self, len: usize) -> usize {
        // Level 1 uses fixed codes, which spend up to nine bits on a byte.
        len + len / 8 + len / 64 + 64
    }

    fn encode(&mut self, body: &[u8], output: &mut [u8]) -> io::Result<usize> {
        self.0.reset();
        match self.0.compress(body, output, FlushCompress::Finish)? {
            Status::StreamEnd => Ok(self.0.total_out() as usize),
            Status::Ok | Status::BufError => Err(io::ErrorKind::WriteZero.into()),
        }
    }
}

pub(super) fn decoder(stream: &[u8]) -> impl Read {
    flate2::bufread::MultiGzDecoder::new(stream)
}
