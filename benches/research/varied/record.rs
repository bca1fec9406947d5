//! The record format: the library's own types where they are public, and its files where not.

#[path = "../../../src/record/decode.rs"]
mod decode;
#[path = "../../../src/record/encode.rs"]
pub(crate) mod encode;
#[path = "../../../src/record/header.rs"]
mod header;
#[path = "../../../src/record/varint.rs"]
mod varint;

pub use batchwright::record::{Codec, Compressor, Header, MAX_BATCH_LEN, Record};
pub use decode::{DecodedBatch, RecordView};
pub use header::{BatchHeader, HEADER_LEN, Stamp};

mod codec {
    pub fn decompress(_: super::Codec, _: &[u8], _limit: usize) -> batchwright::Result<Vec<u8>> {
        unreachable!("these benchmarks compress nothing")
    }
}
