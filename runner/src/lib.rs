//! `dropgate run` and `runs`: every ending of a command gets one typed word.
//!
//! The runner decides, harvests and writes. Between it and the command stands a reaper, a second process that adopts
//! every descendant, and stops them all when the runner says so or dies.

mod descendants;
mod ending_writer;
mod harvest;
mod heartbeat;
mod listing;
mod prechecks;
mod program;
mod publisher;
mod reaper;
mod relay;
mod report;
mod runner;
mod runs_dir;
mod spool;
mod state;
mod supervision;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use dropgate_config::Overrides;
use dropgate_producer::Run;
use dropgate_producer::built_in::Ending;

pub use listing::{Listed, RunFilter, Runs};
pub use program::default_agent;
pub use publisher::flush;
pub use reaper::serve_if_reaper;
pub use runner::run;
pub use runs_dir::RunsDir;
pub use state::{State, exit_code};

/// What to run, and what it promises. The options of `dropgate run` have the same names.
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
    pub exit_table: Vec<(i32, Ending)>,
    pub runs_dir: RunsDir,
    pub overrides: Overrides,
}
