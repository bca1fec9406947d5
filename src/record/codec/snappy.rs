//! Snappy in xerial framing, as the Java client writes it: a header, then length-prefixed blocks.

use std::io;

use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

/// The magic bytes, the version, and the oldest version that can read the stream.
const HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const MAGIC_LEN: usize = 8;
const BLOCK_LEN: usize = 32 << 10;
/// At best, three bytes of a block stand for 64.
const MAX_EXPANSION: usize = 22;

pub(super) struct Snappy(Encoder);

impl Snappy {
    pub fn new() -> Self {
        Self(Encoder::new())
    }
}

impl super::Encoder for Snappy {
    fn bound(&mut self, len: usize) -> usize {
        HEADER.len() + len.div_ceil(BLOCK_LEN) * (4 + max_compress_len(len.min(BLOCK_LEN)))
    }

    fn encode(&mut self, body: &[u8], output: &mut [u8]) -> io::Result<usize> {
        let mut end = HEADER.len();
        output[..end].copy_from_slice(HEADER);
        for block in body.chunks(BLOCK_LEN) {
            let (length, data) = output[end..].split_at_mut(4);
            let len = self.0.compress(block, data)?;
            length.copy_from_slice(&(len as u32).to_be_bytes());
            end += 4 + len;
        }
        Ok(end)
    }
}

/// Reads xerial framing, or the one bare block that librdkafka and franz-go write.
pub(super) fn decode(stream: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut decoded = Vec::new();
    if !stream.starts_with(&HEADER[..MAGIC_LEN]) {
        decode_block(stream, &mut decoded, limit)?;
        return Ok(decoded);
    }
    let truncated = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let mut rest = stream.get(HEADER.len()..).ok_or_else(truncated)?;
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk().ok_or_else(truncated)?;
        let len = u32::from_be_bytes(*length) as usize;
        let (block, after) = after.split_at_checked(len).ok_or_else(truncated)?;
        decode_block(block, &mut decoded, limit)?;
        rest = after;
    }
    Ok(decoded)
}

fn decode_block(block: &[u8], decoded: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let (start, len) = (decoded.len(), decompress_len(block)?);
    if len > limit - start {
        return Err(super::over_limit(limit));
    }
    if len / MAX_EXPANSION > block.len() {
        return Err(io::Error::other("a block claims more than it can hold"));
    }
    decoded.resize(start + len, 0);
    Decoder::new().decompress(block, &mut decoded[start..])?;
    Ok(())
}
