//! Listens for one connection's verdicts, on the one partition that its tokens name.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dropgate_bus::{BusError, Record, Scan, ScanRange};
use dropgate_config::Config;
use dropgate_records::RecordView;
use dropgate_records::{VerdictRecord, verdict_partition};
use uuid::Uuid;

use crate::receipt::Slot;
use crate::waiting::Expected;
use crate::{Outcome, RefusedBy};

pub(crate) struct Verdicts {
    /// How all of its tokens start.
    prefix: String,
    issued: AtomicU64,
    expected: Arc<Expected<Slot>>,
}

impl Verdicts {
    /// Has found its place in the topic when it returns, so it misses no verdict on a later drop.
    pub fn listen(config: &Config, topic: &str) -> Result<Self, BusError> {
        let (id, mut partition) = (Uuid::new_v4(), 0);
        let mut scan = Scan::open_partitions(config, topic, ScanRange::New, |count| {
            partition = verdict_partition(id.to_string().as_bytes(), count);
            vec![partition]
        })?;
        let expected = Arc::<Expected<Slot>>::default();
        let while_open = Arc::downgrade(&expected);
        std::thread::spawn(move || {
            while let Some(expected) = while_open.upgrade() {
                match scan.next(Duration::from_millis(100)) {
                    Ok(record) => record.and_then(|record| deliver(&expected, &record)).unwrap_or_default(),
                    Err(cause) => tracing::warn!(%cause, "cannot read the verdicts"),
                }
            }
        });
        Ok(Self { prefix: format!("@{partition}:{}", id.simple()), issued: 0.into(), expected })
    }

    /// A token whose verdict will go to `slot`.
    pub fn expect(&self, slot: &Arc<Slot>) -> String {
        let token = format!("{}:{}", self.prefix, self.issued.fetch_add(1, Ordering::Relaxed));
        self.expected.insert(token.clone(), slot);
        token
    }
}

fn deliver(expected: &Expected<Slot>, record: &Record) -> Option<()> {
    let slot = expected.take(str::from_utf8(record.key()?).ok()?)?;
    let VerdictRecord { accepted, origin, violations, warnings, .. } = serde_json::from_slice(record.value()?).ok()?;
    slot.update(match accepted {
        true => Outcome::Accepted { origin, warnings },
        false => Outcome::Refused { by: RefusedBy::Gate, origin: Some(origin), violations },
    });
    Some(())
}
