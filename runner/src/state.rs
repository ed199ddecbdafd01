//! The state of a run, as `runs` lists it.

use std::fmt;
use std::str::FromStr;

use dropgate_producer::built_in::Ending;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// It started, and no ending will come.
    Lost,
    #[serde(untagged)]
    Ended(Ending),
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for State {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        // The second attempt is for its error, which lists the endings.
        serde_json::from_value(name.into()).or_else(|_| serde_json::from_value(name.into()).map(Self::Ended))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_parses_from_its_name_and_an_error_lists_the_endings() {
        for (name, state) in [("lost", State::Lost), ("timed_out", State::Ended(Ending::TimedOut))] {
            assert_eq!(name.parse::<State>().unwrap(), state);
            assert_eq!(state.to_string(), name);
        }
        assert!("timeout".parse::<State>().unwrap_err().to_string().contains("`timed_out`"));
    }
}
