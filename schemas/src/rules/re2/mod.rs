//! The patterns of CEL's `matches`, which are RE2 as Go's regexp reads it.
//!
//! The `regex` crate runs them, but it reads the same text differently: its `\d` and `\w` are Unicode, `&&` in a class
//! is an operator, and `\<` is a word boundary. So a pattern is first translated to a form with one meaning.

mod class;
mod escape;
mod translate;

use regex::{Regex, RegexBuilder};

const MAX_PATTERN_BYTES: usize = 64 << 10;
/// Room for a Unicode class that is repeated 1,000 times, which is the most that RE2 allows.
const MAX_COMPILED_BYTES: usize = 128 << 20;

/// Why a pattern is not valid. It quotes nothing, as a computed pattern is a record's value.
pub(super) type Invalid = &'static str;

/// A pattern in the `regex` crate's syntax.
pub(super) struct Translated {
    text: String,
    pub size: Size,
}

/// What a pattern holds once its repetitions are written out.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// Characters, classes, anchors and groups. A search may try each of them at each byte.
    pub items: usize,
    /// The time and memory that it takes to compile, where one ASCII character is 1.
    pub weight: usize,
}

impl Size {
    const ONE_ITEM: Self = Self { items: 1, weight: 1 };
    /// A class such as `.` or `[^a]`, whose characters take one to four bytes.
    const WIDE_CLASS: Self = Self { items: 1, weight: 10 };
    const UNICODE_CLASS: Self = Self { items: 1, weight: 250 };

    fn plus(self, other: Self) -> Self {
        Self { items: self.items.saturating_add(other.items), weight: self.weight.saturating_add(other.weight) }
    }

    fn times(self, count: usize) -> Self {
        Self { items: self.items.saturating_mul(count), weight: self.weight.saturating_mul(count) }
    }
}

impl Translated {
    pub fn new(pattern: &str) -> Result<Self, Invalid> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err("it is longer than 64 KiB");
        }
        translate::translate(pattern)
    }

    pub fn compile(&self) -> Result<Regex, Invalid> {
        let compiled = RegexBuilder::new(&self.text).size_limit(MAX_COMPILED_BYTES).build();
        compiled.map_err(|_| "it is too large, or its groups nest too deeply")
    }
}

pub(super) fn compile(pattern: &str) -> Result<Regex, Invalid> {
    Translated::new(pattern)?.compile()
}

/// The part of a pattern that has not been read yet.
struct Input<'a>(&'a str);

impl<'a> Input<'a> {
    fn next(&mut self) -> Option<char> {
        let mut letters = self.0.chars();
        let first = letters.next();
        self.0 = letters.as_str();
        first
    }

    /// Skips `prefix` if it comes next.
    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    /// The text before `end`, which is skipped too. Without an `end`, nothing is read.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.0.split_once(end)?;
        self.0 = rest;
        Some(before)
    }

    /// Up to `max` digits.
    fn digits(&mut self, radix: u32, max: usize) -> &'a str {
        let count = self.0.chars().take(max).take_while(|letter| letter.is_digit(radix)).count();
        let (digits, rest) = self.0.split_at(count);
        self.0 = rest;
        digits
    }
}
