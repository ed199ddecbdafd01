//! One record of a trace.

use chrono::{DateTime, Utc};
use dropgate_config::Route;
use dropgate_records::{LedgerAction, Origin, RecordView};
use dropgate_schemas::{Sensitive, Violation};
use serde::Serialize;
use serde_json::Value;

use super::Found;
use crate::decoder::Decoder;
use crate::{AdminError, Content};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    /// A drop in a sink.
    Drop,
    /// A gate's dead letter.
    Refused,
    /// A stage's or a reader's.
    SetAside,
    /// One of Dropgate's own drops: a run's start or ending, or a door's refusal.
    Event,
}

#[derive(Clone, Debug, Serialize)]
pub struct Node {
    pub kind: NodeKind,
    /// A drop's origin, or a letter's id.
    pub id: String,
    /// The id of the node that it follows from: its parent, the letter that it is a replay of, or a stage's input.
    pub parent: Option<String>,
    /// The number of nodes above it.
    pub level: usize,
    /// Whether it matches the query. The others are relatives of those that do.
    pub matches: bool,
    pub at: DateTime<Utc>,
    pub route: String,
    pub contract: Option<String>,
    pub agent: Option<String>,
    pub run_id: Option<String>,
    pub drop_id: Option<String>,
    pub traceparent: Option<String>,
    /// The number of replays that led to it.
    pub replays: u32,
    /// These three are for a letter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violation: Option<Violation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<LedgerAction>,
    /// An event's JSON form. Other records may be large, and `tail --id` shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Value>,
    #[serde(skip)]
    pub(super) position: Origin,
    #[serde(skip)]
    pub(super) first_origin: Option<String>,
    #[serde(skip)]
    pub(super) root: Option<String>,
}

impl Node {
    pub(super) fn new(
        route: &Route,
        found: Found<'_>,
        decoder: &mut Decoder,
        sensitive: Sensitive,
        matches: bool,
    ) -> Result<Self, AdminError> {
        let record = found.record();
        let stamped = decoder.inspect(record, |contract, drop| {
            let field = |name| contract.stamp_text(drop, name, sensitive).map(String::from);
            [Some(contract.to_string()), field("agent"), field("run_id"), field("drop_id")]
        })?;
        let [contract, agent, run_id, drop_id] = stamped.unwrap_or_default();
        let position = Origin { topic: route.sink.clone(), partition: record.partition(), offset: record.offset() };
        let mut node = Self {
            kind: NodeKind::Drop,
            id: record.origin().as_ref().unwrap_or(&position).to_string(),
            parent: record.parent().map(|parent| parent.origin.into()),
            level: 0,
            matches,
            at: DateTime::from_timestamp_millis(record.timestamp()).unwrap_or_default(),
            route: route.name.clone(),
            traceparent: record.traceparent().map(Into::into),
            replays: record.lineage().map_or(0, |lineage| lineage.replays),
            stage: None,
            violation: None,
            closed: None,
            record: None,
            first_origin: found.first_origin(),
            root: record.parent().map(|parent| parent.root.into()).or_else(|| found.first_origin()),
            position,
            contract,
            agent,
            run_id,
            drop_id,
        };
        match found {
            Found::Letter(letter) => {
                node.kind = NodeKind::Refused;
                if let Some(failed_in) = letter.failed_in() {
                    node.kind = NodeKind::SetAside;
                    node.parent = Some(node.id);
                    node.stage = Some(failed_in.name.clone());
                }
                node.id = letter.id.to_string();
                node.position = letter.id.clone();
                node.at = letter.staged_at();
                node.replays = letter.refusal.as_ref().map_or(0, |refusal| refusal.replays);
                // A path may have a sensitive map's keys, and `dlq show` knows which to hide.
                node.violation = letter.violations().first().map(|first| Violation {
                    path: String::new(),
                    fields: Vec::new(),
                    ..first.clone()
                });
                node.closed = letter.closed_by.as_deref().cloned();
            }
            Found::InSink(_) if route.is_built_in() => {
                node.kind = NodeKind::Event;
                if let Content::Record(json) = decoder.decode(record, sensitive)?.content {
                    node.record = serde_json::from_str(json.get()).ok();
                }
            }
            Found::InSink(_) => {}
        }
        Ok(node)
    }
}
