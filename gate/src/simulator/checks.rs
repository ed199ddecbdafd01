//! What must hold in every run.

use dropgate_config::TopicRole;
use dropgate_records::{RecordView, Refusal, VerdictRecord, header};

use super::cluster::{Cluster, Expected};
use super::plan::Loss;
use super::record::{SimRecord, number_in};
use super::transactions::{GateId, Log, Output, Visibility};
use crate::core::OutputRecord;

/// Checks a record as it is sent, whether or not its transaction commits.
pub(super) fn check_output(record: &OutputRecord<'_, SimRecord>, gate: GateId, cluster: &mut Cluster) -> (Log, Output) {
    let number = number_in(record.key.expect("the key is kept"));
    let staged = &cluster.staged[number];
    let original = &staged.record;
    let header = |name| record.headers.iter().find(|header| header.name == name).map(|header| &header.value);
    let mut output =
        Output { number, reason: None, size: 100, written_at: cluster.now, visibility: Visibility::Open(gate) };
    if record.topic == TopicRole::Verdicts {
        let verdict: VerdictRecord = serde_json::from_slice(record.value.unwrap()).unwrap();
        output.reason = verdict.violations.first().map(|violation| violation.code.to_string());
        assert_eq!(verdict.accepted, output.reason.is_none());
        return (Log::Verdicts(record.partition), output);
    }
    assert_eq!(record.origin, Some(&*format!("drops.staging/{}/{}", original.partition(), original.offset())));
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
    if !is_whole {
        let refusal: Refusal = serde_json::from_slice(header(header::REFUSAL).unwrap()).unwrap();
        assert!(refusal.truncated && original.size() > cluster.limit(log), "record {number} is truncated needlessly");
        cluster.coverage.truncated_letters += 1;
    }
    output.reason = header(header::REASON).map(|code| String::from_utf8_lossy(code).into());
    (log, output)
}

/// Checks what a `read_committed` reader sees once the gates have caught up.
pub(super) fn check_exactly_once(cluster: &Cluster) {
    let may_lose_markers = cluster.plan.rates.lost_markers > 0.0;
    let mut copies = vec![Vec::new(); cluster.staged.len()];
    let mut verdicts = copies.clone();
    for &log in cluster.transactions.logs.keys() {
        let is_verdicts = matches!(log, Log::Verdicts(_));
        // Records are numbered in the order in which they were staged.
        let mut last_numbers = vec![None; cluster.staging.len()];
        for (_, output) in cluster.transactions.read(log) {
            let number = output.number;
            if is_verdicts {
                verdicts[number].push(output.reason.as_deref());
                continue;
            }
            copies[number].push(output.reason.as_deref());
            assert_eq!(copies[number].len(), 1, "record {number} is doubled");
            // A record whose copy was lost with its marker is judged again. If that changes its verdict, it comes late.
            if may_lose_markers && cluster.staged[number].expected == Expected::SinkOrUnknownSchema {
                continue;
            }
            let last = last_numbers[cluster.staged[number].record.partition() as usize].replace(number);
            assert!(last < Some(number), "record {number} follows {last:?} in {log:?}");
        }
    }
    for (number, staged) in cluster.staged.iter().enumerate() {
        let Some(&reason) = copies[number].first() else {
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
        };
        assert!(is_right, "record {number} is {:?}, but has the reason {reason:?}", staged.expected);
        // After a lost marker, a verdict may be missing or repeated; see docs/guarantees.md.
        if !may_lose_markers {
            let expected = Vec::from_iter(staged.record.header(header::WAIT).map(|_| reason));
            assert_eq!(verdicts[number], expected, "the verdicts on record {number}");
        }
    }
    let committed = copies.iter().flatten().count() as u64;
    assert!(may_lose_markers || cluster.counted <= committed, "the metrics count records that were not committed");
}
