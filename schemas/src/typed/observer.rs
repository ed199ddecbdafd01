//! Passing on the refusals of generated types, which no door sees, so that they can be counted.

use std::sync::OnceLock;

use crate::{Contract, Violation};

type Observer = fn(generated: &Contract, violations: &[Violation]);

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Has `observer` called for each such refusal in the process. Only the first call counts.
#[doc(hidden)]
pub fn observe_refusals(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
}

pub(super) fn report(generated: &Contract, violations: &[Violation]) {
    if let Some(observer) = OBSERVER.get() {
        observer(generated, violations);
    }
}
