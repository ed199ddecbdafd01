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

fn main() {}
