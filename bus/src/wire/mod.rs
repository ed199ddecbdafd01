//! What Dropgate adds to records. Users store these, so every later release must read them.

mod ledger;
mod offset_note;
mod origin;
mod proof;
mod refusal;
mod verdict;

pub use ledger::{AcceptedTopic, Action, Deed, LedgerEntry, SetAside};
pub use offset_note::{CopiesFrom, OffsetNote, TopicId, TopicIds};
pub use origin::Origin;
pub use proof::{Proof, ReplayKey, ReplayKeyId};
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
    /// A [`Lineage`](crate::Lineage), on a dead letter that is staged again, and then on its sink record.
    pub const REPLAY: &str = "dropgate.replay";
    /// A [`Proof`](crate::Proof), without which the gate does not believe a lineage.
    pub const PROOF: &str = "dropgate.proof";
}
