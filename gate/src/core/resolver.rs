//! From a record's schema id to its admission, without ever waiting for the registry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{ASK_AGAIN_AFTER, CachedSchema, Registry, SchemaCache};
use dropgate_records::{Admission, Lookup, RecordView};
use dropgate_schemas::SchemaId;
use foldhash::HashMap;

use super::action::{Action, Actions};
use super::contracts::ContractSnapshot;
use super::time::Now;

/// By staging partition: its end at some moment.
pub(super) type Ends = BTreeMap<i32, i64>;

struct Resolved {
    admission: Admission,
    /// For an unknown id: the ends when it was looked up. Later records may have been written after it was registered.
    valid_before: Option<Ends>,
}

struct Request {
    ends: Ends,
    /// The time for which "unknown" is still not believed.
    grace: Duration,
    failure: Option<String>,
}

/// The state of a lookup that has no answer yet.
pub(super) enum Unresolved<'a> {
    Waiting,
    Failing(&'a str),
}

pub(super) struct SchemaResolver {
    cache: SchemaCache<Resolved>,
    requests: HashMap<SchemaId, Request>,
    /// The records before these ends were in staging at `seen_at`, whatever their timestamps say.
    seen_ends: Ends,
    seen_at: Instant,
}

impl SchemaResolver {
    pub fn new(now: Instant) -> Self {
        Self { cache: SchemaCache::default(), requests: HashMap::default(), seen_ends: Ends::new(), seen_at: now }
    }

    #[inline]
    pub fn cached(&self, id: SchemaId, record: &impl RecordView) -> Option<Admission> {
        let Resolved { admission, valid_before } = &self.cache.get(id)?.value;
        match valid_before {
            Some(ends) if record.offset() >= *ends.get(&record.partition())? => None,
            _ => Some(admission.clone()),
        }
    }

    /// The admission, if the registry is the built-in one, which needs no request.
    pub fn resolve_in_lock(&mut self, id: SchemaId, snapshot: &ContractSnapshot, now: Instant) -> Option<Admission> {
        let Registry::BuiltIn(lock) = &snapshot.project.registry else { return None };
        let Some(locked) = lock.get(id) else { return Some(snapshot.contracts.admit(id, &Lookup::Unknown)) };
        let lookup = Lookup::Avro(Arc::clone(&locked.schema));
        let admission = snapshot.contracts.admit(id, &lookup);
        let value = Resolved { admission: admission.clone(), valid_before: None };
        self.cache.insert(id, CachedSchema { lookup, value, answered_at: now });
        Some(admission)
    }

    /// `None` unless a lookup of the id is under way.
    pub fn unresolved(&self, id: SchemaId) -> Option<Unresolved<'_>> {
        Some(self.requests.get(&id)?.failure.as_deref().map_or(Unresolved::Waiting, Unresolved::Failing))
    }

    /// Starts the lookup that `record` needs.
    pub fn request(&mut self, id: SchemaId, record: &impl RecordView, mut ends: Ends, now: Now, actions: &mut Actions) {
        let end = ends.entry(record.partition()).or_default();
        *end = (record.offset() + 1).max(*end);
        if self.seen_ends.get(&record.partition()).is_none_or(|end| record.offset() >= *end) {
            self.seen_ends = ends.clone();
            self.seen_at = now.instant;
        }
        let mut delay = Duration::ZERO;
        let mut grace = Duration::ZERO;
        match self.cache.get(id) {
            Some(unknown) => delay = ASK_AGAIN_AFTER.saturating_sub(now.instant - unknown.answered_at),
            None => grace = Registry::GRACE.saturating_sub(self.age_of(record, now)),
        }
        self.requests.insert(id, Request { ends, grace, failure: None });
        actions.push_back(Action::LookUpSchema { id, delay });
    }

    /// The least time for which the record has been in staging.
    fn age_of(&self, record: &impl RecordView, now: Now) -> Duration {
        let millis = record.broker_timestamp().map_or(0, |staged| now.unix_millis.saturating_sub(staged).max(0));
        Duration::from_millis(millis as u64).max(now.instant - self.seen_at)
    }

    /// Takes the registry's answer, or asks again.
    pub fn answer(
        &mut self,
        id: SchemaId,
        answer: Result<Lookup, String>,
        snapshot: &ContractSnapshot,
        now: Instant,
        actions: &mut Actions,
    ) {
        let Some(mut request) = self.requests.remove(&id) else { return };
        let delay = match answer {
            Err(failure) => {
                request.failure = Some(failure);
                // A registry that comes back may need a moment to load its store.
                request.grace = Registry::GRACE;
                ASK_AGAIN_AFTER
            }
            Ok(Lookup::Unknown) if !request.grace.is_zero() => {
                let delay = request.grace.min(Registry::GRACE / 2);
                request.grace -= delay;
                delay
            }
            Ok(lookup) => {
                let valid_before = matches!(lookup, Lookup::Unknown).then_some(request.ends);
                let value = Resolved { admission: snapshot.contracts.admit(id, &lookup), valid_before };
                return self.cache.insert(id, CachedSchema { lookup, value, answered_at: now });
            }
        };
        self.requests.insert(id, request);
        actions.push_back(Action::LookUpSchema { id, delay });
    }

    /// Admits the cached schemas anew, so that a reload needs no registry.
    pub fn follow_contracts(&mut self, snapshot: &ContractSnapshot) {
        self.cache.retain(|id, entry| {
            entry.value.admission = snapshot.contracts.admit(id, &entry.lookup);
            entry.value.valid_before.is_none()
        });
    }

    /// Forgets all that is known by offset, for a staging topic that was created again.
    pub fn forget_offsets(&mut self) {
        self.seen_ends.clear();
        self.cache.retain(|_, entry| entry.value.valid_before.is_none());
        for request in self.requests.values_mut() {
            request.ends.clear();
        }
    }
}
