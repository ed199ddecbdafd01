use std::sync::Arc;

use dropgate_bus::{Admin, BusError, Delivery, Project, Route, Sender, header, now_millis};
use dropgate_schemas::{Code, Contract, Json, Judge, Violation, frame};

use crate::outcome::{Outcome, Receipt, RefusedBy, Slot};
use crate::run::Run;
use crate::verdicts::Verdicts;

#[derive(Debug, thiserror::Error)]
pub enum DoorError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error("{0}")]
    NotAdmitted(String),
}

/// A contract that the door's route takes, with its schema id.
pub struct Admitted {
    pub contract: Arc<Contract>,
    pub schema_id: u32,
}

/// Who judges a drop first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// A wrong drop never leaves.
    AtDoor,
    /// A wrong drop becomes a dead letter, provided that it can be written in Avro at all.
    AtGate,
}

/// Publishes to one route. Drops are batched and pipelined: publish many, then wait on their receipts.
pub struct Door {
    project: Arc<Project>,
    route: Route,
    judge: Judge,
    sender: Sender,
    verdicts: Verdicts,
    max_bytes: usize,
}

impl Door {
    pub fn open(project: Arc<Project>, route: &Route) -> Result<Self, DoorError> {
        let config = &project.config;
        let verdicts = Verdicts::listen(config, &route.verdicts)?;
        // A producer need not have the permission to read them.
        let settings = Admin::connect(config)?.settings(&route.staging).unwrap_or_default();
        let sender = Sender::open(config, &route.staging, settings.batch_bytes())?;
        Ok(Self {
            judge: Judge::new(config.limits),
            route: route.clone(),
            sender,
            verdicts,
            max_bytes: settings.max_bytes,
            project,
        })
    }

    /// Checks, before any drop is sent, that the gate would take this contract.
    pub fn admit(&self, contract: &Arc<Contract>) -> Result<Admitted, DoorError> {
        let refuse = |why: String| Err(DoorError::NotAdmitted(why));
        if contract.retired {
            return refuse(format!("{contract} is retired"));
        }
        if !self.project.contracts_of(&self.route).iter().any(|listed| Arc::ptr_eq(listed, contract)) {
            return refuse(format!("the route `{}` does not list {contract}", self.route.name));
        }
        match self.project.registry.id_of(contract, &self.route.staging) {
            Ok(schema_id) => Ok(Admitted { contract: contract.clone(), schema_id }),
            Err(_) if self.project.config.embedded => {
                refuse(format!("the running `dropgate dev` does not know this shape of {contract}; restart it"))
            }
            Err(error) => refuse(error.0),
        }
    }

    /// Publishes a drop in the JSON form. If it has no stamp, `run` gives it one.
    pub fn publish<'a>(
        &mut self,
        admitted: &'a Admitted,
        run: &'a Run,
        mut drop: Json<'a>,
        key: Option<&[u8]>,
        checks: Checks,
    ) -> Receipt {
        run.stamp(&admitted.contract, &mut drop);
        match self.judge.encode(&admitted.contract, &drop) {
            Ok(datum) => self.publish_datum(admitted, &datum, key, checks),
            Err(violations) => Receipt::refused(violations),
        }
    }

    /// Publishes a bare Avro datum. With no key it is keyed by its `drop_id`, so that a retry keeps its partition.
    pub fn publish_datum(&mut self, admitted: &Admitted, datum: &[u8], key: Option<&[u8]>, checks: Checks) -> Receipt {
        if checks == Checks::AtDoor {
            let verdict = self.judge.judge(&admitted.contract, datum, now_millis());
            if !verdict.passed() {
                return Receipt::refused(verdict.violations);
            }
        }
        let drop_id = key.is_none().then(|| self.judge.drop_id(&admitted.contract, datum)).flatten();
        self.stage(key.or(drop_id.as_deref().map(str::as_bytes)), Some(&frame(admitted.schema_id, datum)))
    }

    /// Stages a record as it is, and leaves all to the gate.
    pub fn stage(&self, key: Option<&[u8]>, value: Option<&[u8]>) -> Receipt {
        let slot = Slot::new(Outcome::Unknown { cause: "the broker has not answered".into() });
        let (token, reported, max_bytes) = (self.verdicts.expect(&slot), slot.clone(), self.max_bytes);
        self.sender.send(key, value, &[(header::WAIT, token.as_bytes())], move |delivery| {
            reported.update(match delivery {
                Delivery::Stored(origin) => Outcome::Pending { origin: origin.to_string() },
                Delivery::Failed(cause) => Outcome::Unavailable { cause },
                Delivery::Unknown(cause) => Outcome::Unknown { cause },
                Delivery::TooLarge => {
                    let message =
                        format!("needs to fit the staging topic's max.message.bytes, {max_bytes}, when compressed");
                    Outcome::Refused {
                        by: RefusedBy::Door,
                        origin: None,
                        violations: vec![Violation::new(Code::LimitExceeded, "", message)],
                    }
                }
            });
        });
        Receipt(slot)
    }
}
