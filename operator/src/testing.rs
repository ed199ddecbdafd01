//! Fixtures for unit tests.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_records::{Action, LedgerAction, LedgerEntry, Origin, OwnedRecord, Refusal, header};
use dropgate_schemas::{Code, Violation};

use crate::decoder::Fingerprint;
use crate::dlq::letter::Letter;

pub const STAGING: &str = "drops.staging";

pub fn time(millis: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap()
}

/// An offset of staging's partition 0.
pub fn origin(offset: i64) -> Origin {
    Origin { topic: STAGING.into(), partition: 0, offset }
}

pub fn action(action: Action) -> LedgerAction {
    LedgerAction::new(action, "ops", time(0))
}

/// A ledger entry that closes these offsets of staging's partition 0.
pub fn entry(kind: Action, offsets: &[i64], staged_until: i64) -> LedgerEntry {
    let letters = [(origin(0).log(), offsets.to_vec())].into();
    LedgerEntry { letters, staged_until: time(staged_until), ..LedgerEntry::new(action(kind)) }
}

/// The refusal of a `note.v1` for breaking the rule `short`.
pub fn refusal(offset: i64) -> Refusal {
    let violation = Violation { rule: Some("short".into()), ..Violation::new(Code::RuleFailed, "/text", "too long") };
    Refusal {
        v: Refusal::FORMAT,
        contract: Some("note".into()),
        version: Some(1),
        staged_at: time(offset),
        first_origin: origin(offset).to_string(),
        replays: 0,
        mended_by: Vec::new(),
        gate: "gate".into(),
        violations: vec![violation],
        omitted: 0,
        truncated: false,
        stage: None,
    }
}

/// An open letter. `offset` is its offset in staging and in the dead-letter topic, and its time in milliseconds.
pub fn letter(offset: i64) -> Letter<OwnedRecord> {
    let record = OwnedRecord { offset, ..OwnedRecord::default() };
    Letter {
        id: origin(offset),
        refusal: Some(refusal(offset)),
        closed_by: None,
        superseded_by: None,
        record,
        original: None,
    }
}

/// An open letter that has the header `dropgate.idempotent`.
pub fn keyed_letter(offset: i64, code: Code) -> Letter<OwnedRecord> {
    let letter = letter(offset);
    let refusal = Refusal { violations: vec![Violation::new(code, "", "wrong")], ..refusal(offset) };
    Letter { refusal: Some(refusal), record: letter.record.with_header(header::IDEMPOTENT, ""), ..letter }
}

pub fn fingerprint(drop_id: &str, agent: &str, body_digest: u64) -> Fingerprint {
    Fingerprint { contract: "note".into(), drop_id: drop_id.into(), agent: Some(agent.into()), body_digest }
}

pub fn closed_letter(offset: i64, kind: Action) -> Letter<OwnedRecord> {
    Letter { closed_by: Some(Arc::new(action(kind))), ..letter(offset) }
}
