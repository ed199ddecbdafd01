//! The judge's use of the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use dropgate_schemas::{Code, Judge};
use serde_json::json;

use crate::support::*;

struct Counting;

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

// SAFETY: all requests go to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn allocated_by(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

#[test]
fn a_passing_record_of_any_reference_contract_allocates_nothing() {
    let scores: serde_json::Map<_, _> = (0..100).map(|at| (format!("label_{at}"), json!(0.5))).collect();
    let member = json!({"number": 1, "title": "Deed", "first_page": 1, "last_page": 2});
    let records = [
        (
            "step_drop",
            step_drop(json!({"kind": "carve", "members": [member], "family": {"family_id": "f", "member_count": 1}})),
        ),
        ("step_drop", step_drop(json!({"kind": "classify", "label": "lease", "confidence": 0.5, "scores": scores}))),
        ("step_drop", step_drop(json!({"kind": "card", "summary": "Straße", "card": {"document_id": "doc-1"}}))),
        (
            "step_drop",
            step_drop(json!({"kind": "segment", "segmentation": [{"start": 0, "end": 9, "label": "l", "text": "t"}]})),
        ),
        (
            "research_request",
            json!({"stamp": stamp(), "question": "Why?", "allowed_sources": [], "as_of": "2026-01-31"}),
        ),
        (
            "research_return",
            json!({"stamp": stamp(), "request_id": stamp()["drop_id"], "status": "blocked", "unanswered": ["Why?"],
                                   "findings": [{"claim": "c", "evidence": [{"source": "s", "quote": "q"}]}]}),
        ),
        (
            "result_artifact",
            json!({"stamp": stamp(), "name": "n", "media_type": "text/plain", "sha256": "A".repeat(43), "uri": "u"}),
        ),
    ];
    let contracts = reference();
    let mut judge = Judge::default();
    for (name, record) in records {
        let contract = contracts.find(name).unwrap();
        let datum = encode(contract, &record.to_string()).unwrap();
        assert_eq!(judge.judge(contract, &datum, NOW).violations, []);
        assert_eq!(allocated_by(|| assert!(judge.judge(contract, &datum, NOW).passed())), 0, "{record}");
        let drop = judge.last_decoded(contract, &datum);
        assert_eq!(allocated_by(|| assert_ne!(contract.body_digest(drop), 0)), 0, "{record}");
    }
}

#[test]
fn constraints_that_hold_allocate_nothing() {
    let price = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2, "minimum": 0});
    let item = json!([price, {"type": "string", "pattern": "^a+$", "maxLength": 3}, {"type": "float", "maximum": 1}]);
    let contract = with_x(json!({"type": "array", "items": item, "uniqueItems": true}), &[]);
    let datum = encode(&contract, r#"{"x": [{"bytes": "1.50"}, "aa", 0.5]}"#).unwrap();
    let mut judge = Judge::default();
    assert_eq!(judge.judge(&contract, &datum, NOW).violations, []);
    assert_eq!(allocated_by(|| assert!(judge.judge(&contract, &datum, NOW).passed())), 0);
}

#[test]
fn no_allocation_is_sized_by_a_length_or_a_count_in_the_datum() {
    let huge_length = avro_long(400_000_000);
    for kind in [json!("string"), json!({"type": "array", "items": "long"}), json!({"type": "map", "values": "null"})] {
        let contract = with_x(kind, &[]);
        let mut judge = Judge::default();
        let refuse = || assert_eq!(judge.judge(&contract, &huge_length, NOW).violations[0].code, Code::Malformed);
        assert!(allocated_by(refuse) < 4096);
    }
}
