//! Compression of a batch's body, framed as Kafka's consumers expect.

#[cfg(feature = "gzip")]
mod gzip;
#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(test)]
mod tests;
#[cfg(feature = "zstd")]
mod zstd;

use std::fmt;
use std::io::{self, Read};
use std::ops::RangeInclusive;

use crate::error::{Error, ErrorKind, Result};

/// A larger output buffer is given up as soon as a body needs no more than this.
const KEPT_OUTPUT_LEN: usize = 2 << 20;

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
    /// The codec that a batch's attributes number `id`.
    pub fn from_id(id: u16) -> Option<Self> {
        [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd]
            .get(usize::from(id))
            .copied()
    }

    /// The levels that the Java client or librdkafka accepts, or `None` if the codec has no levels.
    fn levels(self) -> Option<RangeInclusive<i32>> {
        match self {
            Self::None | Self::Snappy => None,
            Self::Gzip => Some(-1..=9),
            Self::Lz4 => Some(0..=17),
            Self::Zstd => Some(-131_072..=22),
        }
    }
}

/// The name in `compression.type`, which is also that of the codec's feature.
impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        })
    }
}

/// A codec and its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    /// The codec.
    pub codec: Codec,
    /// The level, or `None` for the codec's default.
    ///
    /// gzip takes 0 to 9, or -1 for its default of 6. zstd takes -131072 to 22, and defaults to 3.
    /// lz4 accepts 0 to 17, but all of them run the one fast compressor, which is what Java's
    /// default level selects: there is no high-compression mode. snappy has no levels.
    pub level: Option<i32>,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        Self { codec, level: None }
    }
}

/// One codec's reusable context.
trait Encoder: Send {
    /// The most that `len` bytes can become.
    fn bound(&mut self, len: usize) -> usize;

    /// Writes a whole stream into `output`, which has room for the bound, and returns its length.
    fn encode(&mut self, body: &[u8], output: &mut [u8]) -> io::Result<usize>;
}

/// Compresses batch bodies, reusing its context and its output buffer.
pub struct Compressor {
    codec: Codec,
    encoder: Option<Box<dyn Encoder>>,
    output: Vec<u8>,
}

impl Compressor {
    /// Fails if the level is out of range or the codec's feature is off.
    pub fn new(compression: impl Into<Compression>) -> Result<Self> {
        let Compression { codec, level } = compression.into();
        if let Some(level) = level {
            check_level(codec, level)?;
        }
        let encoder: Option<Box<dyn Encoder>> = match codec {
            #[cfg(feature = "gzip")]
            Codec::Gzip => Some(Box::new(gzip::Gzip::new(level))),
            #[cfg(feature = "snappy")]
            Codec::Snappy => Some(Box::new(snappy::Snappy::new())),
            #[cfg(feature = "lz4")]
            Codec::Lz4 => Some(Box::new(lz4::Lz4::new())),
            #[cfg(feature = "zstd")]
            Codec::Zstd => Some(Box::new(zstd::Zstd::new(level))),
            _ => None,
        };
        if encoder.is_none() && codec != Codec::None {
            return Err(not_built_in(codec));
        }
        Ok(Self {
            codec,
            encoder,
            output: Vec::new(),
        })
    }

    /// The codec in use.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The compressed form of `body`, which can be the longer of the two.
    pub fn compress(&mut self, body: &[u8]) -> Result<&[u8]> {
        let Some(encoder) = &mut self.encoder else {
            body.clone_into(&mut self.output);
            self.output.shrink_to(KEPT_OUTPUT_LEN);
            return Ok(&self.output);
        };
        let bound = encoder.bound(body.len());
        if self.output.len() < bound || self.output.len() > bound.max(KEPT_OUTPUT_LEN) {
            // Nothing in it is worth copying. The margin spares a slightly larger body the same.
            self.output = vec![0; bound.next_power_of_two().min(KEPT_OUTPUT_LEN).max(bound)];
        }
        match encoder.encode(body, &mut self.output) {
            Ok(len) => Ok(&self.output[..len]),
            Err(cause) => Err(Error::new(
                ErrorKind::Corrupt,
                format!("{} compression failed: {cause}", self.codec),
            )),
        }
    }
}

impl fmt::Debug for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compressor")
            .field("codec", &self.codec)
            .finish_non_exhaustive()
    }
}

/// Fails rather than produce more than `limit` bytes.
pub(super) fn decompress(codec: Codec, body: &[u8], limit: usize) -> Result<Vec<u8>> {
    let decoded = match codec {
        #[cfg(feature = "gzip")]
        Codec::Gzip => Some(read_within(gzip::decoder(body), limit)),
        #[cfg(feature = "snappy")]
        Codec::Snappy => Some(snappy::decode(body, limit)),
        #[cfg(feature = "lz4")]
        Codec::Lz4 => Some(read_within(lz4::decoder(body), limit)),
        #[cfg(feature = "zstd")]
        Codec::Zstd => Some(zstd::decoder(body).and_then(|stream| read_within(stream, limit))),
        _ => (codec == Codec::None).then(|| read_within(body, limit)),
    };
    decoded
        .ok_or_else(|| not_built_in(codec))?
        .map_err(|cause| {
            Error::new(
                ErrorKind::Corrupt,
                format!("the batch's {codec} stream cannot be decoded: {cause}"),
            )
        })
}

fn read_within(stream: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut decoded = Vec::new();
    stream.take(limit as u64 + 1).read_to_end(&mut decoded)?;
    if decoded.len() > limit {
        return Err(over_limit(limit));
    }
    Ok(decoded)
}

fn over_limit(limit: usize) -> io::Error {
    io::Error::other(format!("it holds more than {limit} bytes"))
}

fn check_level(codec: Codec, level: i32) -> Result<()> {
    let message = match codec.levels() {
        Some(levels) if levels.contains(&level) => return Ok(()),
        Some(levels) => format!(
            "compression.{codec}.level must be from {} to {}, not {level}",
            levels.start(),
            levels.end()
        ),
        None => format!("compression.type={codec} has no levels, but level {level} was given"),
    };
    Err(Error::new(ErrorKind::Config, message))
}

fn not_built_in(codec: Codec) -> Error {
    Error::new(
        ErrorKind::Config,
        format!("{codec} compression is not built in: enable batchwright's `{codec}` feature"),
    )
}
