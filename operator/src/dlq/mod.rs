//! Dead letters: understanding them, mending and replaying them exactly once, and closing them.

mod acceptance;
mod census;
mod clerk;
mod closing;
mod counted;
mod difference;
mod drop_ids;
mod filter;
mod fix;
mod index;
pub(crate) mod ledger;
pub(crate) mod letters;
mod marking;
mod masks;
mod mended;
mod mending;
pub(crate) mod places;
mod replay;
mod set_aside;
pub(crate) mod summary;
mod tracking;
mod trial;
mod view;

pub use acceptance::Acceptance;
pub use census::{Facet, OpenLetterCounts};
pub use closing::Purge;
pub use counted::Counted;
pub use difference::Difference;
pub use filter::{Filter, State};
pub use fix::Fix;
pub use index::{Cursor, Index, Page};
pub use marking::{MarkedLine, mark_compactly, mark_lines};
pub use replay::{Replay, ReplayEvent, Replayed};
pub use summary::{Cause, Group, Summary};
pub use view::{DeadLetter, DeadLetters};
