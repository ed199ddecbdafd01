//! Reading a pattern from left to right.

/// Why a pattern is not valid. It quotes nothing, as a computed pattern is a record's value.
pub type PatternError = &'static str;

/// The part of a pattern that has not been read yet.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub rest: &'a str,
}

impl<'a> Input<'a> {
    pub fn next(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let first = letters.next();
        self.rest = letters.as_str();
        first
    }

    /// Skips `prefix` if it comes next.
    pub fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    /// The text before `end`, which is skipped too. Without an `end`, nothing is read.
    pub fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    /// Reads up to `max` digits.
    pub fn digits(&mut self, radix: u32, max: usize) -> &'a str {
        let count = self.rest.chars().take(max).take_while(|letter| letter.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        digits
    }
}
