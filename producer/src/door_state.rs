//! The state of an open door.

use std::sync::Arc;

use dropgate_schemas::{Contract, Judge, Violation};
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::in_flight::InFlight;
use crate::outlet::Outlet;
use crate::run::Run;
use crate::waiting::Watched;

/// The state that a door shares with its pending sends, delivery reports and flushes.
pub(crate) struct DoorState {
    pub contract: Arc<Contract>,
    pub outlet: Arc<Outlet>,
    pub judge: Mutex<Judge>,
    pub connection: Arc<Connection>,
    pub drops: Watched<InFlight>,
    /// The number of `door_refusal` drops that have no delivery report yet.
    pub unanswered_reports: Arc<Watched<usize>>,
}

impl DoorState {
    pub fn report_refusal(&self, run: &Run, violations: &[Violation]) {
        if let Some(reporter) = &self.connection.refusals {
            reporter.report(&self.contract, run, violations, &self.unanswered_reports);
        }
    }
}
