//! The sink record or the dead letter for a staged record, and its verdict.

use chrono::DateTime;
use dropgate_config::TopicRole;
use dropgate_records::{KeyBatch, Lineage, Origin, RecordView, Refusal, VerdictRecord, header, verdict_partition};
use dropgate_schemas::Verdict;

use super::decide::Decision;
use super::state::WorkerState;
use super::topology::Destinations;

/// A truncated letter keeps a key of up to this size, and its refusal leaves this much of the topic's limit free.
const TRUNCATED_KEY_BYTES: usize = 128;
const TRUNCATED_OVERHEAD: usize = 600;

pub(crate) struct Header {
    pub name: &'static str,
    pub value: Vec<u8>,
}

/// A record for the producer. Its headers are the user's, then the origin, then `headers`.
pub(crate) struct OutputRecord<'a, R> {
    pub topic: TopicRole,
    pub partition: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// `None` means now.
    pub timestamp: Option<i64>,
    /// The staged record whose headers it keeps, except for Dropgate's own.
    pub users_headers_of: Option<&'a R>,
    pub origin: Option<&'a str>,
    pub headers: &'a [Header],
}

impl<'a, R> OutputRecord<'a, R> {
    /// A record for the log of keys.
    pub(super) fn of_keys(value: &'a [u8]) -> Self {
        Self {
            topic: TopicRole::Keys,
            partition: KeyBatch::LOG_PARTITION,
            key: None,
            value: Some(value),
            timestamp: None,
            users_headers_of: None,
            origin: None,
            headers: &[],
        }
    }
}

/// A staged record, and what is to be written for it.
pub(super) struct Write<R> {
    pub staged: R,
    pub copy: Option<CopyPlan>,
    pub verdict: Option<Box<VerdictPlan>>,
}

/// A sink record or a dead letter, without the parts that the staged record has.
pub(super) struct CopyPlan {
    topic: TopicRole,
    partition: i32,
    is_truncated: bool,
    headers: Vec<Header>,
}

pub(super) struct VerdictPlan {
    partition: i32,
    value: Vec<u8>,
}

impl<R: RecordView> Write<R> {
    /// Gives `send` each record to write. `origin` is a buffer, so that no record needs an allocation.
    #[inline]
    pub fn try_for_each<E>(
        &self,
        staging: &str,
        origin: &mut String,
        send: &mut impl FnMut(OutputRecord<'_, R>) -> Result<(), E>,
    ) -> Result<(), E> {
        let staged = &self.staged;
        if let Some(copy) = &self.copy {
            Origin::write(origin, staging, staged.partition(), staged.offset());
            let is_whole = !copy.is_truncated;
            send(OutputRecord {
                topic: copy.topic,
                partition: copy.partition,
                key: staged.key().filter(|key| is_whole || key.len() <= TRUNCATED_KEY_BYTES),
                value: staged.value().filter(|_| is_whole),
                // A letter gets a fresh timestamp, because retention goes by it.
                timestamp: (copy.topic == TopicRole::Sink).then(|| staged.timestamp()),
                users_headers_of: is_whole.then_some(staged),
                origin: Some(origin),
                headers: &copy.headers,
            })?;
        }
        if let Some(verdict) = &self.verdict {
            send(OutputRecord {
                topic: TopicRole::Verdicts,
                partition: verdict.partition,
                key: staged.header(header::WAIT),
                value: Some(&verdict.value),
                timestamp: None,
                users_headers_of: None,
                origin: None,
                headers: &[],
            })?;
        }
        Ok(())
    }
}

/// `None` for a duplicate.
#[inline]
pub(super) fn copy(
    record: &impl RecordView,
    decision: &Decision,
    to: &Destinations,
    state: &WorkerState,
) -> Option<CopyPlan> {
    if decision.duplicate_of().is_some() {
        return None;
    }
    let mut headers = Vec::new();
    let Some(first_violation) = decision.verdict.violations.first() else {
        if !decision.verdict.warnings.is_empty() {
            headers.push(Header { name: header::WARNINGS, value: warned_rules(&decision.verdict).join(",").into() });
        }
        if let Some(lineage) = &decision.lineage {
            let value = serde_json::to_vec(lineage).expect("a lineage has only strings for keys");
            headers.push(Header { name: header::REPLAY, value });
        }
        return Some(CopyPlan { topic: TopicRole::Sink, partition: record.partition(), is_truncated: false, headers });
    };
    let mut room = Refusal::MAX_BYTES;
    if decision.is_truncated {
        room = room.min(to.dead.settings.max_bytes.saturating_sub(TRUNCATED_OVERHEAD));
    }
    headers.push(Header { name: header::REASON, value: first_violation.code.to_string().into() });
    headers.push(Header { name: header::REFUSAL, value: refusal(record, decision, state).fit(room) });
    if record.is_idempotent() {
        headers.push(Header { name: header::IDEMPOTENT, value: b"true".into() });
    }
    let partition = to.dead_partition(record.partition());
    Some(CopyPlan { topic: TopicRole::Dead, partition, is_truncated: decision.is_truncated, headers })
}

/// `None` unless the record's producer waits for a verdict.
#[inline]
pub(super) fn verdict(
    record: &impl RecordView,
    decision: &Decision,
    to: &Destinations,
    state: &WorkerState,
) -> Option<Box<VerdictPlan>> {
    let token = record.header(header::WAIT).filter(|token| token.len() <= VerdictRecord::MAX_TOKEN_BYTES)?;
    let mut verdict = VerdictRecord {
        v: VerdictRecord::FORMAT,
        accepted: decision.verdict.passed(),
        origin: decision.duplicate_of().map_or_else(|| origin(record, state), Origin::to_string),
        duplicate: decision.duplicate_of().is_some(),
        violations: Vec::new(),
        warnings: Vec::new(),
    };
    if verdict.accepted {
        verdict.warnings = warned_rules(&decision.verdict);
    } else {
        // The same violations as in the dead letter, which bounds their size.
        let mut refusal = refusal(record, decision, state);
        refusal.fit(Refusal::MAX_BYTES);
        verdict.violations = refusal.violations;
    }
    Some(Box::new(VerdictPlan {
        partition: verdict_partition(token, to.verdicts.layout.partitions()),
        value: serde_json::to_vec(&verdict).expect("a verdict has only strings for keys"),
    }))
}

fn origin(record: &impl RecordView, state: &WorkerState) -> String {
    let staging = &state.settings.route.staging;
    let mut origin = String::with_capacity(staging.len() + 24);
    Origin::write(&mut origin, staging, record.partition(), record.offset());
    origin
}

fn refusal(record: &impl RecordView, decision: &Decision, state: &WorkerState) -> Refusal {
    let contract = decision.contract.map(|index| state.snapshot.contracts.get(index));
    let Lineage { first_origin, replays, mended_by } = match &decision.lineage {
        Some(lineage) => Lineage::clone(lineage),
        None => Lineage { first_origin: origin(record, state), replays: 0, mended_by: Vec::new() },
    };
    Refusal {
        v: Refusal::FORMAT,
        contract: contract.map(|contract| contract.name.clone()),
        version: contract.map(|contract| contract.version),
        staged_at: DateTime::from_timestamp_millis(record.timestamp()).unwrap_or_default(),
        first_origin,
        replays,
        mended_by,
        gate: state.settings.gate_id.clone(),
        violations: decision.verdict.violations.clone(),
        omitted: 0,
        truncated: decision.is_truncated,
        stage: None,
    }
}

fn warned_rules(verdict: &Verdict) -> Vec<String> {
    let mut rules: Vec<String> = verdict.warnings.iter().filter_map(|warning| warning.rule.clone()).collect();
    rules.sort();
    rules.dedup();
    rules
}
