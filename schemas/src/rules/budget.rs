//! The step budget of the rule that the interpreter is running on this thread.

use std::cell::Cell;

/// Scanning this many bytes of text costs one step. Otherwise a loop over one field could search another for hours.
pub(super) const BYTES_PER_STEP: usize = 256;

thread_local! {
    /// The steps that the running rule has left; `None` once it has asked for too many.
    /// It is thread-local because the interpreter passes no state to the functions that it calls.
    static STEPS: Cell<Option<u64>> = const { Cell::new(None) };
}

pub(super) fn start_budget(steps: u64) {
    STEPS.set(Some(steps));
}

/// Takes `steps` from the budget. False if it has run out.
pub(super) fn spend(steps: usize) -> bool {
    STEPS.set(STEPS.get().and_then(|left| left.checked_sub(steps as u64)));
    STEPS.get().is_some()
}

pub(super) fn steps_left() -> Option<u64> {
    STEPS.get()
}
