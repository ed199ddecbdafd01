//! The options of a replay.

use super::fix::{Fix, FixKind};
use super::unsendable::OptionNames;

/// The options of a replay. Those of `dlq replay` have the same names.
#[derive(Default)]
pub struct Replay {
    /// The operator's name, for the ledger.
    pub who: String,
    pub fix: Option<Fix>,
    /// The contract to write each record anew under.
    pub as_contract: Option<String>,
    /// Whether each record gets a new `drop_id`, and so counts as a new drop.
    pub new_id: bool,
    /// Whether letters that would fail again are sent too.
    pub force: bool,
    pub dry_run: bool,
    /// The most letters to send in a second.
    pub rate: Option<f64>,
    pub option_names: OptionNames,
}

impl Replay {
    pub(super) fn fix_kind(&self) -> Option<&FixKind> {
        self.fix.as_ref().map(|fix| &fix.kind)
    }
}
