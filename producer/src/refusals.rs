//! Reports of refusals at the door, which no gate would otherwise see. They go to the route `dropgate`.

use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_config::BUILT_IN_ROUTE;
use dropgate_schemas::typed::Body;
use dropgate_schemas::{Contract, Violation};

use crate::built_in::{self, DoorRefusal};
use crate::run::Run;
use crate::staging::{StagingRecord, StagingWriter};
use crate::waiting::Watched;

impl From<&Violation> for built_in::Violation {
    fn from(Violation { code, path, rule, message, .. }: &Violation) -> Self {
        Self { code: code.to_string(), path: path.clone(), rule: rule.clone(), message: message.clone() }
    }
}

/// The sender of one route's `door_refusal` drops.
pub(crate) struct RefusalReporter {
    route: String,
    writer: StagingWriter,
    schema_id: u32,
}

impl RefusalReporter {
    /// Shares the Kafka producer of `door_writer`.
    pub fn open(project: &Project, route: &str, door_writer: &StagingWriter) -> anyhow::Result<Self> {
        let topic = &project.route(Some(BUILT_IN_ROUTE), None)?.staging;
        let writer = door_writer.for_topic(topic)?;
        let schema_id = project.registry.id_of(DoorRefusal::contract(), topic)?;
        Ok(Self { route: route.into(), writer, schema_id })
    }

    /// Never blocks, and a report that cannot be sent is lost: the caller has the refusal itself.
    ///
    /// `unanswered` counts the report until the broker has answered.
    pub fn report(&self, contract: &Contract, run: &Run, violations: &[Violation], unanswered: &Arc<Watched<usize>>) {
        let Ok(datum) = reporting_run(run).seal(&refusal(&self.route, contract, violations)) else { return };
        let record = StagingRecord::framed(self.schema_id, &datum, None, None);
        let counter = unanswered.clone();
        let count_down = move || counter.change(|count| *count -= 1);
        let on_delivery = count_down.clone();
        unanswered.with(|count| *count += 1);
        if self.writer.try_send(&record, move |_| on_delivery()).is_err() {
            count_down();
        }
    }
}

/// The body of a report. Its paths are patterns, because a map key may be sensitive.
fn refusal(route: &str, contract: &Contract, violations: &[Violation]) -> DoorRefusal {
    let mask = |found: &Violation| built_in::Violation { path: contract.path_pattern(&found.path), ..found.into() };
    DoorRefusal {
        route: route.into(),
        contract: contract.name.clone(),
        version: contract.version as i32,
        violations: violations.iter().map(mask).collect(),
    }
}

/// A run whose stamp is valid. A blank name or a wrong attempt may be the very thing that was refused.
fn reporting_run(run: &Run) -> Run {
    let or_placeholder = |name: &str| if name.trim().is_empty() { "(blank)" } else { name }.to_owned();
    Run {
        agent: or_placeholder(&run.agent),
        run_id: or_placeholder(&run.run_id),
        attempt: run.attempt.filter(|attempt| *attempt >= 1),
        stamp: Default::default(),
        key_scope: None,
    }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::Code;

    use super::*;
    use crate::testing::body;

    #[test]
    fn a_run_with_an_invalid_stamp_can_still_report_its_refusal() {
        let run = Run::fresh(" ").id("").attempt(0).with("unknown", 1);
        assert!(run.seal(&body("a")).is_err());
        let reporting = reporting_run(&run);
        assert_eq!(reporting.agent, "(blank)");
        assert!(reporting.seal(&body("a")).is_ok());
    }

    #[test]
    fn a_report_holds_no_index_or_unknown_name() {
        let violation = Violation::new(Code::UnknownField, "/violations/3/SECRET", "is unknown");
        let report = refusal("drops", DoorRefusal::contract(), &[violation]);
        assert_eq!(report.violations[0].path, "/violations/*/*");
    }
}
