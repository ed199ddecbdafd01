//! Simulated agents: seeded drops of every reference contract, and the mistakes that real agents make.

use base64::Engine;
use dropgate_schemas::Limits;
use rand::prelude::*;
use serde_json::{Value, json};

const WORDS: [&str; 12] =
    ["the", "tenant", "shall", "pay", "rent", "deed", "schedule", "annex", "notice", "término", "Straße", "契約"];

/// What an agent does next.
pub(crate) enum Act {
    /// Goes through the door, which judges it.
    Publish(&'static str, Value),
    /// An agent with a stock serializer, which knows the schema but not the rules.
    Bypass(&'static str, Value),
    /// The same, but with this done to the framed bytes.
    Corrupt(&'static str, Value, fn(&mut Vec<u8>)),
    Raw(Option<&'static [u8]>),
}

pub(crate) struct Fleet {
    rng: StdRng,
}

impl Fleet {
    pub const KINDS_OF_MISTAKE: usize = 15;

    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed) }
    }

    fn text(&mut self, words: usize) -> String {
        (0..words).map(|_| WORDS[self.rng.random_range(..WORDS.len())]).collect::<Vec<_>>().join(" ")
    }

    fn uuid(&mut self) -> String {
        uuid::Builder::from_random_bytes(self.rng.random()).into_uuid().to_string()
    }

    fn stamped(&mut self, agent: &str, mut body: Value) -> Value {
        body["stamp"] = json!({
            "drop_id": self.uuid(), "run_id": format!("run-{}", self.rng.random_range(1..40)), "agent": agent,
            "document_id": body["document_id"], "produced_at": dropgate_bus::now_millis(), "baggage": {"tenant": "acme"},
        });
        body
    }

    fn step(&mut self, agent: &str, payload: Value) -> Value {
        let body = json!({"document_id": format!("doc-{}", self.rng.random_range(1000..10_000)), "payload": payload});
        self.stamped(agent, body)
    }

    fn carve(&mut self) -> Value {
        let count = self.rng.random_range(1..5);
        let members: Vec<_> = (1..=count)
            .map(|n| json!({"number": n, "title": self.text(3), "first_page": 2 * n - 1, "last_page": 2 * n}))
            .collect();
        self.step(
            "registrar",
            json!({"kind": "carve", "members": members, "family": {"family_id": "bundle", "member_count": count}}),
        )
    }

    fn card(&mut self) -> Value {
        let payload = json!({"kind": "card", "summary": self.text(8), "card": {"party": self.text(2)}});
        self.step("reader", payload)
    }

    fn request(&mut self) -> Value {
        let body = json!({"question": self.text(6), "allowed_sources": ["registry", "archive"], "as_of": "2026-01-31"});
        self.stamped("planner", body)
    }

    /// A right drop in the JSON form, with its contract's name. Seven in a row cover every contract and payload.
    pub fn good_drop(&mut self, turn: usize) -> (&'static str, Value) {
        match turn % 7 {
            0 => ("step_drop", self.carve()),
            1 => ("step_drop", self.card()),
            2 => {
                let confidence: f64 = self.rng.random();
                ("step_drop", self.step("classifier", json!({"kind": "classify", "label": "lease", "confidence": confidence, "scores": {"lease": confidence}})))
            }
            3 => {
                let span = json!({"start": 0, "end": 80, "label": "body", "text": self.text(12)});
                ("step_drop", self.step("segmenter", json!({"kind": "segment", "segmentation": [span]})))
            }
            4 => ("research_request", self.request()),
            5 => {
                let finding =
                    json!({"claim": self.text(5), "evidence": [{"source": "archive", "quote": self.text(7)}]});
                let body =
                    json!({"request_id": self.uuid(), "status": "complete", "findings": [finding], "unanswered": []});
                ("research_return", self.stamped("researcher", body))
            }
            _ => {
                let [sha256, content] = [self.rng.random::<[u8; 32]>().to_vec(), self.text(10).into()]
                    .map(|bytes| base64::engine::general_purpose::STANDARD.encode(bytes));
                let body =
                    json!({"name": "report.txt", "media_type": "text/plain", "sha256": sha256, "content": content});
                ("result_artifact", self.stamped("writer", body))
            }
        }
    }

    pub fn mistake(&mut self, turn: usize) -> Act {
        let with = |mut drop: Value, at: &str, value: Value| {
            drop.pointer_mut(at).into_iter().for_each(|old| *old = value.clone());
            drop
        };
        let without = |mut drop: Value, parent: &str, field: &str| {
            drop.pointer_mut(parent).and_then(Value::as_object_mut).map(|object| object.remove(field));
            drop
        };
        const STEP: &str = "step_drop";
        match turn % Self::KINDS_OF_MISTAKE {
            0 => Act::Bypass(STEP, with(self.carve(), "/payload/family/member_count", json!(9))),
            1 => Act::Bypass(STEP, with(self.card(), "/payload/card", json!({"run_id": "run-7"}))),
            2 => Act::Bypass("step_drop.v0", without(self.carve(), "/payload", "family")),
            3 => Act::Raw(Some(br#"{"note": "plain JSON on an Avro topic"}"#)),
            4 => Act::Bypass(STEP, with(self.card(), "/stamp/agent", json!(" "))),
            5 => Act::Bypass(STEP, with(self.card(), "/document_id", json!("doc-1"))),
            6 => Act::Corrupt(STEP, self.card(), |framed| framed.truncate(framed.len() - 4)),
            7 => Act::Corrupt(STEP, self.card(), |framed| framed[3] = 0x63),
            // The drop's id comes first, after the frame and its length.
            8 => Act::Corrupt(STEP, self.card(), |framed| framed[6] = b'?'),
            9 => Act::Raw(None),
            10 => Act::Publish(STEP, without(self.carve(), "/payload", "family")),
            11 => Act::Publish(STEP, with(self.card(), "/stamp", Value::Null)),
            12 => Act::Publish(
                STEP,
                with(
                    self.card(),
                    "/payload",
                    json!({"kind": "card", "summary": "A lease", "card": {}, "sumary": "A lease"}),
                ),
            ),
            13 => Act::Publish(STEP, with(self.card(), "/payload/summary", json!(""))),
            _ => Act::Publish(
                "research_request",
                with(self.request(), "/question", json!("?".repeat(Limits::default().max_bytes))),
            ),
        }
    }
}
