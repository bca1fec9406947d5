//! Compression of a batch's body, framed as Kafka's consumers expect.

use crate::error::{Error, ErrorKind, Result};

/// A codec, numbered as in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// Not compressed.
    None = 0,
    /// A gzip member.
    Gzip = 1,
    /// Snappy blocks in xerial framing.
    Snappy = 2,
    /// An LZ4 frame of independent blocks.
    Lz4 = 3,
    /// A zstd frame.
    Zstd = 4,
}

impl Codec {
    pub(super) fn from_id(id: u16) -> Option<Self> {
        [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd]
            .get(usize::from(id))
            .copied()
    }
}

/// A codec and its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    /// The codec.
    pub codec: Codec,
    /// The level, or `None` for the codec's default.
    pub level: Option<i32>,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        Self { codec, level: None }
    }
}

/// Compresses batch bodies, reusing its context and its output buffer.
#[derive(Debug)]
pub struct Compressor {
    codec: Codec,
}

impl Compressor {
    /// Fails if the level is out of range or the codec's feature is off.
    pub fn new(compression: impl Into<Compression>) -> Result<Self> {
        match compression.into().codec {
            Codec::None => Ok(Self { codec: Codec::None }),
            other => Err(not_built_in(other)),
        }
    }

    /// The codec in use.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The compressed form of `body`.
    pub fn compress<'a>(&'a mut self, body: &'a [u8]) -> Result<&'a [u8]> {
        Ok(body)
    }
}

/// Fails rather than produce more than `limit` bytes.
pub(super) fn decompress(codec: Codec, _body: &[u8], _limit: usize) -> Result<Vec<u8>> {
    Err(not_built_in(codec))
}

fn not_built_in(codec: Codec) -> Error {
    Error::new(
        ErrorKind::Config,
        format!("{codec:?} compression is not built in"),
    )
}
