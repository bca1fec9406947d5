//! Zigzag varints. A 32-bit value has the same bytes as the equal 64-bit one, so one form serves.

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// The number of bytes that [`put`] writes.
#[inline(always)]
pub(crate) fn len(value: i64) -> u64 {
    let bits = zigzag(value);
    if bits < 1 << 14 {
        1 + u64::from(bits >= 1 << 7)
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
    } else if bits < 1 << 14 {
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
