//! The doors and stages that count the refusals of generated types, such as those of `parse`.

use std::process;
use std::sync::{Arc, LazyLock, Weak};

use arc_swap::ArcSwap;
use dropgate_schemas::typed::observe_refusals;
use dropgate_schemas::{Contract, Violation};

use crate::door_state::DoorState;
use crate::run::Run;

/// Something that can report a refusal as its own.
#[doc(hidden)]
pub trait RefusalCounter: Send + Sync {
    /// False if it does not publish this contract. It must not wait.
    fn count(&self, generated: &Contract, violations: &[Violation]) -> bool;
}

#[derive(Clone)]
struct Listed {
    counter: Weak<dyn RefusalCounter>,
    /// A forked child must not use its parent's Kafka clients.
    process: u32,
}

/// The newest is last. It has no lock, which a fork could copy while it is held.
static COUNTERS: LazyLock<ArcSwap<Vec<Listed>>> = LazyLock::new(ArcSwap::default);

/// Offers refusals to `counter` for as long as it lives. A refusal is counted once, by the newest counter that takes it.
#[doc(hidden)]
pub fn add_counter(counter: &Arc<impl RefusalCounter + 'static>) {
    observe_refusals(offer);
    let added = Listed { counter: Arc::downgrade(counter) as _, process: process::id() };
    COUNTERS.rcu(|counters| {
        let alive = counters.iter().filter(|listed| listed.counter.strong_count() > 0);
        Vec::from_iter(alive.chain([&added]).cloned())
    });
}

fn offer(generated: &Contract, violations: &[Violation]) {
    let counters = COUNTERS.load_full();
    let process = process::id();
    for listed in counters.iter().rev().filter(|listed| listed.process == process) {
        if listed.counter.upgrade().is_some_and(|counter| counter.count(generated, violations)) {
            return;
        }
    }
}

/// A door's counter, which reports under the door's run.
#[doc(hidden)]
pub struct DoorCounter {
    pub(crate) door: Weak<DoorState>,
    pub(crate) run: Run,
}

impl RefusalCounter for DoorCounter {
    fn count(&self, generated: &Contract, violations: &[Violation]) -> bool {
        let Some(door) = self.door.upgrade() else { return false };
        let is_own = door.contract.name == generated.name && door.contract.version == generated.version;
        if is_own {
            door.report_refusal(&self.run, violations);
        }
        is_own
    }
}
