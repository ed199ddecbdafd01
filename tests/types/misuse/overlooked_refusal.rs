#[path = "../../../devkit/src/reference/contracts.rs"]
mod contracts;

#[deny(unused_must_use)]
pub fn overlook(door: &dropgate_producer::Door<contracts::StepDrop>, drop: &contracts::StepDrop) {
    door.publish(drop);
    door.publish(drop).unwrap();
    door.publish(drop).unwrap().wait(std::time::Duration::ZERO);
}

fn main() {}
