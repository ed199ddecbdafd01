//! The names of Dropgate's headers.

/// The gate removes every header that starts like this before it adds its own.
pub const PREFIX: &str = "dropgate.";
/// `topic/partition/offset` in staging, on sink records and dead letters.
pub const ORIGIN: &str = "dropgate.origin";
/// The names of the broken warn-mode rules, between commas, on sink records.
pub const WARNINGS: &str = "dropgate.warnings";
/// The first violation's code, on dead letters.
pub const REASON: &str = "dropgate.reason";
/// A [`Refusal`](crate::Refusal), on dead letters.
pub const REFUSAL: &str = "dropgate.refusal";
/// A token from a producer that waits for its verdict.
pub const WAIT: &str = "dropgate.wait";
/// Asks the gate to remember the drop by its `drop_id`. Its value does not count. A dead letter keeps it.
pub const IDEMPOTENT: &str = "dropgate.idempotent";
/// A [`Lineage`](crate::Lineage), on a dead letter that is staged again, and then on its sink record.
pub const REPLAY: &str = "dropgate.replay";
/// A [`Proof`](crate::Proof), without which the gate does not believe a lineage.
pub const PROOF: &str = "dropgate.proof";
