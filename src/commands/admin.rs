//! Opens a [`RouteAdmin`] that reports its progress on stderr.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use dropgate_bus::Project;
use dropgate_config::Scope;
use dropgate_operator::RouteAdmin;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::cli::{Common, RouteArgs};
use crate::output::note;

const SECONDS_BETWEEN_NOTES: u64 = 2;

pub fn open(common: &Common, arguments: &RouteArgs) -> Result<RouteAdmin> {
    open_in(common.project(Scope::DevOrConfigured)?, arguments, Arc::default())
}

/// For work that writes: a signal stops it between transactions, so that none stays open to hold up the gate.
pub fn open_stoppable(common: &Common, arguments: &RouteArgs) -> Result<RouteAdmin> {
    let is_stopping = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        // A second signal ends it at once.
        flag::register_conditional_default(signal, is_stopping.clone())?;
        flag::register(signal, is_stopping.clone())?;
    }
    open_in(common.project(Scope::DevOrConfigured)?, arguments, is_stopping)
}

pub fn open_in(project: Arc<Project>, arguments: &RouteArgs, is_stopping: Arc<AtomicBool>) -> Result<RouteAdmin> {
    let admin =
        RouteAdmin::new(project.clone(), project.route(arguments.route.as_deref(), None)?, arguments.sensitive());
    let began = Instant::now();
    let notes = AtomicU64::new(0);
    Ok(admin.on_progress(move |topic, progress| {
        let due = began.elapsed().as_secs() / SECONDS_BETWEEN_NOTES;
        if notes.swap(due, Ordering::Relaxed) < due {
            note(&format!("{:>3.0}% of {topic}", 100.0 * progress));
        }
        !is_stopping.load(Ordering::Relaxed)
    }))
}
