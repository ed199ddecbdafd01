//! The listener for one connection's verdicts. It reads only the partition that its tokens name.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use dropgate_bus::{BusError, Scan, ScanRange};
use dropgate_config::Config;
use dropgate_records::{RecordView, VerdictRecord, verdict_partition};
use uuid::Uuid;

use crate::drop_state::DropState;
use crate::outcome::{Outcome, RefusedBy};
use crate::waiters::Waiters;

/// The longest that the listener's thread outlives its connection.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct VerdictListener {
    token_prefix: String,
    tokens_issued: AtomicU64,
    waiters: Arc<Waiters<DropState>>,
}

impl VerdictListener {
    /// Has its position in the topic when it returns, so it misses no verdict on a later drop.
    pub fn start(config: &Config, topic: &str) -> Result<Self, BusError> {
        let id = Uuid::new_v4();
        let mut partition = 0;
        let scan = Scan::open_partitions(config, topic, ScanRange::New, |count| {
            partition = verdict_partition(id.to_string().as_bytes(), count);
            vec![partition]
        })?;
        let waiters = Arc::default();
        let while_open = Arc::downgrade(&waiters);
        std::thread::spawn(move || listen(scan, &while_open));
        Ok(Self { token_prefix: format!("@{partition}:{}", id.simple()), tokens_issued: 0.into(), waiters })
    }

    /// A new token, whose verdict will update `drop`.
    pub fn issue_token(&self, drop: &Arc<DropState>) -> String {
        let token = format!("{}:{}", self.token_prefix, self.tokens_issued.fetch_add(1, Ordering::Relaxed));
        self.waiters.insert(token.clone(), drop);
        token
    }
}

fn listen(mut scan: Scan, while_open: &Weak<Waiters<DropState>>) {
    while let Some(waiters) = while_open.upgrade() {
        match scan.next(POLL_TIMEOUT) {
            Ok(Some(record)) => deliver(&waiters, &record),
            Ok(None) => {}
            Err(cause) => tracing::warn!(%cause, "cannot read the verdicts"),
        }
    }
}

/// Other producers' verdicts share the partition, so a record that nobody here waits for is ignored.
fn deliver(waiters: &Waiters<DropState>, record: &impl RecordView) {
    if let Some(Ok(token)) = record.key().map(str::from_utf8)
        && let Some(drop) = waiters.take(token)
        && let Some(Ok(verdict)) = record.value().map(serde_json::from_slice)
    {
        drop.update(outcome_of(verdict));
    }
}

fn outcome_of(VerdictRecord { accepted, origin, violations, warnings, duplicate, .. }: VerdictRecord) -> Outcome {
    if accepted {
        Outcome::Accepted { origin, warnings, duplicate }
    } else {
        Outcome::Refused { by: RefusedBy::Gate, origin: Some(origin), violations }
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::OwnedRecord;
    use serde_json::json;

    use super::*;

    fn verdict(token: &str, accepted: bool) -> OwnedRecord {
        let value = json!({"v": 1, "accepted": accepted, "origin": "staging/0/7", "violations": [], "warnings": []});
        OwnedRecord { key: Some(token.into()), value: Some(value.to_string().into()), ..OwnedRecord::default() }
    }

    #[test]
    fn a_verdict_reaches_only_the_drop_with_its_token() {
        let waiters = Waiters::default();
        let [accepted, refused, waiting] = ["a", "b", "c"].map(|token| {
            let drop = DropState::new(None, false);
            waiters.insert(token.into(), &drop);
            drop
        });
        for record in [verdict("other", true), OwnedRecord::default(), verdict("b", false), verdict("a", true)] {
            deliver(&waiters, &record);
        }
        assert!(matches!(accepted.read(), Outcome::Accepted { duplicate: false, .. }));
        assert!(matches!(refused.read(), Outcome::Refused { by: RefusedBy::Gate, origin: Some(_), .. }));
        assert!(matches!(waiting.read(), Outcome::Unknown { .. }));
    }
}
