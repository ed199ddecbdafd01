//! Tells the route `dropgate` of refusals at the door, which no gate would otherwise see.

use std::sync::Arc;

use dropgate_bus::{ProducerRecord, Project, Sender};
use dropgate_config::BUILT_IN_ROUTE;
use dropgate_schemas::typed::Body;
use dropgate_schemas::{Violation, frame};

use crate::Run;
use crate::any_door::Shared;
use crate::built_in::{self, DoorRefusal};

impl From<&Violation> for built_in::Violation {
    fn from(Violation { code, path, rule, message }: &Violation) -> Self {
        Self { code: code.to_string(), path: path.clone(), rule: rule.clone(), message: message.clone() }
    }
}

pub(crate) struct RefusalTopic {
    name: String,
    schema_id: u32,
}

impl RefusalTopic {
    pub fn find(project: &Project, sender: &Sender) -> Result<Self, String> {
        let name = project.route(Some(BUILT_IN_ROUTE), None).map_err(|error| error.to_string())?.staging.clone();
        sender.look_up(&name).map_err(|error| error.to_string())?;
        Ok(Self {
            schema_id: project.registry.id_of(DoorRefusal::contract(), &name).map_err(|error| error.to_string())?,
            name,
        })
    }
}

/// Never blocks, and a report that cannot be sent is lost: the caller has the refusal itself.
pub(crate) fn report(door: &Arc<Shared>, run: &Run, violations: &[Violation]) -> Option<()> {
    let (topic, contract) = (door.connection.refusals.as_ref()?, &door.contract);
    let violation =
        |found: &Violation| built_in::Violation { path: contract.path_pattern(&found.path), ..found.into() };
    let refusal = DoorRefusal {
        route: door.connection.route.name.clone(),
        contract: contract.name.clone(),
        version: contract.version as i32,
        violations: violations.iter().map(violation).collect(),
    };
    // A blank name may be the very thing that was refused.
    let named = |name: &str| Some(name).filter(|name| !name.trim().is_empty()).unwrap_or("(blank)").to_owned();
    let attempt = run.attempt.filter(|attempt| *attempt >= 1);
    let run = Run {
        agent: named(&run.agent),
        run_id: named(&run.run_id),
        attempt,
        stamp: Default::default(),
        key_scope: None,
    };
    let datum = run.seal(&refusal).ok()?;

    let (value, in_flight) = (frame(topic.schema_id, &datum), door.in_flight.clone());
    let parcel = ProducerRecord { topic: &topic.name, key: None, value: Some(&value), token: None };
    in_flight.reports.with(|count| *count += 1);
    if !door.connection.sender.try_send(&parcel, move |_| in_flight.reports.change(|count| *count -= 1)) {
        door.in_flight.reports.change(|count| *count -= 1);
    }
    Some(())
}
