//! Zigzag varints. A 32-bit value has the same bytes as the equal 64-bit one, so one form serves.

/// Zigzagged values below this are *short*: one or two bytes.
pub(super) const SHORT_END: u64 = 1 << 14;
/// Record indexes below this take at most three bytes.
pub(super) const INDEX_END: u32 = 1 << 20;

#[inline(always)]
pub(super) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// The number of bytes that [`put`] writes.
#[inline(always)]
pub(crate) fn len(value: i64) -> u64 {
    let bits = zigzag(value);
    if bits < SHORT_END {
        short_len(bits)
    } else {
        u64::from(bits.ilog2() / 7 + 1)
    }
}

/// Writes `value` at the start of `out` and returns the rest.
#[inline(always)]
pub(crate) fn put(out: &mut [u8], value: i64) -> &mut [u8] {
    let bits = zigzag(value);
    if bits < 1 << 7 {
        out[0] = bits as u8;
        &mut out[1..]
    } else if bits < SHORT_END {
        out[..2].copy_from_slice(&[bits as u8 | 0x80, (bits >> 7) as u8]);
        &mut out[2..]
    } else {
        put_long(out, bits)
    }
}

#[inline]
fn put_long(out: &mut [u8], mut bits: u64) -> &mut [u8] {
    let mut at = 0;
    while bits >= 0x80 {
        out[at] = bits as u8 | 0x80;
        bits >>= 7;
        at += 1;
    }
    out[at] = bits as u8;
    &mut out[at + 1..]
}

#[inline(always)]
pub(super) fn short_len(bits: u64) -> u64 {
    1 + u64::from(bits >= 1 << 7)
}

/// Writes short, zigzagged `bits` at `at`, and returns where they end. It always stores two
/// bytes, which spares a branch, so the caller must write the byte after them later.
#[inline(always)]
pub(super) fn put_short(out: &mut [u8], at: usize, bits: u64) -> usize {
    let is_long = bits >= 1 << 7;
    // Adding the upper seven bits to themselves moves them up into the second byte.
    let bytes = bits + (bits & 0x3f80) + (u64::from(is_long) << 7);
    out[at..at + 2].copy_from_slice(&(bytes as u16).to_le_bytes());
    at + 1 + usize::from(is_long)
}

#[inline(always)]
pub(super) fn index_len(index: u32) -> u64 {
    let bits = 2 * u64::from(index);
    short_len(bits) + u64::from(bits >= SHORT_END)
}

/// As [`put_short`], for an index below [`INDEX_END`].
#[inline(always)]
pub(super) fn put_index(out: &mut [u8], at: usize, index: u32) -> usize {
    let bits = 2 * u64::from(index);
    if bits < SHORT_END {
        return put_short(out, at, bits);
    }
    let bytes = [
        bits as u8 | 0x80,
        (bits >> 7) as u8 | 0x80,
        (bits >> 14) as u8,
    ];
    out[at..at + 3].copy_from_slice(&bytes);
    at + 3
}

/// Reads a value off the front of `input`; `None` if it is cut short or runs past ten bytes.
pub(crate) fn take(input: &mut &[u8]) -> Option<i64> {
    let mut bits = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((bits >> 1) as i64 ^ -((bits & 1) as i64));
        }
    }
    None
}
