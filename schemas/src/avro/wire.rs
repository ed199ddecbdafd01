//! Avro's binary encoding of numbers and byte strings.

/// Why bytes are not Avro. Each text says what was needed.
pub(crate) type Malformed = &'static str;

pub(crate) const TRUNCATED: Malformed = "needs more bytes than the record has left";

/// A position in a datum.
pub(crate) struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn int(&mut self) -> Result<i64, Malformed> {
        self.number(32)
    }

    #[inline(always)]
    pub fn long(&mut self) -> Result<i64, Malformed> {
        self.number(64)
    }

    #[inline(always)]
    fn number(&mut self, bits: u32) -> Result<i64, Malformed> {
        let zigzag = match self.bytes.get(self.at) {
            Some(&byte) if byte < 0x80 => {
                self.at += 1;
                u64::from(byte)
            }
            _ => {
                let (zigzag, length) = read_varint(&self.bytes[self.at..], bits)?;
                self.at += length;
                zigzag
            }
        };
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        let taken = self.bytes[self.at..].get(..length).ok_or(TRUNCATED)?;
        self.at += length;
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| TRUNCATED)
    }

    /// Reads a length, and then that many bytes.
    #[inline(always)]
    pub fn sized(&mut self) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(self.long()?).map_err(|_| "needs a length that is not negative")?;
        self.take(length)
    }
}

/// The zigzag value and the length of the variable-length number at the start of `bytes`.
#[inline]
fn read_varint(bytes: &[u8], bits: u32) -> Result<(u64, usize), Malformed> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        let shift = 7 * index as u32;
        // In the last byte that the type has room for, this also refuses a continuation bit.
        if shift + 7 > bits && byte >> (bits - shift) != 0 {
            return Err(if bits == 32 {
                "needs an int: at most 32 bits in at most 5 bytes"
            } else {
                "needs a long: at most 64 bits in at most 10 bytes"
            });
        }
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((value, index + 1));
        }
    }
    Err(TRUNCATED)
}

pub(crate) fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub(crate) fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}
