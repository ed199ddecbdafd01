#[path = "../../../devkit/src/reference/contracts.rs"]
mod contracts;

use contracts::*;
use dropgate_producer::Outcome;

pub fn forgets_blocked(answer: &ResearchReturn) {
    match answer.status {
        ResearchStatus::Complete => {}
    }
}

pub fn forgets_unknown(outcome: Outcome) {
    match outcome {
        Outcome::Accepted { .. } | Outcome::Refused { .. } | Outcome::Pending { .. } => {}
        Outcome::Unavailable { .. } | Outcome::Cancelled { .. } => {}
    }
}

pub fn forgets_killed(ended: dropgate_producer::built_in::DoorReturn) {
    use dropgate_producer::built_in::Ending::*;
    match ended.ending {
        Complete | HarvestUnverified | ProtocolFailed | Failed | TimedOut | InfraFailed | Cancelled | Refused => {}
    }
}

fn main() {}
