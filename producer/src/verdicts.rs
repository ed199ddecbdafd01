//! Listens for this door's verdicts, on the one partition that its tokens map to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use dropgate_bus::{BusError, Config, Record, Scan, ScanRange, VerdictRecord, verdict_partition};
use uuid::Uuid;

use crate::outcome::{Outcome, RefusedBy, Slot};

#[derive(Default)]
struct Waiting {
    /// By token. A receipt that was dropped leaves a dead entry, until the next sweep.
    slots: HashMap<String, Weak<Slot>>,
    issued: u64,
}

pub(crate) struct Verdicts {
    door: String,
    waiting: Arc<Mutex<Waiting>>,
}

impl Verdicts {
    /// Has found its place in the topic when it returns, so it misses no verdict on a later drop.
    pub fn listen(config: &Config, topic: &str) -> Result<Self, BusError> {
        let door = Uuid::new_v4().simple().to_string();
        let mut scan = Scan::open_partitions(config, topic, ScanRange::New, |count| {
            vec![verdict_partition(door.as_bytes(), count)]
        })?;
        let waiting = Arc::<Mutex<Waiting>>::default();
        let while_open = Arc::downgrade(&waiting);
        std::thread::spawn(move || {
            while let Some(waiting) = while_open.upgrade() {
                match scan.next(Duration::from_millis(100)) {
                    Ok(record) => record.and_then(|record| deliver(&waiting, &record)).unwrap_or_default(),
                    Err(cause) => tracing::warn!(%cause, "cannot read the verdicts"),
                }
            }
        });
        Ok(Self { door, waiting })
    }

    /// A token whose verdict will go to `slot`.
    pub fn expect(&self, slot: &Arc<Slot>) -> String {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        if waiting.slots.len() == waiting.slots.capacity() {
            waiting.slots.retain(|_, slot| slot.strong_count() > 0);
            let room = waiting.slots.len();
            waiting.slots.reserve(room);
        }
        waiting.issued += 1;
        let token = format!("{}:{}", self.door, waiting.issued);
        waiting.slots.insert(token.clone(), Arc::downgrade(slot));
        token
    }
}

fn deliver(waiting: &Mutex<Waiting>, record: &Record) -> Option<()> {
    let slot = waiting
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .slots
        .remove(str::from_utf8(record.key()?).ok()?)?
        .upgrade()?;
    let VerdictRecord { accepted, origin, violations, warnings, .. } = serde_json::from_slice(record.value()?).ok()?;
    slot.update(match accepted {
        true => Outcome::Accepted { origin, warnings },
        false => Outcome::Refused { by: RefusedBy::Gate, origin: Some(origin), violations },
    });
    Some(())
}
