//! From the way in which a command stopped to its ending. It does no I/O.

use std::time::Duration;

use dropgate_producer::built_in::Ending;
use serde::{Deserialize, Serialize};

use crate::ExitRule;
use crate::signals::signal_name;

/// A process's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// The event that ended the wait for a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Exited(Exit),
    TimedOut(Duration),
    /// The runner got this signal.
    Cancelled(i32),
    ReaperDied,
}

impl Cause {
    /// The cause once the command has exited, or the runner has got a signal, or both.
    ///
    /// A service manager signals both at once, and the command may be the quicker. So only success wins over a signal.
    pub fn of(exit: Option<Exit>, signal: Option<i32>) -> Option<Self> {
        match signal {
            Some(signal) if exit != Some(Exit::Code(0)) => Some(Self::Cancelled(signal)),
            _ => exit.map(Self::Exited),
        }
    }

    /// The ending, before the report is looked at.
    pub fn ending(self, exit_rules: &[ExitRule]) -> Ending {
        match self {
            Self::Exited(Exit::Code(code)) => match exit_rules.iter().rfind(|rule| rule.code == code) {
                Some(rule) => rule.ending,
                None if code == 0 => Ending::Complete,
                None => Ending::Failed,
            },
            Self::Exited(Exit::Signal(_)) => Ending::Killed,
            Self::TimedOut(_) => Ending::TimedOut,
            Self::Cancelled(_) => Ending::Cancelled,
            Self::ReaperDied => Ending::InfraFailed,
        }
    }

    pub fn reason(self) -> String {
        match self {
            Self::Exited(Exit::Code(code)) => format!("the command exited with {code}"),
            Self::Exited(Exit::Signal(signal)) => {
                format!("the command got {}, which the runner did not send", signal_name(signal))
            }
            Self::TimedOut(timeout) => format!("the command outlasted its {}", humantime::format_duration(timeout)),
            Self::Cancelled(signal) => format!("the runner got {}", signal_name(signal)),
            Self::ReaperDied => "the process that kept the command was killed".into(),
        }
    }
}

/// The runner's exit code. Where `timeout` or a shell has one for the same thing, it is that. 2 is a wrong command line.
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

#[cfg(test)]
mod tests {
    use signal_hook::consts::{SIGKILL, SIGTERM};

    use super::*;

    #[test]
    fn only_success_wins_over_a_signal_to_the_runner() {
        assert_eq!(Cause::of(None, None), None);
        assert_eq!(Cause::of(Some(Exit::Code(1)), None), Some(Cause::Exited(Exit::Code(1))));
        assert_eq!(Cause::of(Some(Exit::Code(0)), Some(SIGTERM)), Some(Cause::Exited(Exit::Code(0))));
        for exit in [None, Some(Exit::Code(143)), Some(Exit::Signal(SIGTERM))] {
            assert_eq!(Cause::of(exit, Some(SIGTERM)), Some(Cause::Cancelled(SIGTERM)));
        }
    }

    #[test]
    fn the_last_rule_for_an_exit_code_decides_and_no_rule_applies_to_a_signal() {
        let rules = [ExitRule { code: 9, ending: Ending::TimedOut }, ExitRule { code: 9, ending: Ending::Complete }];
        let ending = |exit| Cause::Exited(exit).ending(&rules);
        assert_eq!(ending(Exit::Code(0)), Ending::Complete);
        assert_eq!(ending(Exit::Code(1)), Ending::Failed);
        assert_eq!(ending(Exit::Code(9)), Ending::Complete);
        assert_eq!(ending(Exit::Signal(SIGKILL)), Ending::Killed);
    }

    #[test]
    fn each_cause_has_its_exit_code_and_reason() {
        for (cause, code, reason) in [
            (Cause::TimedOut(Duration::from_secs(90)), 124, "outlasted its 1m 30s"),
            (Cause::ReaperDied, 125, "was killed"),
            (Cause::Cancelled(SIGTERM), 130, "the runner got SIGTERM"),
            (Cause::Exited(Exit::Signal(SIGKILL)), 137, "the command got SIGKILL"),
        ] {
            assert_eq!(exit_code(cause.ending(&[])), code);
            assert!(cause.reason().contains(reason), "{}", cause.reason());
        }
    }
}
