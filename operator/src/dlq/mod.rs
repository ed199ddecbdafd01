//! The types of work on dead letters: reading, mending, replaying and closing them.
//!
//! The operations are the methods of [`RouteAdmin`](crate::RouteAdmin).

pub(crate) mod acceptance;
mod background_search;
mod counted;
mod difference;
pub(crate) mod discard;
mod drop_ids;
mod encoder;
mod filter;
pub(crate) mod filter_check;
mod fix;
mod fix_command;
mod index;
pub(crate) mod ledger;
pub(crate) mod ledger_topic;
mod ledger_writer;
pub(crate) mod letter;
pub(crate) mod letter_reader;
mod marking;
mod masks;
mod mended;
mod mending;
mod open_counts;
mod paging;
pub(crate) mod purge;
pub(crate) mod replay;
mod replay_options;
pub(crate) mod sensitive_paths;
pub(crate) mod set_aside;
pub(crate) mod sink_search;
pub(crate) mod summary;
mod superseded;
mod taken_ids;
mod tracking;
mod unsendable;
mod view;

pub use acceptance::Acceptance;
pub use counted::Counted;
pub use difference::Difference;
pub use filter::Filter;
pub use filter_check::SkippedLetter;
pub use fix::Fix;
pub use index::{Index, Page};
pub use letter::State;
pub use marking::{MarkedLine, mark_compactly, mark_lines};
pub use open_counts::{Facet, OpenLetterCounts};
pub use paging::Cursor;
pub use purge::Purge;
pub use replay::{OnReplayEvent, ReplayEvent, Replayed};
pub use replay_options::Replay;
pub use summary::{Cause, Group, Summary};
pub use view::{DeadLetter, DeadLetters};
