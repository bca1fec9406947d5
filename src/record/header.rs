//! The 61 bytes in front of a batch's records.

use bytes::Buf;

use super::{Codec, MAX_BATCH_LEN};
use crate::error::{Error, ErrorKind, Result};

/// The size of a batch header, in bytes.
pub const HEADER_LEN: usize = 61;

/// The base offset and the length field, which the length does not count.
const PREFIX_LEN: usize = 12;
const CRC_AT: usize = 17;
/// The checksum covers everything from here to the end of the batch.
const CHECKED_FROM: usize = 21;
const MAGIC: u8 = 2;
const CODEC_MASK: u16 = 0x07;
const TRANSACTIONAL: u16 = 0x10;

/// The identity by which a broker recognises a repeated batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// The id from `InitProducerId`.
    pub producer_id: i64,
    /// The producer's epoch.
    pub epoch: i16,
    /// The sequence number of the batch's first record.
    pub sequence: i32,
    /// Whether the batch is part of a transaction.
    pub transactional: bool,
}

impl Stamp {
    /// The stamp of a producer that is not idempotent.
    pub const NONE: Self = Self {
        producer_id: -1,
        epoch: -1,
        sequence: -1,
        transactional: false,
    };
}

/// The fields of a batch header that a producer chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    /// How the body is compressed.
    pub codec: Codec,
    /// The number of records, at least one.
    pub record_count: u32,
    /// The first record's timestamp.
    pub base_timestamp: i64,
    /// The largest timestamp of any record.
    pub max_timestamp: i64,
    /// The producer's identity.
    pub stamp: Stamp,
    /// The size of what follows the header, in bytes.
    pub body_len: usize,
}

impl BatchHeader {
    /// The header's bytes, with the checksum over `body`.
    ///
    /// # Panics
    /// If `body` is not `body_len` bytes long.
    pub fn encode(&self, body: &[u8]) -> [u8; HEADER_LEN] {
        assert_eq!(body.len(), self.body_len, "the body of another batch");
        // With wide carry-less multiplication this is twice as fast as `crc32c`, which verifies.
        self.encode_with(|checked| {
            let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
            digest.update(checked);
            digest.update(body);
            digest.finalize() as u32
        })
    }

    /// Writes the header in front of the body that `batch` already holds.
    pub(crate) fn write_into(&self, batch: &mut [u8]) {
        assert_eq!(
            batch.len(),
            HEADER_LEN + self.body_len,
            "the body of another batch"
        );
        batch[..HEADER_LEN].copy_from_slice(&self.encode_with(|_| 0));
        let crc = crc_fast::crc32_iscsi(&batch[CHECKED_FROM..]);
        batch[CRC_AT..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
    }

    /// The header's bytes; `checksum` gets the part of them that the checksum covers.
    #[inline(always)]
    pub(crate) fn encode_with(&self, checksum: impl FnOnce(&[u8]) -> u32) -> [u8; HEADER_LEN] {
        let attributes = self.codec as u16 | (TRANSACTIONAL * u16::from(self.stamp.transactional));
        let (mut bytes, mut at) = ([0; HEADER_LEN], 0);
        let mut put = |field: &[u8]| {
            bytes[at..at + field.len()].copy_from_slice(field);
            at += field.len();
        };
        put(&[0; 8]); // The base offset and the leader epoch are the broker's to set.
        put(&((HEADER_LEN - PREFIX_LEN + self.body_len) as u32).to_be_bytes());
        put(&(-1i32).to_be_bytes());
        put(&[MAGIC]);
        put(&[0; CHECKED_FROM - CRC_AT]);
        put(&attributes.to_be_bytes());
        put(&self.record_count.wrapping_sub(1).to_be_bytes());
        put(&self.base_timestamp.to_be_bytes());
        put(&self.max_timestamp.to_be_bytes());
        put(&self.stamp.producer_id.to_be_bytes());
        put(&self.stamp.epoch.to_be_bytes());
        put(&self.stamp.sequence.to_be_bytes());
        put(&self.record_count.to_be_bytes());
        let crc = checksum(&bytes[CHECKED_FROM..]);
        bytes[CRC_AT..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
        bytes
    }

    /// Reads the header at the start of `bytes`, and the checksum that it states, unverified.
    pub fn parse(bytes: &[u8]) -> Result<(Self, u32)> {
        let mut input = bytes
            .get(..HEADER_LEN)
            .ok_or_else(|| corrupt("its header is cut short"))?;
        let _base_offset = input.get_i64();
        let length = input.get_u32() as usize;
        let _leader_epoch = input.get_i32();
        if input.get_u8() != MAGIC {
            return Err(corrupt("it is not in format version 2"));
        }
        if !(HEADER_LEN - PREFIX_LEN..=MAX_BATCH_LEN - PREFIX_LEN).contains(&length) {
            return Err(corrupt("its length is out of range"));
        }
        let crc = input.get_u32();
        let attributes = input.get_u16();
        let last_offset_delta = input.get_i32();
        let header = Self {
            codec: Codec::from_id(attributes & CODEC_MASK)
                .ok_or_else(|| corrupt("its codec is unknown"))?,
            base_timestamp: input.get_i64(),
            max_timestamp: input.get_i64(),
            stamp: Stamp {
                producer_id: input.get_i64(),
                epoch: input.get_i16(),
                sequence: input.get_i32(),
                transactional: attributes & TRANSACTIONAL != 0,
            },
            record_count: input.get_u32(),
            body_len: length + PREFIX_LEN - HEADER_LEN,
        };
        if last_offset_delta < 0 || header.record_count != last_offset_delta as u32 + 1 {
            return Err(corrupt("its record count disagrees with its last offset"));
        }
        Ok((header, crc))
    }

    /// Reads the header of `batch`, which is one whole batch, and checks its length and checksum.
    pub fn verify(batch: &[u8]) -> Result<Self> {
        let (header, crc) = Self::parse(batch)?;
        if batch.len() != HEADER_LEN + header.body_len {
            return Err(corrupt("its size differs from the length in its header"));
        }
        if crc32c::crc32c(&batch[CHECKED_FROM..]) != crc {
            return Err(corrupt("its checksum does not match"));
        }
        Ok(header)
    }
}

pub(super) fn corrupt(cause: &str) -> Error {
    Error::new(ErrorKind::Corrupt, format!("invalid record batch: {cause}"))
}
