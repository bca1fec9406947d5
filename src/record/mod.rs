//! Kafka's v2 record batch format: records in, bytes out, and back.

#[forbid(unsafe_code)]
mod codec;
#[forbid(unsafe_code)]
mod decode;
pub(crate) mod encode;
mod header;
mod input;
pub(crate) mod prefetch;
pub(crate) mod varint;

#[doc(no_inline)]
pub use bytes::Bytes;
pub use codec::{Codec, Compression, Compressor};
pub use decode::{DecodedBatch, RecordView};
pub use header::{BatchHeader, HEADER_LEN, Stamp};
pub use input::{Header, Record};

/// The largest batch that this crate builds or decodes, in bytes: just under 256 MiB.
pub const MAX_BATCH_LEN: usize = (1 << 28) - 1;
