//! The shipped record format without the codecs, which share nothing between threads and would
//! bring their own tests along.

#[path = "../src/record/decode.rs"]
mod decode;
#[path = "../src/record/encode.rs"]
pub(crate) mod encode;
#[path = "../src/record/header.rs"]
mod header;
#[path = "../src/record/input.rs"]
mod input;
#[path = "../src/record/varint.rs"]
mod varint;

pub use codec::{Codec, Compressor};
pub use decode::{DecodedBatch, RecordView};
pub use header::{BatchHeader, HEADER_LEN, Stamp};
pub use input::{Header, Record};

pub(crate) const MAX_BATCH_LEN: usize = (1 << 28) - 1;

mod codec {
    use crate::error::Result;

    /// How a body is compressed.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Codec {
        /// It is not.
        None,
        /// Any codec.
        Other,
    }

    impl Codec {
        pub(super) fn from_id(id: u16) -> Option<Self> {
            (id == 0).then_some(Self::None)
        }
    }

    /// There is none, so no body is ever compressed.
    pub enum Compressor {}

    impl Compressor {
        pub(crate) fn codec(&self) -> Codec {
            match *self {}
        }

        pub(crate) fn compress(&mut self, _body: &[u8]) -> Result<&[u8]> {
            match *self {}
        }
    }

    pub(super) fn decompress(_codec: Codec, _body: &[u8], _limit: usize) -> Result<Vec<u8>> {
        unreachable!("no body is ever compressed")
    }
}
