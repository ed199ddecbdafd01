//! `dropgate run` and `runs`: a typed ending for any command.
//!
//! The runner decides the ending, saves partial work and writes the result. Between it and the command stands the
//! reaper, a second process that adopts every descendant, and stops them all when the runner says so or dies.

mod descendants;
mod ending;
mod ending_writer;
mod file_version;
mod harvest;
mod heartbeat;
mod listing;
mod plan;
mod prechecks;
mod program;
mod publisher;
mod reaper;
mod relay;
mod report;
mod run_table;
mod runner;
mod runs_dir;
mod signals;
mod spool;
mod state;
mod supervision;

pub use ending::exit_code;
pub use listing::{ListError, Runs};
pub use plan::{ExitRule, Plan};
pub use program::default_agent;
pub use publisher::{PublishError, flush};
pub use reaper::serve_if_reaper;
pub use run_table::{Listed, RunFilter};
pub use runner::run;
pub use runs_dir::RunsDir;
pub use state::State;
