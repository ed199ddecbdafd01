//! The door for a contract that is known only at run time. The typed doors and the HTTP door are built on it.

use std::sync::Arc;

use dropgate_bus::{BusError, Project, Registry};
use dropgate_config::Route;
use dropgate_schemas::{Contract, Judge};

use crate::client::Client;
use crate::door_state::DoorState;
use crate::draft::{Admitted, Draft, Sending};
use crate::drop_state::DropState;
use crate::error::{NotAdmitted, OpenError};
use crate::flush::{Flush, FlushGuard};
use crate::pending_send::PendingSend;
use crate::run::Run;
use crate::staging::StagingRecord;

/// An untyped door. Dropping it does not flush.
#[doc(hidden)]
#[derive(Clone)]
pub struct AnyDoor(Arc<DoorState>);

impl AnyDoor {
    /// Checks, before any drop is sent, that the gate would take this contract of the client's folder.
    pub fn open(client: &Client, contract: &Arc<Contract>) -> Result<Self, OpenError> {
        if contract.retired {
            return Err(NotAdmitted::Retired { contract: contract.to_string() }.into());
        }
        let route = client.route_of(contract)?;
        let schema_id = schema_id(&client.project, route, contract)?;
        Ok(Self(Arc::new(DoorState {
            contract: contract.clone(),
            schema_id,
            judge: Judge::new(client.project.config.limits).into(),
            connection: client.connection(route)?,
            drops: Default::default(),
            unanswered_reports: Arc::default(),
        })))
    }

    pub fn contract(&self) -> &Arc<Contract> {
        &self.0.contract
    }

    /// Stamps and judges a drop, without waiting for anything. It is sent when the result is advanced.
    pub fn prepare(&self, run: &Run, draft: Draft<'_>, sending: Sending<'_>) -> PendingSend {
        let door = &self.0;
        let admitted = draft.admit(&door.contract, &mut door.judge.lock(), run, sending);
        match admitted {
            Ok(Admitted { datum, drop_id, retry_safe }) => {
                let record = StagingRecord::framed(door.schema_id, &datum, sending.key, drop_id.as_deref());
                PendingSend::new(door, run, DropState::new(drop_id, retry_safe), record)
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

/// The contract's id in the registry. The error says what to do about a missing one.
fn schema_id(project: &Project, route: &Route, contract: &Contract) -> Result<u32, BusError> {
    project.registry.id_of(contract, &route.staging).map_err(|cause| {
        let action = format!("open a door for {contract}");
        if !project.config.backend.is_durable {
            let cause = format!("the running `dropgate dev` does not know this shape of {contract}; its log says why");
            BusError::failed(action, cause)
        } else if matches!(project.registry, Registry::BuiltIn(_)) {
            BusError::failed(action, cause)
                .advise(" for real Kafka, or start `dropgate dev` in the project's folder to try it")
        } else {
            BusError::failed(action, cause)
        }
    })
}
