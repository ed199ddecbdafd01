//! The sink record, the dead letter and the verdict for a staged record.

use chrono::DateTime;
use dropgate_bus::{BusError, Headers, Record, TopicHandle, TransactionalProducer, TransactionalRecord};
use dropgate_records::RecordView;
use dropgate_records::{Lineage, Origin, Refusal, VerdictRecord, header, verdict_partition};
use dropgate_schemas::Verdict;

use super::decide::Decision;
use crate::edition::Edition;
use crate::lane::Lane;
use crate::topology::Outlets;

/// A truncated letter keeps a key of up to this size, and its refusal leaves this much of the topic's limit free.
const TRUNCATED_KEY_BYTES: usize = 128;
const TRUNCATED_OVERHEAD: usize = 600;

pub(super) struct Renderer<'a> {
    lane: &'a Lane,
    sink: TopicHandle,
    dead: TopicHandle,
    verdicts: TopicHandle,
    /// Of the record in hand.
    origin: String,
}

impl<'a> Renderer<'a> {
    pub fn new(lane: &'a Lane, outbox: &mut TransactionalProducer) -> Result<Self, BusError> {
        let route = &lane.route;
        Ok(Self {
            lane,
            sink: outbox.topic(&route.sink)?,
            dead: outbox.topic(&route.dead)?,
            verdicts: outbox.topic(&route.verdicts)?,
            origin: String::new(),
        })
    }

    /// The record on its way to the sink or to the dead letters.
    #[inline]
    pub fn forwarded<'r>(
        &mut self,
        record: &'r Record,
        decision: &Decision,
        edition: &Edition,
        outlets: &Outlets,
    ) -> TransactionalRecord<'r> {
        Origin::write(&mut self.origin, &self.lane.route.staging, record.partition(), record.offset());
        let mut headers = if decision.truncated { Headers::default() } else { record.copy_users_headers() };
        headers.add(header::ORIGIN, self.origin.as_bytes());
        let (key, value, partition) = (record.key(), record.value(), record.partition());
        let Some(first) = decision.verdict.violations.first() else {
            if !decision.verdict.warnings.is_empty() {
                headers.add(header::WARNINGS, warned_rules(&decision.verdict).join(",").as_bytes());
            }
            if let Some(lineage) = &decision.lineage {
                headers.add(header::REPLAY, &serde_json::to_vec(lineage).expect("a lineage has only strings for keys"));
            }
            return TransactionalRecord {
                topic: self.sink,
                partition,
                key,
                value,
                timestamp: Some(record.timestamp()),
                headers,
            };
        };
        let (key, value, room) = match decision.truncated {
            false => (key, value, Refusal::MAX_BYTES),
            true => (
                key.filter(|key| key.len() <= TRUNCATED_KEY_BYTES),
                None,
                outlets.dead.settings.max_bytes.saturating_sub(TRUNCATED_OVERHEAD),
            ),
        };
        headers.add(header::REASON, first.code.to_string().as_bytes());
        headers.add(header::REFUSAL, &self.refusal(record, decision, edition).fit(room.min(Refusal::MAX_BYTES)));
        // A fresh timestamp, because retention goes by it.
        TransactionalRecord {
            topic: self.dead,
            partition: outlets.dead_partition(partition),
            key,
            value,
            timestamp: None,
            headers,
        }
    }

    fn refusal(&self, record: &Record, decision: &Decision, edition: &Edition) -> Refusal {
        let contract = decision.contract.map(|index| &edition.contracts[index]);
        let first = || Lineage { first_origin: self.origin.clone(), replays: 0, mended_by: Vec::new() };
        let Lineage { first_origin, replays, mended_by } = decision.lineage.as_deref().map_or_else(first, Clone::clone);
        Refusal {
            v: Refusal::FORMAT,
            contract: contract.map(|contract| contract.name.clone()),
            version: contract.map(|contract| contract.version),
            staged_at: DateTime::from_timestamp_millis(record.timestamp()).unwrap_or_default(),
            first_origin,
            replays,
            mended_by,
            gate: self.lane.shared.options.id.clone(),
            violations: decision.verdict.violations.clone(),
            omitted: 0,
            truncated: decision.truncated,
        }
    }

    /// The verdict on the record just forwarded, and its value, if the producer waits for one.
    #[inline]
    pub fn verdict<'r>(
        &self,
        record: &'r Record,
        decision: &Decision,
        edition: &Edition,
        outlets: &Outlets,
    ) -> Option<(TransactionalRecord<'r>, Vec<u8>)> {
        let token = record.header(header::WAIT).filter(|token| token.len() <= VerdictRecord::MAX_TOKEN_BYTES)?;
        let accepted = decision.verdict.passed();
        // The same violations as in the dead letter, which bounds their size.
        let violations = (!accepted).then(|| self.refusal(record, decision, edition)).map(|mut refusal| {
            refusal.fit(Refusal::MAX_BYTES);
            refusal.violations
        });
        let warnings = if accepted { warned_rules(&decision.verdict) } else { Vec::new() };
        let verdict = VerdictRecord {
            v: VerdictRecord::FORMAT,
            accepted,
            origin: self.origin.clone(),
            violations: violations.unwrap_or_default(),
            warnings,
        };
        let partition = verdict_partition(token, outlets.verdicts.layout.partitions());
        let outgoing = TransactionalRecord {
            topic: self.verdicts,
            partition,
            key: Some(token),
            value: None,
            timestamp: None,
            headers: Headers::default(),
        };
        Some((outgoing, serde_json::to_vec(&verdict).expect("a verdict has only strings for keys")))
    }
}

fn warned_rules(verdict: &Verdict) -> Vec<String> {
    let mut rules: Vec<String> = verdict.warnings.iter().filter_map(|warning| warning.rule.clone()).collect();
    rules.sort();
    rules.dedup();
    rules
}
