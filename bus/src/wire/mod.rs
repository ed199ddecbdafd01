//! What Dropgate adds to records. Users store these, so every later release must read them.

mod ledger;
mod origin;
mod refusal;
mod verdict;

pub use ledger::{Action, Deed, LedgerEntry};
pub use origin::Origin;
pub use refusal::{Lineage, Refusal};
pub use verdict::{VerdictRecord, verdict_partition};

/// The names of Dropgate's headers.
pub mod header {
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
    /// A [`Lineage`](crate::Lineage), on a dead letter that is staged again.
    pub const REPLAY: &str = "dropgate.replay";
}
