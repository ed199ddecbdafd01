//! Dead letters: understanding them, mending and replaying them exactly once, and closing them.

mod acceptance;
mod counted;
mod difference;
mod drop_ids;
mod encoder;
mod filter;
mod fix;
mod index;
pub(crate) mod ledger;
mod ledger_writer;
pub(crate) mod letter_reader;
mod marking;
mod masks;
mod mended;
mod mending;
mod open_counts;
mod purge;
mod replay;
pub(crate) mod sensitive_paths;
mod set_aside;
pub(crate) mod summary;
mod tracking;
mod view;

pub use acceptance::Acceptance;
pub use counted::Counted;
pub use difference::Difference;
pub use filter::{Filter, State};
pub use fix::Fix;
pub use index::{Cursor, Index, Page};
pub use marking::{MarkedLine, mark_compactly, mark_lines};
pub use open_counts::{Facet, OpenLetterCounts};
pub use purge::Purge;
pub use replay::{Replay, ReplayEvent, Replayed};
pub use summary::{Cause, Group, Summary};
pub use view::{DeadLetter, DeadLetters};
