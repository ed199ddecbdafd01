//! Fast UTF-8 checks for short strings.
//!
//! They read a fixed number of bytes and mask those that follow the string, since a loop over its length would mostly
//! wait for mispredicted branches.

/// Flattened, the 64 bytes from offset `64 - n` are a mask that keeps the first `n` bytes.
static MASKS: [[u8; 64]; 2] = [[0xff; 64], [0; 64]];

/// Whether the first `length` of `bytes` are UTF-8.
#[inline(always)]
pub(super) fn starts_with_utf8(bytes: &[u8], length: usize) -> bool {
    let is_short_ascii = length <= 16
        && bytes.first_chunk().is_some_and(|chunk| {
            (u128::from_le_bytes(*chunk) & u128::from_le_bytes([0x80; 16])).trailing_zeros() as usize >= 8 * length
        });
    is_short_ascii || is_any_utf8(bytes, length)
}

fn is_any_utf8(bytes: &[u8], length: usize) -> bool {
    if length >= 64 {
        return simdutf8::basic::from_utf8(&bytes[..length]).is_ok();
    }
    // simdutf8 leaves anything under 64 bytes to a byte-by-byte check, which is slower than padding it.
    let mut padded = [0; 64];
    match bytes.first_chunk::<64>() {
        Some(chunk) => {
            let mask = &MASKS.as_flattened()[64 - length..][..64];
            padded = std::array::from_fn(|at| chunk[at] & mask[at]);
        }
        None => padded[..length].copy_from_slice(&bytes[..length]),
    }
    simdutf8::basic::from_utf8(&padded).is_ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_the_standard_check_at_every_length_and_place() {
        for size in [10, 17, 64, 90] {
            for non_ascii in [&b"\xff"[..], "契".as_bytes()] {
                for at in 0..=size - non_ascii.len() {
                    let mut bytes = vec![b'a'; size];
                    bytes[at..][..non_ascii.len()].copy_from_slice(non_ascii);
                    for length in 0..=size {
                        assert_eq!(super::starts_with_utf8(&bytes, length), str::from_utf8(&bytes[..length]).is_ok());
                    }
                }
            }
        }
    }
}
