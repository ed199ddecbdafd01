//! A `[[route.budget]]` table.

use std::time::Duration;

use dropgate_schemas::{Contracts, did_you_mean};

use crate::section::Section;

const MIN_WINDOW: Duration = Duration::from_secs(1);
const MAX_WINDOW: Duration = Duration::from_hours(365 * 24);

/// A limit on the drops that share one value of a stamp's field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    /// The name of a string field of the stamp.
    pub per: String,
    /// The number of drops that each value may have in a window.
    pub drops: u32,
    pub window: Duration,
}

impl Budget {
    pub(crate) fn parse(mut section: Section<'_>) -> Option<Self> {
        for (key, example) in [("per", "\"run_id\""), ("drops", "10000"), ("window", "\"1h\"")] {
            if !section.has(key) {
                section.problem(key, format_args!("is missing; write, for example, {key} = {example}"));
            }
        }
        let per = section.take("per");
        let drops = section.take("drops");
        if drops == Some(0) {
            section.problem("drops", "must be 1 or more");
        }
        let window = section.take_parsed("window", "must be a duration from \"1s\" to \"365d\"", |text| {
            humantime::parse_duration(text).ok().filter(|span| (MIN_WINDOW..=MAX_WINDOW).contains(span))
        });
        Some(Self { per: per?, drops: drops?, window: window? })
    }

    /// The reason why the budget could count none of these contracts' drops, if that is so.
    pub fn problem_with(&self, contracts: &Contracts) -> Option<String> {
        let mut names =
            Vec::from_iter(contracts.iter().flat_map(|contract| contract.stamp_strings()).map(|(name, _)| name));
        if names.contains(&self.per.as_str()) {
            return None;
        }
        names.sort_unstable();
        names.dedup();
        let hint = match did_you_mean(&self.per, names.iter().copied()) {
            _ if names.is_empty() => "; they have none".into(),
            suggestion if suggestion.is_empty() => format!("; there are: {}", names.join(", ")),
            suggestion => suggestion,
        };
        Some(format!("has a budget per `{}`, which is no string field of its contracts' stamps{hint}", self.per))
    }

    /// The window as the config would have it, such as `1h`.
    pub fn window_text(&self) -> String {
        humantime::format_duration(self.window).to_string()
    }
}
