//! The state that the requests for metrics and for the console share.

use std::sync::Arc;

use dropgate_gate::Monitor;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::history::History;
use crate::surveys::Surveys;
use crate::tasks::Tasks;

pub(crate) struct AppState {
    pub monitor: Monitor,
    pub history: History,
    pub surveys: Arc<Surveys>,
    pub tasks: Tasks,
    /// Held while letters are changed, since a second change would fence the first.
    pub change_lock: Mutex<()>,
    pub stopping: watch::Receiver<bool>,
}

impl AppState {
    pub fn new(monitor: Monitor, stopping: watch::Receiver<bool>) -> Arc<Self> {
        Arc::new(Self {
            surveys: Surveys::new(monitor.clone(), stopping.clone()),
            monitor,
            history: History::default(),
            tasks: Tasks::default(),
            change_lock: Mutex::default(),
            stopping,
        })
    }
}
