//! gzip: one ordinary member. libdeflate writes it, as on a whole buffer it beats zlib's family
//! for speed at the same size. flate2 reads it, as that needs no size in advance.

use std::io::{self, Read};

use libdeflater::{CompressionLvl, Compressor};

pub(super) struct Gzip(Compressor);

impl Gzip {
    pub fn new(level: Option<i32>) -> Self {
        let level = level.filter(|level| *level >= 0).map(CompressionLvl::new);
        Self(Compressor::new(
            level.and_then(Result::ok).unwrap_or_default(),
        ))
    }
}

impl super::Encoder for Gzip {
    fn bound(&mut self, len: usize) -> usize {
        self.0.gzip_compress_bound(len)
    }

    fn encode(&mut self, body: &[u8], output: &mut [u8]) -> io::Result<usize> {
        self.0.gzip_compress(body, output).map_err(io::Error::other)
    }
}

pub(super) fn decoder(stream: &[u8]) -> impl Read {
    flate2::bufread::MultiGzDecoder::new(stream)
}
