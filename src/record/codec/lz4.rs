//! LZ4: one frame of independent blocks, since Kafka refuses linked ones.

use std::io::{self, Read};

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

/// The magic number; version 1, independent blocks, no checksums; blocks of up to 64 KiB; and the
/// hash of those two descriptor bytes. The Java client writes the same.
const FRAME_HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const END_MARK: [u8; 4] = [0; 4];
/// Set in a block's length if the block is not compressed.
const STORED: u32 = 1 << 31;
/// Just short of 64 KiB, where the compressor would need a table of twice the size.
const BLOCK_LEN: usize = u16::MAX as usize - 1;

pub(super) struct Lz4(CompressTable);

impl Lz4 {
    pub fn new() -> Self {
        Self(CompressTable::small())
    }
}

impl super::Encoder for Lz4 {
    fn bound(&mut self, len: usize) -> usize {
        // No block ends up longer than its input, but the last needs room for the attempt.
        let attempt = get_maximum_output_size(len.min(BLOCK_LEN));
        FRAME_HEADER.len() + len + 4 * len.div_ceil(BLOCK_LEN) + attempt + END_MARK.len()
    }

    fn encode(&mut self, body: &[u8], output: &mut [u8]) -> io::Result<usize> {
        let mut end = FRAME_HEADER.len();
        output[..end].copy_from_slice(&FRAME_HEADER);
        for block in body.chunks(BLOCK_LEN) {
            let (length, data) = output[end..].split_at_mut(4);
            let len =
                compress_into_with_table(block, data, &mut self.0).map_err(io::Error::other)?;
            let flag = if len < block.len() {
                0
            } else {
                data[..block.len()].copy_from_slice(block);
                STORED
            };
            let len = len.min(block.len());
            length.copy_from_slice(&(len as u32 | flag).to_le_bytes());
            end += 4 + len;
        }
        output[end..][..END_MARK.len()].copy_from_slice(&END_MARK);
        Ok(end + END_MARK.len())
    }
}

pub(super) fn decoder(stream: &[u8]) -> impl Read {
    lz4_flex::frame::FrameDecoder::new(stream)
}
