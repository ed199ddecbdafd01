//! Simulated agents: seeded drops, and the mistakes that real agents make.

use chrono::SubsecRound;
use dropgate_schemas::Limits;
use dropgate_schemas::typed::{Body, Utc, Uuid};
use jsonptr::Pointer;
use rand::prelude::*;
use serde_json::{Value, json};

use crate::reference::*;
use crate::stage_demo::POISON_DOCUMENT;

const WORDS: [&str; 12] =
    ["the", "tenant", "shall", "pay", "rent", "deed", "schedule", "annex", "notice", "término", "Straße", "契約"];

/// A drop in the JSON form. No generated type can hold most of the mistakes.
pub(crate) struct JsonDrop {
    pub contract: &'static str,
    pub json: Value,
}

impl JsonDrop {
    fn with(mut self, path: &'static str, value: impl Into<Value>) -> Self {
        Pointer::from_static(path).assign(&mut self.json, value).expect("the path leads through objects");
        self
    }

    /// The number of members, if it is a bundle.
    pub fn members(&self) -> usize {
        self.json["payload"]["members"].as_array().map_or(0, Vec::len)
    }

    fn without_family(mut self) -> Self {
        Pointer::from_static("/payload/family").delete(&mut self.json);
        self
    }
}

/// The next step of a simulated agent.
pub(crate) enum AgentAction {
    /// Goes through the door, which judges it.
    Publish(JsonDrop),
    /// An agent with a stock serializer, which knows the schema but not the rules. The function may damage its bytes.
    Bypass(JsonDrop, fn(&mut Vec<u8>)),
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

    fn uuid(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.rng.random()).into_uuid()
    }

    fn stamped<T: Body>(&mut self, agent: &str, document_id: Option<String>, body: T) -> JsonDrop {
        let run_id = format!("run-{}", self.rng.random_range(1..40));
        let now = Utc::now().trunc_subsecs(3);
        let baggage = [("tenant".into(), "acme".into())].into();
        let stamp = Stamp { document_id, baggage, ..Stamp::new(self.uuid(), run_id, agent.into(), now) };
        JsonDrop { contract: &T::contract().name, json: json!(body) }.with("/stamp", json!(stamp))
    }

    fn step(&mut self, agent: &str, payload: StepDropPayload) -> JsonDrop {
        let document_id = format!("doc-{}", self.rng.random_range(1000..10_000));
        self.stamped(agent, Some(document_id.clone()), StepDrop { document_id, payload })
    }

    fn carve(&mut self) -> JsonDrop {
        let member_count = self.rng.random_range(1..5);
        self.bundle("registrar", member_count)
    }

    /// A carve as the retired version has it, without its family manifest.
    pub fn outdated_carve(&mut self, agent: &str, member_count: i32) -> AgentAction {
        AgentAction::Bypass(
            JsonDrop { contract: "step_drop.v0", ..self.bundle(agent, member_count).without_family() },
            |_| {},
        )
    }

    fn bundle(&mut self, agent: &str, member_count: i32) -> JsonDrop {
        let member = |number| Member { number, title: self.text(3), first_page: 2 * number - 1, last_page: 2 * number };
        let members = (1..=member_count).map(member).collect();
        let family = Family { family_id: "bundle".into(), member_count };
        self.step(agent, StepDropPayload::Carve(Carve { members, family }))
    }

    fn card(&mut self) -> JsonDrop {
        let card = Card { summary: self.text(8), card: [("party".into(), self.text(2))].into() };
        self.step("reader", StepDropPayload::Card(card))
    }

    fn request(&mut self) -> JsonDrop {
        let allowed_sources = vec!["registry".into(), "archive".into()];
        let request = ResearchRequest { question: self.text(6), allowed_sources, as_of: Utc::now().date_naive() };
        self.stamped("planner", None, request)
    }

    /// A bundle of one member, which the researcher's model cannot read.
    pub fn poison(&mut self) -> JsonDrop {
        self.bundle("registrar", 1).with("/document_id", POISON_DOCUMENT).with("/stamp/document_id", POISON_DOCUMENT)
    }

    /// A valid drop. Seven in a row cover every payload, and the stages make the other contracts of the bundles.
    pub fn good_drop(&mut self, turn: usize) -> JsonDrop {
        match turn % 7 {
            0 => self.carve(),
            1 | 2 => self.card(),
            3 | 4 => {
                let confidence = self.rng.random();
                let classify =
                    Classify { label: "lease".into(), confidence, scores: [("lease".into(), confidence)].into() };
                self.step("classifier", StepDropPayload::Classify(classify))
            }
            _ => {
                let segmentation = vec![Span { start: 0, end: 80, label: "body".into(), text: self.text(12) }];
                self.step("segmenter", StepDropPayload::Segment(Segment { segmentation }))
            }
        }
    }

    pub fn mistake(&mut self, turn: usize) -> AgentAction {
        let bypass = |drop| AgentAction::Bypass(drop, |_| {});
        match turn % Self::KINDS_OF_MISTAKE {
            0 => bypass(self.carve().with("/payload/family/member_count", 9)),
            1 => bypass(self.card().with("/payload/card/run_id", "run-7")),
            2 => self.outdated_carve("registrar", 2),
            3 => AgentAction::Raw(Some(br#"{"note": "plain JSON on an Avro topic"}"#)),
            4 => bypass(self.card().with("/stamp/agent", " ")),
            5 => bypass(self.card().with("/document_id", "doc-1")),
            6 => AgentAction::Bypass(self.card(), |framed| framed.truncate(framed.len() - 4)),
            7 => AgentAction::Bypass(self.card(), |framed| framed[3] = 0x63),
            // The drop's id comes first, after the frame and its length.
            8 => AgentAction::Bypass(self.card(), |framed| framed[6] = b'?'),
            9 => AgentAction::Raw(None),
            10 => AgentAction::Publish(self.carve().without_family()),
            11 => AgentAction::Publish(self.card().with("/stamp", Value::Null)),
            12 => AgentAction::Publish(self.card().with("/payload/sumary", "A lease")),
            13 => AgentAction::Publish(self.card().with("/payload/summary", "")),
            _ => AgentAction::Publish(self.request().with("/question", "?".repeat(Limits::default().max_bytes))),
        }
    }
}
