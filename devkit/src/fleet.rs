//! Simulated agents: seeded drops of every reference contract, and the mistakes that real agents make.

use chrono::SubsecRound;
use dropgate_schemas::Limits;
use dropgate_schemas::typed::{Body, Bytes, Fixed, Utc, Uuid};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::reference::*;

const WORDS: [&str; 12] =
    ["the", "tenant", "shall", "pay", "rent", "deed", "schedule", "annex", "notice", "término", "Straße", "契約"];

/// A contract's name, and a drop in the JSON form. No generated type can hold most of the mistakes.
pub(crate) struct Written(pub &'static str, pub Value);

impl Written {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        let (parent, field) = path.rsplit_once('/').unwrap_or_default();
        self.1
            .pointer_mut(parent)
            .and_then(Value::as_object_mut)
            .map(|object| object.insert(field.into(), value.into()));
        self
    }

    fn without_family(mut self) -> Self {
        self.1["payload"].as_object_mut().map(|payload| payload.remove("family"));
        self
    }
}

/// What an agent does next.
pub(crate) enum Act {
    /// Goes through the door, which judges it.
    Publish(Written),
    /// An agent with a stock serializer, which knows the schema but not the rules. The function may damage its bytes.
    Bypass(Written, fn(&mut Vec<u8>)),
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

    fn stamped<T: Body>(&mut self, agent: &str, document_id: Option<String>, body: T) -> Written {
        let (run_id, now) = (format!("run-{}", self.rng.random_range(1..40)), Utc::now().trunc_subsecs(3));
        let baggage = [("tenant".into(), "acme".into())].into();
        let stamp = Stamp { document_id, baggage, ..Stamp::new(self.uuid(), run_id, agent.into(), now) };
        Written(&T::contract().name, json!(body)).with("/stamp", json!(stamp))
    }

    fn step(&mut self, agent: &str, payload: StepDropPayload) -> Written {
        let document_id = format!("doc-{}", self.rng.random_range(1000..10_000));
        self.stamped(agent, Some(document_id.clone()), StepDrop { document_id, payload })
    }

    fn carve(&mut self) -> Written {
        let member_count = self.rng.random_range(1..5);
        self.bundle("registrar", member_count)
    }

    /// A carve as the retired version has it, without its family manifest.
    pub fn outdated_carve(&mut self, agent: &str, member_count: i32) -> Act {
        Act::Bypass(Written("step_drop.v0", self.bundle(agent, member_count).without_family().1), |_| {})
    }

    fn bundle(&mut self, agent: &str, member_count: i32) -> Written {
        let member = |number| Member { number, title: self.text(3), first_page: 2 * number - 1, last_page: 2 * number };
        let (members, family) =
            ((1..=member_count).map(member).collect(), Family { family_id: "bundle".into(), member_count });
        self.step(agent, StepDropPayload::Carve(Carve { members, family }))
    }

    fn card(&mut self) -> Written {
        let card = Card { summary: self.text(8), card: [("party".into(), self.text(2))].into() };
        self.step("reader", StepDropPayload::Card(card))
    }

    fn request(&mut self) -> Written {
        let allowed_sources = vec!["registry".into(), "archive".into()];
        let request = ResearchRequest { question: self.text(6), allowed_sources, as_of: Utc::now().date_naive() };
        self.stamped("planner", None, request)
    }

    /// A right drop. Seven in a row cover every contract and payload.
    pub fn good_drop(&mut self, turn: usize) -> Written {
        match turn % 7 {
            0 => self.carve(),
            1 => self.card(),
            2 => {
                let confidence = self.rng.random();
                let classify =
                    Classify { label: "lease".into(), confidence, scores: [("lease".into(), confidence)].into() };
                self.step("classifier", StepDropPayload::Classify(classify))
            }
            3 => {
                let segmentation = vec![Span { start: 0, end: 80, label: "body".into(), text: self.text(12) }];
                self.step("segmenter", StepDropPayload::Segment(Segment { segmentation }))
            }
            4 => self.request(),
            5 => {
                let evidence = vec![Evidence { source: "archive".into(), quote: self.text(7) }];
                let findings = vec![Finding { claim: self.text(5), evidence }];
                let answer = ResearchReturn {
                    request_id: self.uuid(),
                    status: ResearchStatus::Complete,
                    findings,
                    unanswered: Vec::new(),
                };
                self.stamped("researcher", None, answer)
            }
            _ => {
                let artifact = ResultArtifact::new("report.txt".into(), "text/plain".into(), Fixed(self.rng.random()));
                let content = Some(Bytes(self.text(10).into()));
                self.stamped("writer", None, ResultArtifact { content, ..artifact })
            }
        }
    }

    pub fn mistake(&mut self, turn: usize) -> Act {
        let bypass = |drop| Act::Bypass(drop, |_| {});
        match turn % Self::KINDS_OF_MISTAKE {
            0 => bypass(self.carve().with("/payload/family/member_count", 9)),
            1 => bypass(self.card().with("/payload/card/run_id", "run-7")),
            2 => self.outdated_carve("registrar", 2),
            3 => Act::Raw(Some(br#"{"note": "plain JSON on an Avro topic"}"#)),
            4 => bypass(self.card().with("/stamp/agent", " ")),
            5 => bypass(self.card().with("/document_id", "doc-1")),
            6 => Act::Bypass(self.card(), |framed| framed.truncate(framed.len() - 4)),
            7 => Act::Bypass(self.card(), |framed| framed[3] = 0x63),
            // The drop's id comes first, after the frame and its length.
            8 => Act::Bypass(self.card(), |framed| framed[6] = b'?'),
            9 => Act::Raw(None),
            10 => Act::Publish(self.carve().without_family()),
            11 => Act::Publish(self.card().with("/stamp", Value::Null)),
            12 => Act::Publish(self.card().with("/payload/sumary", "A lease")),
            13 => Act::Publish(self.card().with("/payload/summary", "")),
            _ => Act::Publish(self.request().with("/question", "?".repeat(Limits::default().max_bytes))),
        }
    }
}
