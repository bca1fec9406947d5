//! Zigzag varints. A 32-bit value has the same bytes as the equal 64-bit one, so one form serves.
//!
//! *Bits* are a value once it is zigzagged. For a size, which cannot be negative, that is twice it.

/// The smallest sizes that take two, three and four bytes.
pub(super) const STEPS: [u32; 3] = [1 << 6, 1 << 13, 1 << 20];
pub(super) const MAX_LEN: u64 = 10;

#[inline(always)]
pub(super) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub(crate) fn len(bits: u64) -> u64 {
    u64::from((bits | 1).ilog2() / 7 + 1)
}

/// As [`len`], and quicker for all but large sizes.
#[inline(always)]
pub(super) fn size_len(size: u64) -> u64 {
    if size < STEPS[1].into() {
        1 + u64::from(size >= STEPS[0].into())
    } else {
        unlikely();
        len(2 * size)
    }
}

/// Keeps the branch that calls it a branch, and out of the way.
#[cold]
#[inline(always)]
pub(super) fn unlikely() {}

/// The bytes of `bits`, lowest first, when they are `len` of them and at most three.
#[inline(always)]
pub(super) fn packed(bits: u64, len: u64) -> u64 {
    // Adding a group of seven bits to itself moves it up by one.
    (bits + (bits & !0x7f) + 2 * (bits & !0x3fff)) | 0x8080 >> (24 - 8 * len)
}

/// As [`packed`], for one or two bytes.
#[inline(always)]
pub(super) fn packed_short(bits: u64) -> u64 {
    bits + (bits & 0x3f80) + (u64::from(bits >= 1 << 7) << 7)
}

/// Writes `bits` at the start of `out` and returns the rest.
#[inline(always)]
pub(crate) fn put(out: &mut [u8], bits: u64) -> &mut [u8] {
    if bits < 1 << 7 {
        out[0] = bits as u8;
        &mut out[1..]
    } else if bits < 1 << 14 {
        out[..2].copy_from_slice(&(packed_short(bits) as u16).to_le_bytes());
        &mut out[2..]
    } else {
        put_long(out, bits)
    }
}

#[cold]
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

/// Reads a value off the front of `input`; `None` if it is cut short or runs past ten bytes.
pub(crate) fn take(input: &mut &[u8]) -> Option<i64> {
    take_bits(input).map(|bits| (bits >> 1) as i64 ^ -((bits & 1) as i64))
}

/// As [`take`], for a value with no sign.
pub(crate) fn take_bits(input: &mut &[u8]) -> Option<u64> {
    let mut bits = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(bits);
        }
    }
    None
}
