#[path = "../../../devkit/src/reference/contracts.rs"]
mod contracts;

use contracts::*;
use dropgate_consumer::Asker;
use dropgate_producer::Door;

fn a_door_for_any_json(_: Door<serde_json::Value>) {}

fn another_contract(door: &Door<StepDrop>, request: &ResearchRequest) {
    let _ = door.publish(request);
}

fn a_carve_without_its_manifest() -> Carve {
    Carve { members: Vec::new() }
}

fn a_stamp_field_in_the_body(drop: StepDrop) -> StepDrop {
    StepDrop { run_id: "run-7".into(), ..drop }
}

fn asking_what_has_no_reply(_: Asker<StepDrop>) {}

fn main() {}
