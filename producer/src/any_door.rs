//! The door itself, for a contract that is known only at run time. The typed doors and the HTTP door stand on it.

use parking_lot::Mutex;
use std::borrow::Cow;
use std::sync::Arc;

use dropgate_bus::{BusError, Registry, now_millis};
use dropgate_schemas::{Code, Contract, Json, Judge, Verdict, Violation, frame};

use crate::connection::Connection;
use crate::in_flight::InFlight;
use crate::receipt::Slot;
use crate::{Client, Flush, OpenError, Outcome, PendingSend, Run, refusals};

/// A drop as its writer has it.
pub enum Draft<'a> {
    /// In the JSON form.
    Json(Json<'a>),
    /// From a generated type.
    Typed(Json<'a>),
    /// Bare Avro, stamp included.
    Datum(&'a [u8]),
    /// It could not even be read as a record of the contract.
    Unreadable(Violation),
}

impl<'a> Draft<'a> {
    fn encode(self, contract: &Contract, judge: &Judge) -> Result<Cow<'a, [u8]>, Vec<Violation>> {
        match self {
            Self::Json(json) => judge.encode(contract, &json).map(Into::into),
            Self::Typed(json) => judge.encode_typed(contract, &json).map(Into::into),
            Self::Datum(datum) => Ok(datum.into()),
            Self::Unreadable(violation) => Err(vec![violation]),
        }
    }

    /// The verdict on it as it is, with no door.
    pub fn judge(self, contract: &Contract, judge: &mut Judge) -> Verdict {
        self.encode(contract, judge).map_or_else(Verdict::refused, |datum| judge.judge(contract, &datum, now_millis()))
    }
}

/// Who judges a drop first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    /// A wrong drop never leaves.
    #[default]
    AtDoor,
    /// A wrong drop becomes a dead letter, provided that it can be written in Avro at all.
    AtGate,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sending<'a> {
    /// Without one, a drop is keyed by its `drop_id`, so that a retry keeps its partition.
    pub key: Option<&'a [u8]>,
    pub idempotency_key: Option<&'a str>,
    pub checks: Checks,
}

pub(crate) struct Shared {
    pub contract: Arc<Contract>,
    pub connection: Arc<Connection>,
    pub in_flight: Arc<InFlight>,
    schema_id: u32,
    judge: Mutex<Judge>,
}

#[derive(Clone)]
pub struct AnyDoor(Arc<Shared>);

impl AnyDoor {
    /// Checks, before any drop is sent, that the gate would take this contract of the client's folder.
    pub fn open(client: &Client, contract: &Arc<Contract>) -> Result<Self, OpenError> {
        let project = &client.project;
        if contract.retired {
            return Err(OpenError::NotAdmitted(format!("{contract} is retired")));
        }
        let route = client.route_of(contract)?;
        let schema_id = project.registry.id_of(contract, &route.staging).map_err(|cause| {
            let action = format!("open a door for {contract}");
            if !project.config.backend.is_durable {
                BusError::failed(
                    action,
                    format!("the running `dropgate dev` does not know this shape of {contract}; restart it"),
                )
            } else if matches!(project.registry, Registry::BuiltIn(_)) {
                BusError::failed(action, cause)
                    .advise(" for real Kafka, or start `dropgate dev` in the project's folder to try it")
            } else {
                BusError::failed(action, cause)
            }
        })?;
        let (connection, judge) = (client.connection(route)?, Judge::new(project.config.limits).into());
        Ok(Self(Arc::new(Shared {
            contract: contract.clone(),
            connection,
            in_flight: Arc::default(),
            schema_id,
            judge,
        })))
    }

    pub fn contract(&self) -> &Arc<Contract> {
        &self.0.contract
    }

    /// Stamps and judges a drop, without waiting for anything. It leaves when its departure is advanced.
    pub fn depart(&self, run: &Run, draft: Draft<'_>, sending: Sending<'_>) -> PendingSend {
        let door = &self.0;
        match door.prepare(run, draft, sending) {
            Ok((slot, value)) => {
                let key = sending.key.or(slot.drop_id.as_deref().map(str::as_bytes)).map(Into::into);
                PendingSend::new(door, run, slot, key, Some(value))
            }
            Err(violations) => {
                refusals::report(door, run, &violations);
                PendingSend::ended(door, Outcome::refused_at_door(violations))
            }
        }
    }

    /// A record as it is, with all left to the gate.
    pub fn depart_raw(&self, run: &Run, value: Option<&[u8]>) -> PendingSend {
        PendingSend::new(&self.0, run, Slot::new(None, false, None), None, value.map(Into::into))
    }

    pub fn flush(&self) -> Flush {
        Flush::begin(&self.0.in_flight)
    }
}

impl Shared {
    /// The slot for its outcome, and the record's value.
    fn prepare<'a>(
        &'a self,
        run: &'a Run,
        mut draft: Draft<'a>,
        sending: Sending<'_>,
    ) -> Result<(Arc<Slot>, Vec<u8>), Vec<Violation>> {
        let (contract, mut judge) = (&*self.contract, self.judge.lock());
        let was_stamped_here = match &mut draft {
            Draft::Json(drop) | Draft::Typed(drop) => run.fill(contract, sending.idempotency_key, drop),
            Draft::Datum(_) | Draft::Unreadable(_) => false,
        };
        let datum = draft.encode(contract, &judge)?;
        // Each of these would give different drops one id, and readers would skip all but the first.
        let unsafe_id = match sending.idempotency_key {
            _ if run.stamp.contains_key("drop_id") => Some("needs to be each drop's own, so a run cannot set it"),
            Some("") => Some("needs an idempotency key that is not empty, or none"),
            Some(_) if !was_stamped_here && contract.stamp().is_some() => {
                Some("needs a stamp or an idempotency key, not both: each would set the drop_id")
            }
            _ => None,
        };
        if let Some(message) = unsafe_id {
            return Err(vec![Violation::new(Code::InvalidValue, "/stamp/drop_id", message)]);
        }
        let drop_id = match sending.checks {
            Checks::AtDoor => judge.pass(contract, &datum, now_millis())?,
            Checks::AtGate => judge.drop_id(contract, &datum),
        };
        let is_repeatable = drop_id.is_some() && (!was_stamped_here || sending.idempotency_key.is_some());
        Ok((Slot::new(drop_id, is_repeatable, None), frame(self.schema_id, &datum)))
    }
}
