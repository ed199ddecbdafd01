//! The input of a rule, and the ways in which running it can fail.

use crate::avro::tape::{CellId, Decoded};

/// The values that a rule's variables stand for.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub drop: Decoded<'a>,
    pub this: CellId,
    pub stamp: CellId,
    /// `record.timestamp`, in milliseconds.
    pub staged_at: i64,
}

/// Why a rule is neither true nor false.
pub(super) enum Failure {
    OutOfSteps,
    /// The cause, in words that quote no value.
    Error(&'static str),
    /// An operand of the wrong type, which is usually a null.
    WrongType,
}
