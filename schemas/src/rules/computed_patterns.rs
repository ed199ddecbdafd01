//! `matches` with a pattern that is computed at run time. A record may supply it, so all work on it costs steps.

use std::cell::RefCell;

use cel::ExecutionError;
use regex::Regex;

use super::budget::{BYTES_PER_STEP, spend};
use super::re2::{PatternError, Size, Translated};

// These costs also bound the memory that one record can use.
const STEPS_PER_PATTERN: usize = 50;
const STEPS_PER_PATTERN_BYTE: usize = 4;
const STEPS_PER_WEIGHT: usize = 32;

const MAX_CACHED: usize = 16;

struct Compiled {
    pattern: String,
    regex: Regex,
    size: Size,
}

thread_local! {
    /// The patterns that have been compiled for the current record, oldest first.
    static CACHE: RefCell<Vec<Compiled>> = const { RefCell::new(Vec::new()) };
}

/// Clears the cache. Call this after each record, so that a record's cost does not depend on the records before it.
pub(super) fn clear_cache() {
    CACHE.with_borrow_mut(Vec::clear);
}

pub(super) fn is_match(pattern: &str, text: &str) -> Result<bool, ExecutionError> {
    CACHE.with_borrow_mut(|cache| {
        let at = match cache.iter().position(|known| known.pattern == pattern) {
            Some(at) => at,
            None => {
                if cache.len() == MAX_CACHED {
                    cache.remove(0);
                }
                cache.push(compile(pattern)?);
                cache.len() - 1
            }
        };
        charge(cache[at].size.items.saturating_mul(text.len()) / BYTES_PER_STEP)?;
        Ok(cache[at].regex.is_match(text))
    })
}

fn compile(pattern: &str) -> Result<Compiled, ExecutionError> {
    let invalid = |cause: PatternError| ExecutionError::function_error("matches", cause);
    charge(STEPS_PER_PATTERN + pattern.len() * STEPS_PER_PATTERN_BYTE)?;
    let translated = Translated::new(pattern).map_err(invalid)?;
    let size = translated.size;
    charge(size.weight.saturating_mul(STEPS_PER_WEIGHT))?;
    Ok(Compiled { pattern: pattern.into(), regex: translated.compile().map_err(invalid)?, size })
}

fn charge(steps: usize) -> Result<(), ExecutionError> {
    if spend(steps) { Ok(()) } else { Err(ExecutionError::Interrupted) }
}
