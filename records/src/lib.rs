//! Kafka records as Dropgate sees them: a view of one, what Dropgate adds to it, and its verdict.
//!
//! Users store these formats, so every later release must read them. Nothing here does I/O.

#![deny(clippy::disallowed_methods)]

pub mod header;
mod judgment;
mod keys;
mod ledger;
mod offset_note;
mod origin;
mod owned;
mod parent;
mod place;
mod proof;
pub mod published;
mod refusal;
pub mod stage;
mod traceparent;
mod verdict;
mod view;

pub use judgment::{Admission, Judgment, Lookup, RouteContracts};
pub use keys::{AgentId, BatchLabel, KeyBatch, KeyBatchError, KeyId, KeySnapshot, KeySource, StoredKey};
pub use ledger::{AcceptedTopic, Action, LedgerAction, LedgerEntry, SetAside};
pub use offset_note::{CopiesFrom, OffsetNote, TopicId, TopicIds};
pub use origin::Origin;
pub use owned::OwnedRecord;
pub use parent::{Parent, StageOutput};
pub use place::{Ancestry, Place};
pub use proof::{Proof, ReplayKey, ReplayKeyId};
pub use refusal::{Lineage, Refusal};
pub use traceparent::is_traceparent;
pub use verdict::{VerdictRecord, verdict_partition};
pub use view::{MAX_HEADERS, RecordView};
