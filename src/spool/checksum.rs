//! The CRC-32C of a batch with a changed header, without its body.
//!
//! A CRC is linear: two messages of one length that differ only at the start have CRCs that differ
//! by the difference of the starts' CRCs times x^(8n), where n bytes follow.

/// Polynomials are bit-reflected, as in the CRC itself: the top bit is x^0.
const POLYNOMIAL: u32 = 0x82F6_3B78;
const X_TO_THE_8: u32 = 1 << 23;

/// x^(8 * 2^i) at index i.
const POWERS: [u32; usize::BITS as usize] = {
    let mut powers = [X_TO_THE_8; usize::BITS as usize];
    let mut i = 1;
    while i < powers.len() {
        powers[i] = multiply(powers[i - 1], powers[i - 1]);
        i += 1;
    }
    powers
};

const fn multiply(mut a: u32, mut b: u32) -> u32 {
    let mut product = 0;
    while a != 0 {
        product ^= b * (a >> 31);
        a <<= 1;
        b = (b >> 1) ^ (POLYNOMIAL * (b & 1));
    }
    product
}

/// Given the `crc` of `old` and `body_len` more bytes, the CRC of `new` and the same bytes.
///
/// `crc32c::crc32c_combine` could do this, but takes longer than checksumming a whole batch.
pub(super) fn with_new_start(crc: u32, old: &[u8], new: &[u8], body_len: usize) -> u32 {
    debug_assert_eq!(old.len(), new.len());
    let difference = crc32c::crc32c(old) ^ crc32c::crc32c(new);
    let shifted = (0..POWERS.len())
        .filter(|bit| body_len >> bit & 1 == 1)
        .fold(difference, |value, bit| multiply(value, POWERS[bit]));
    crc ^ shifted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_checksumming_everything_again() {
        let mut rng = fastrand::Rng::with_seed(1);
        for body_len in (0..70).chain([16_323, 65_536, (1 << 20) + 12_345]) {
            let (mut old, mut new, mut body) = ([0; 40], [0; 40], vec![0; body_len]);
            for bytes in [&mut old[..], &mut new[..], &mut body[..]] {
                rng.fill(bytes);
            }
            let whole = |start: &[u8]| crc32c::crc32c(&[start, &body].concat());
            let derived = with_new_start(whole(&old), &old, &new, body_len);
            assert_eq!(derived, whole(&new), "a body of {body_len} bytes");
        }
    }
}
