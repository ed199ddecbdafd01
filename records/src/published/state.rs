//! The state of a route's contracts topic: its records, applied in order.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use dropgate_schemas::SchemaId;

use super::document::{ContractDocument, PublishedSchema, SchemaDocument};
use super::entry::{ClaimedId, ContractSet, Entry, Fingerprint, GATE_KEY, Presence, SET_KEY, document_fingerprint};
use crate::RecordView;

/// The time for which a heartbeat shows that its gate is live.
pub const LIVE_FOR: Duration = Duration::from_secs(20);

/// An id that stands for one shape here, and for another on the route.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "id {id} is {own} here, but on the route `{route}` it is {published}, which has another shape. Give {own} a new id: \
    run `dropgate schemas lock --renumber {own}`, or if an external registry gave the id, use the route's registry"
)]
pub struct IdConflict {
    pub route: String,
    pub id: u32,
    /// Both are a name with a version.
    pub own: String,
    pub published: String,
}

/// A gate's last heartbeat.
#[derive(Clone, Debug)]
pub struct SeenGate {
    pub presence: Presence,
    /// The record's time, in milliseconds.
    pub at: i64,
}

impl SeenGate {
    pub fn is_live_at(&self, now_millis: i64) -> bool {
        !self.presence.stopped && now_millis.saturating_sub(self.at) <= LIVE_FOR.as_millis() as i64
    }
}

#[derive(Default)]
pub struct Published {
    ids: BTreeMap<u32, ClaimedId>,
    schemas: HashMap<Fingerprint, Arc<SchemaDocument>>,
    documents: HashMap<Fingerprint, Arc<ContractDocument>>,
    sets: HashMap<Fingerprint, Arc<ContractSet>>,
    /// By shape: its document in the last set that had it.
    last_documents: HashMap<Fingerprint, Fingerprint>,
    gates: BTreeMap<String, SeenGate>,
}

impl Published {
    pub fn apply(&mut self, record: &impl RecordView) {
        let key = record.key().and_then(|key| str::from_utf8(key).ok()).unwrap_or_default();
        let Some(value) = record.value() else {
            if let Some(gate) = key.strip_prefix(GATE_KEY) {
                self.gates.remove(gate);
            }
            return;
        };
        match Entry::parse(value) {
            None => {}
            Some(Entry::Schema { shape, text }) => {
                self.schemas.entry(shape).or_insert_with(|| SchemaDocument::new(text).into());
            }
            Some(Entry::Contract { contract, version, text }) => {
                let document = self.documents.entry(document_fingerprint(&contract, version, &text));
                document.or_insert_with(|| ContractDocument::new(&contract, version, text).into());
            }
            Some(Entry::Claim { ids, .. }) => self.apply_claim(ids),
            // The key names it, since a later release may add fields that this one does not keep.
            Some(Entry::Set(set)) => self.apply_set(key.trim_start_matches(SET_KEY).into(), set),
            Some(Entry::Gate(presence)) => {
                self.gates.insert(presence.gate.clone(), SeenGate { presence, at: record.timestamp() });
            }
        }
    }

    fn apply_claim(&mut self, ids: Vec<ClaimedId>) {
        if ids.iter().all(|claimed| self.holder_against(claimed).is_none()) {
            for claimed in ids {
                self.ids.entry(claimed.id).or_insert(claimed);
            }
        }
    }

    fn apply_set(&mut self, fingerprint: Fingerprint, set: ContractSet) {
        for member in &set.contracts {
            self.last_documents.insert(member.shape.clone(), member.document.clone());
        }
        self.sets.insert(fingerprint, set.into());
    }

    fn holder_against(&self, own: &ClaimedId) -> Option<&ClaimedId> {
        self.ids.get(&own.id).filter(|holder| holder.shape != own.shape)
    }

    /// Fails if the route has this id for another shape.
    pub fn check(&self, route: &str, own: &ClaimedId) -> Result<(), IdConflict> {
        let Some(holder) = self.holder_against(own) else { return Ok(()) };
        let name = |claimed: &ClaimedId| format!("{}.v{}", claimed.contract, claimed.version);
        Err(IdConflict { route: route.into(), id: own.id, own: name(own), published: name(holder) })
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = &ClaimedId> {
        self.ids.values()
    }

    pub fn has_id(&self, id: u32) -> bool {
        self.ids.contains_key(&id)
    }

    pub fn has_schema(&self, shape: &Fingerprint) -> bool {
        self.schemas.contains_key(shape)
    }

    pub fn resolve(&self, id: SchemaId) -> Option<PublishedSchema> {
        let claim = match id {
            SchemaId::Id(id) => self.ids.get(&id)?,
            SchemaId::Guid(guid) => self.ids.values().find(|claimed| claimed.guid == guid)?,
        };
        let document = match self.listing(&claim.shape) {
            Some(listing) => Some(listing.document),
            None => self.last_documents.get(&claim.shape).and_then(|document| self.document(document)).cloned(),
        };
        Some(PublishedSchema { claim: claim.clone(), schema: self.schemas.get(&claim.shape).cloned(), document })
    }

    pub fn document(&self, fingerprint: &Fingerprint) -> Option<&Arc<ContractDocument>> {
        self.documents.get(fingerprint)
    }

    pub fn set(&self, fingerprint: &Fingerprint) -> Option<&Arc<ContractSet>> {
        self.sets.get(fingerprint)
    }

    /// Every gate that has a heartbeat in the topic, live or not.
    pub fn gates(&self) -> impl Iterator<Item = &SeenGate> {
        self.gates.values()
    }

    /// The gates that were live at the last heartbeat, or else the last one that ran. The latest set comes first.
    ///
    /// It goes by the topic's own times, so no clocks need to agree.
    pub fn current_gates(&self) -> Vec<&Presence> {
        let Some(last) = self.gates().max_by_key(|gate| gate.at) else { return Vec::new() };
        let live = self.gates().filter(|gate| gate.is_live_at(last.at));
        let mut current: Vec<&Presence> = live.map(|gate| &gate.presence).collect();
        if current.is_empty() {
            current.push(&last.presence);
        }
        current.sort_by_key(|presence| std::cmp::Reverse(presence.since));
        current
    }

    /// The sets of the [current gates](Self::current_gates), in their order.
    pub fn current_sets(&self) -> impl Iterator<Item = &Arc<ContractSet>> {
        self.current_gates().into_iter().filter_map(|gate| self.set(&gate.set))
    }

    /// Whether the last heartbeat speaks of records that were never applied, as when the topic was created again.
    pub fn has_missed_records(&self) -> bool {
        let last = self.gates().max_by_key(|gate| gate.at);
        last.is_some_and(|gate| gate.presence.ids > self.ids.len() || self.set(&gate.presence.set).is_none())
    }
}
