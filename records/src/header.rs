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
/// The text of a handler's error, on a stage's dead letters. It may quote the record.
pub const ERROR: &str = "dropgate.error";
/// A [`Requeue`](crate::stage::Requeue), on a stage's dead letter that an operator has replayed.
pub const REQUEUE: &str = "dropgate.requeue";

/// A [`Parent`](crate::Parent). It lacks the [`PREFIX`], so every gate and replay passes it on as a user's header.
pub const PARENT: &str = "dropgate-parent";
/// The W3C trace context.
pub const TRACEPARENT: &str = "traceparent";
