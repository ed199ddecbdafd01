//! The words for a run, and their exit codes.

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
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        // The ending's own error lists the words.
        serde_json::from_value(word.into())
            .or_else(|_| serde_json::from_value(word.into()).map(Self::Ended))
            .map_err(|error| error.to_string())
    }
}

/// Where `timeout` or a shell has a code for the same thing, it is that one. 2 is a wrong command line.
pub fn exit_code(ending: Ending) -> u8 {
    match ending {
        Ending::Complete => 0,
        Ending::Failed => 1,
        Ending::HarvestUnverified => 3,
        Ending::ProtocolFailed => 4,
        Ending::TimedOut => 124,
        Ending::InfraFailed => 125,
        Ending::Refused => 126,
        Ending::Cancelled => 130,
        Ending::Killed => 137,
    }
}
