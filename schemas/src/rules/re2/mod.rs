//! The patterns of CEL's `matches`, which are RE2 as Go's regexp reads it.
//!
//! The `regex` crate runs them, but it reads the same text differently: its `\d` and `\w` are Unicode, `&&` in a class
//! is an operator, and `\<` is a word boundary. So a pattern is first translated to a form with one meaning.

mod class;
mod escape;
mod input;
mod size;
mod translate;

use regex::{Regex, RegexBuilder};

pub(super) use input::PatternError;
pub(super) use size::Size;

const MAX_PATTERN_BYTES: usize = 64 << 10;
/// Room for a Unicode class that is repeated 1,000 times, which is the most that RE2 allows.
const MAX_COMPILED_BYTES: usize = 128 << 20;

/// A pattern in the `regex` crate's syntax.
pub(super) struct Translated {
    text: String,
    pub size: Size,
}

impl Translated {
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err("it is longer than 64 KiB");
        }
        let (text, size) = translate::translate(pattern)?;
        Ok(Self { text, size })
    }

    pub fn compile(&self) -> Result<Regex, PatternError> {
        let compiled = RegexBuilder::new(&self.text).size_limit(MAX_COMPILED_BYTES).build();
        compiled.map_err(|_| "it is too large, or its groups nest too deeply")
    }
}

pub(crate) fn compile(pattern: &str) -> Result<Regex, PatternError> {
    Translated::new(pattern)?.compile()
}
