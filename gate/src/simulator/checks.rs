//! What must hold in every run.

use std::collections::BTreeMap;

use dropgate_config::TopicRole;
use dropgate_records::{KeyBatch, RecordView, Refusal, VerdictRecord, header};

use super::cluster::{Cluster, Expected};
use super::plan::Loss;
use super::record::{SimRecord, number_in};
use super::transactions::{GateId, Log, Output, Visibility};
use crate::core::OutputRecord;

/// Checks a record as it is sent, whether or not its transaction commits.
pub(super) fn check_output(record: &OutputRecord<'_, SimRecord>, gate: GateId, cluster: &mut Cluster) -> (Log, Output) {
    let mut output = Output {
        number: 0,
        reason: None,
        duplicate_of: None,
        keys: None,
        size: 100,
        written_at: cluster.now,
        visibility: Visibility::Open(gate),
    };
    if record.topic == TopicRole::Keys {
        output.keys = Some(KeyBatch::parse(record.value.unwrap()).unwrap());
        return (Log::Keys(record.partition), output);
    }
    let number = number_in(record.key.expect("the key is kept"));
    output.number = number;
    let staged = &cluster.staged[number];
    let original = &staged.record;
    let header = |name| record.headers.iter().find(|header| header.name == name).map(|header| &header.value);
    if record.topic == TopicRole::Verdicts {
        let verdict: VerdictRecord = serde_json::from_slice(record.value.unwrap()).unwrap();
        output.reason = verdict.violations.first().map(|violation| violation.code.to_string());
        assert_eq!(verdict.accepted, output.reason.is_none());
        output.duplicate_of = verdict.duplicate.then_some(verdict.origin);
        return (Log::Verdicts(record.partition), output);
    }
    assert_eq!(record.origin, Some(&*origin_of(original)));
    let is_whole = record.users_headers_of.is_some();
    if is_whole {
        assert_eq!(record.value, original.value(), "record {number} is altered");
        output.size = original.size();
    }
    if record.topic == TopicRole::Sink {
        let has_passed = !matches!(staged.expected, Expected::Dead(reason) if reason != "unforwardable");
        assert!(has_passed, "record {number} is sent to the sink, but is {:?}", staged.expected);
        assert!(is_whole && record.partition == original.partition() && record.timestamp == Some(original.timestamp()));
        assert_eq!(header(header::REPLAY).is_some(), staged.is_genuine_replay, "the lineage of record {number}");
        return (Log::Sink(record.partition), output);
    }
    let log = Log::Dead(record.partition);
    assert_eq!(header(header::IDEMPOTENT).is_some(), original.is_idempotent(), "a letter keeps that header");
    if !is_whole {
        let refusal: Refusal = serde_json::from_slice(header(header::REFUSAL).unwrap()).unwrap();
        assert!(refusal.truncated && original.size() > cluster.limit(log), "record {number} is truncated needlessly");
        cluster.coverage.truncated_letters += 1;
    }
    output.reason = header(header::REASON).map(|code| String::from_utf8_lossy(code).into());
    (log, output)
}

fn origin_of(record: &SimRecord) -> String {
    format!("drops.staging/{}/{}", record.partition(), record.offset())
}

/// Checks what a `read_committed` reader sees once the gates have caught up.
pub(super) fn check_exactly_once(cluster: &mut Cluster) {
    let may_lose_markers = cluster.plan.rates.lost_markers > 0.0;
    let mut copies = vec![Vec::new(); cluster.staged.len()];
    let mut verdicts = vec![Vec::new(); cluster.staged.len()];
    // By `drop_id`: the record that is in the sink.
    let mut firsts = BTreeMap::new();
    for &log in cluster.transactions.logs.keys().filter(|log| !matches!(log, Log::Keys(_))) {
        let is_verdicts = matches!(log, Log::Verdicts(_));
        // Records are numbered in the order in which they were staged.
        let mut last_numbers = vec![None; cluster.staging.len()];
        for (_, output) in cluster.transactions.read(log) {
            let number = output.number;
            if is_verdicts {
                verdicts[number].push((output.reason.as_deref(), output.duplicate_of.clone()));
                continue;
            }
            copies[number].push(output.reason.as_deref());
            assert_eq!(copies[number].len(), 1, "record {number} is doubled");
            if let Expected::Keyed { drop, .. } = cluster.staged[number].expected
                && output.reason.is_none()
                && let Some(other) = firsts.insert(drop, &cluster.staged[number])
            {
                panic!("record {number} is a retry of {}, and both are in the sink", origin_of(&other.record));
            }
            // A record whose copy was lost with its marker is judged again. If that changes its verdict, it comes late.
            if may_lose_markers && cluster.staged[number].expected == Expected::SinkOrUnknownSchema {
                continue;
            }
            let last = last_numbers[cluster.staged[number].record.partition() as usize].replace(number);
            assert!(last < Some(number), "record {number} follows {last:?} in {log:?}");
        }
    }
    for (number, staged) in cluster.staged.iter().enumerate() {
        // Without an offset, a gate goes on after the last copy. The duplicates that follow it get their verdicts again.
        if copies[number].is_empty() && cluster.plan.loss.is_some() {
            verdicts[number].dedup();
        }
        let first = if let Expected::Keyed { drop, .. } = staged.expected { firsts.get(&drop) } else { None };
        let check_verdict = |reason, duplicate_of| {
            let expected = Vec::from_iter(staged.record.header(header::WAIT).map(|_| (reason, duplicate_of)));
            // After a lost marker, a verdict may be missing or repeated; see docs/guarantees.md.
            assert!(may_lose_markers || verdicts[number] == expected, "record {number} has {:?}", verdicts[number]);
        };
        let Some(&reason) = copies[number].first() else {
            if let Some(first) = first.filter(|first| first.expected == staged.expected) {
                if !staged.is_deleted {
                    check_verdict(None, Some(origin_of(&first.record)));
                }
                cluster.coverage.duplicates += 1;
                continue;
            }
            // A topic that is created again may leave no trace of the records that were never judged.
            let is_known =
                cluster.asked_about.contains(&staged.record.partition()) || cluster.plan.loss == Some(Loss::Topic);
            assert!(staged.is_deleted && is_known, "record {number} is lost");
            continue;
        };
        let is_right = match staged.expected {
            Expected::Sink => reason.is_none(),
            Expected::Dead(code) => reason == Some(code),
            Expected::SinkOrUnknownSchema => matches!(reason, None | Some("unknown_schema")),
            Expected::Keyed { .. } => match reason {
                Some("key_reused") => first.is_some_and(|first| first.expected != staged.expected),
                Some("unforwardable") => staged.record.size() > cluster.limit(Log::Sink(0)),
                Some("over_budget") => cluster.plan.budget.is_some(),
                other => other.is_none(),
            },
        };
        assert!(is_right, "record {number} is {:?}, but has the reason {reason:?}", staged.expected);
        cluster.coverage.reused_keys += u64::from(reason == Some("key_reused"));
        check_verdict(reason, None);
    }
    let committed = copies.iter().flatten().count() as u64;
    assert!(may_lose_markers || cluster.counted <= committed, "the metrics count records that were not committed");
}
