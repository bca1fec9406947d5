//! The shipped pool and accumulators, compiled again inside another crate: the loom models, the
//! tests that pause a thread, and the benchmark that switches parts off.
//!
//! That crate re-exports all of this at its root, and supplies `crate::sync`: [`shipped_sync`],
//! with whatever it wants to replace.

#[allow(unused, reason = "some of it is there for the producer")]
#[path = "../src/accumulator/mod.rs"]
pub mod accumulator;
#[path = "../src/pool/mod.rs"]
pub mod pool;
#[allow(unused, reason = "each crate replaces some of it")]
#[path = "../src/sync/mod.rs"]
pub(crate) mod shipped_sync;

/// The library's own types where they are public, and its files where they are not.
#[path = "../src/record"]
pub mod record {
    mod decode;
    pub(crate) mod encode;
    mod header;
    #[allow(dead_code, reason = "some of it is there for the producer")]
    pub(crate) mod prefetch;
    pub(crate) mod varint;

    pub use batchwright::record::{Codec, Compressor, Header, MAX_BATCH_LEN, Record};
    pub use decode::{DecodedBatch, RecordView};
    pub use header::{BatchHeader, HEADER_LEN, Stamp};

    mod codec {
        pub fn decompress(_: super::Codec, _: &[u8], _: usize) -> batchwright::Result<Vec<u8>> {
            unreachable!("nothing is compressed here")
        }
    }
}

pub(crate) mod error {
    pub use batchwright::{Error, ErrorKind, Result};
}

pub(crate) mod time {
    pub use batchwright::Now;
}
