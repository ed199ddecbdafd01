//! `matches` with a pattern that the rule computes. The record may choose it, so all work on it costs steps.

use std::cell::RefCell;

use cel::ExecutionError;
use regex::Regex;

use super::budget::{BYTES_A_STEP, spend};
use super::re2::{Invalid, Size, Translated};

// These prices also bound the memory that one record can claim.
const STEPS_A_PATTERN: usize = 50;
const STEPS_A_PATTERN_BYTE: usize = 4;
const STEPS_A_WEIGHT: usize = 32;

const MAX_KEPT: usize = 16;

struct Compiled {
    pattern: String,
    regex: Regex,
    size: Size,
}

thread_local! {
    /// The patterns that the record in hand has paid for, oldest first.
    static KEPT: RefCell<Vec<Compiled>> = const { RefCell::new(Vec::new()) };
}

/// Call this after each record, so that what a record pays does not depend on the records before it.
pub(super) fn forget() {
    KEPT.with_borrow_mut(Vec::clear);
}

pub(super) fn is_match(pattern: &str, text: &str) -> Result<bool, ExecutionError> {
    KEPT.with_borrow_mut(|kept| {
        let at = match kept.iter().position(|known| known.pattern == pattern) {
            Some(at) => at,
            None => {
                if kept.len() == MAX_KEPT {
                    kept.remove(0);
                }
                kept.push(compile(pattern)?);
                kept.len() - 1
            }
        };
        pay(kept[at].size.items.saturating_mul(text.len()) / BYTES_A_STEP)?;
        Ok(kept[at].regex.is_match(text))
    })
}

fn compile(pattern: &str) -> Result<Compiled, ExecutionError> {
    let invalid = |cause: Invalid| ExecutionError::function_error("matches", cause);
    pay(STEPS_A_PATTERN + pattern.len() * STEPS_A_PATTERN_BYTE)?;
    let translated = Translated::new(pattern).map_err(invalid)?;
    let size = translated.size;
    pay(size.weight.saturating_mul(STEPS_A_WEIGHT))?;
    Ok(Compiled { pattern: pattern.into(), regex: translated.compile().map_err(invalid)?, size })
}

fn pay(steps: usize) -> Result<(), ExecutionError> {
    if spend(steps) { Ok(()) } else { Err(ExecutionError::Interrupted) }
}
