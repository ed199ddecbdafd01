//! The options of a run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use dropgate_config::Overrides;
use dropgate_producer::Run;
use dropgate_producer::built_in::Ending;

use crate::RunsDir;

/// A command to run, and what it promises. The options of `dropgate run` have the same names.
pub struct Plan {
    pub command: Vec<OsString>,
    pub run: Run,
    pub door: String,
    pub timeout: Option<Duration>,
    pub grace: Duration,
    pub report: Option<PathBuf>,
    pub contract: Option<String>,
    pub brief: Option<PathBuf>,
    pub preflight: Option<OsString>,
    pub harvest: Vec<PathBuf>,
    /// Of several rules for one code, the last counts.
    pub exit_rules: Vec<ExitRule>,
    pub runs_dir: RunsDir,
    pub overrides: Overrides,
}

/// The ending for one exit code of the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExitRule {
    pub code: i32,
    pub ending: Ending,
}
