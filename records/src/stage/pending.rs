//! A list of offsets as short text, since Kafka keeps 4 KiB of metadata with an offset.

use serde::{Deserialize, Serialize};

/// A digit of the first half ends a number, and one of the second half has more after it.
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const BITS_PER_DIGIT: u32 = 5;
const CONTINUES: i64 = 1 << BITS_PER_DIGIT;

/// Ascending offsets. Each is written as its distance from the one before, lowest digits first.
///
/// Removing an offset never makes the text longer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PendingOffsets(pub Vec<i64>);

impl PendingOffsets {
    /// The length of the text for one distance.
    pub fn digits(distance: i64) -> usize {
        (distance.max(1).ilog2() / BITS_PER_DIGIT + 1) as usize
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<PendingOffsets> for String {
    fn from(PendingOffsets(offsets): PendingOffsets) -> Self {
        let mut text = Self::with_capacity(offsets.len() + 8);
        let mut previous = 0;
        for offset in offsets {
            let mut distance = offset - previous;
            while distance >= CONTINUES {
                text.push(DIGITS[(CONTINUES + distance % CONTINUES) as usize].into());
                distance /= CONTINUES;
            }
            text.push(DIGITS[distance as usize].into());
            previous = offset;
        }
        text
    }
}

impl TryFrom<String> for PendingOffsets {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let mut offsets = Vec::new();
            let mut offset = 0i64;
            let mut shift = 0;
            for byte in text.bytes() {
                let digit = DIGITS.iter().position(|digit| *digit == byte)? as i64;
                offset = offset.checked_add((digit % CONTINUES).checked_mul(2i64.checked_pow(shift)?)?)?;
                if digit < CONTINUES {
                    offsets.push(offset);
                    shift = 0;
                } else {
                    shift += BITS_PER_DIGIT;
                }
            }
            (shift == 0).then_some(Self(offsets))
        };
        parse().ok_or("no list of offsets")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_come_back_and_take_the_predicted_room() {
        let offsets = PendingOffsets(vec![0, 1, 32, 64, 1087, 2111, 1 << 40, i64::MAX]);
        let text = String::from(offsets.clone());
        let distances =
            offsets.0.iter().scan(0, |previous, offset| Some(offset - std::mem::replace(previous, *offset)));
        assert_eq!(text.len(), distances.map(PendingOffsets::digits).sum::<usize>());
        assert_eq!(PendingOffsets::try_from(text), Ok(offsets));
    }

    #[test]
    fn damaged_text_is_refused() {
        for text in ["!", "g", &format!("{}B", "_".repeat(20))] {
            assert!(PendingOffsets::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
