//! The door for a contract that is known only at run time. The typed doors and the HTTP door are built on it.

use std::sync::Arc;

use dropgate_schemas::{Contract, Judge};

use crate::client::Client;
use crate::counters::{DoorCounter, add_counter};
use crate::door_state::DoorState;
use crate::draft::Draft;
use crate::drop_state::DropState;
use crate::error::OpenError;
use crate::flush::{Flush, FlushGuard};
use crate::outlet::Outlet;
use crate::pending_send::PendingSend;
use crate::run::Run;
use crate::sending::Sending;
use crate::staging::StagingRecord;
use crate::terms::{Clearance, Terms, TermsWatch};

/// An untyped door. Dropping it does not flush.
#[doc(hidden)]
#[derive(Clone)]
pub struct AnyDoor(Arc<DoorState>);

impl AnyDoor {
    /// Checks, before any drop is sent, that the gate would take this contract of the client's folder.
    pub fn open(client: &Client, contract: &Arc<Contract>) -> Result<Self, OpenError> {
        // The contracts topic is read while the connection opens.
        let opening = TermsWatch::begin(client, contract)?;
        let connection = client.connection(client.route_of(contract)?)?;
        let watch = opening.finish_opening()?;
        Ok(Self(Arc::new(DoorState {
            contract: contract.clone(),
            outlet: Outlet::new(watch, connection.clone()),
            judge: Judge::new(client.project.config.limits).into(),
            connection,
            drops: Default::default(),
            unanswered_reports: Arc::default(),
        })))
    }

    /// The same for a generated type's contract.
    pub fn open_generated(client: &Client, generated: &Contract) -> Result<Self, OpenError> {
        let binding = client.bind(generated)?;
        Self::open(&binding.client, &binding.contract)
    }

    pub fn contract(&self) -> &Arc<Contract> {
        &self.0.contract
    }

    /// Reports the refusals of the contract's generated type as this door's, until the result is dropped.
    pub fn count_refusals(&self, run: &Run) -> Arc<DoorCounter> {
        let counter = Arc::new(DoorCounter { door: Arc::downgrade(&self.0), run: run.clone() });
        add_counter(&counter);
        counter
    }

    /// Stamps and judges a drop, without waiting for anything. It is sent when the result is advanced.
    pub fn prepare(&self, run: &Run, draft: Draft<'_>, sending: Sending<'_>) -> PendingSend {
        let door = &self.0;
        let Terms { contract, clearance } = door.outlet.watch.terms();
        let schema_id = if let Clearance::Send(id) = clearance { id } else { StagingRecord::NO_ID };
        let admitted = draft.admit(&contract, &mut door.judge.lock(), run, sending);
        match admitted {
            Ok(admitted) => {
                let record = admitted.to_record(schema_id);
                PendingSend::new(door, run, DropState::new(admitted.drop_id, admitted.retry_safe), record)
            }
            Err(violations) => {
                door.report_refusal(run, &violations);
                PendingSend::refused(door, violations)
            }
        }
    }

    /// The same for a record's value as it is. Only the gate judges it.
    pub fn prepare_raw(&self, run: &Run, value: Option<&[u8]>) -> PendingSend {
        PendingSend::new(&self.0, run, DropState::new(None, false), StagingRecord::raw(value))
    }

    /// Begins a wait for the drops that are queued so far.
    pub fn flush(&self) -> Flush {
        Flush::begin(&self.0)
    }

    pub(crate) fn flush_guard(&self) -> FlushGuard {
        FlushGuard::new(&self.0)
    }
}
