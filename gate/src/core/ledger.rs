//! What a worker knows of its route's ledger, which is read only when a partition waits for it.

use dropgate_bus::BusError;
use dropgate_records::{LedgerEntry, ReplayKey, ReplayKeyId, SetAside, TopicId};
use dropgate_schemas::SchemaId;
use foldhash::HashMap;

use super::reads::Reads;

struct SetAsideBy {
    records: SetAside,
    operator: String,
}

#[derive(Default)]
pub(super) struct Ledger {
    keys: HashMap<ReplayKeyId, ReplayKey>,
    accepted_topics: Vec<TopicId>,
    set_aside: Vec<SetAsideBy>,
    pub reads: Reads,
}

impl Ledger {
    pub fn finish_read(&mut self, outcome: Result<Vec<LedgerEntry>, BusError>) {
        self.reads.finish(outcome.as_ref().err().map(|cause| format!("cannot read the ledger: {cause}")));
        for entry in outcome.into_iter().flatten() {
            self.add(entry);
        }
    }

    fn add(&mut self, entry: LedgerEntry) {
        if let Some(key) = entry.key {
            self.keys.insert(key.id(), key);
        }
        if let Some(topic) = entry.topic {
            self.accepted_topics.push(topic.id);
        }
        if let Some(records) = entry.records {
            self.set_aside.push(SetAsideBy { records, operator: entry.action.who });
        }
    }

    pub fn key(&self, id: &ReplayKeyId) -> Option<&ReplayKey> {
        self.keys.get(id)
    }

    /// Whether an operator has agreed to go on with the topic of this id.
    pub fn accepts(&self, topic: Option<TopicId>) -> bool {
        topic.is_some_and(|id| self.accepted_topics.contains(&id))
    }

    /// The operator who has set this record aside.
    pub fn who_set_aside(&self, topic: Option<TopicId>, partition: i32, offset: i64, schema: SchemaId) -> Option<&str> {
        let covers = |records: &SetAside| {
            Some(records.topic_id) == topic
                && records.partition == partition
                && records.offsets.contains(&offset)
                && records.schema == schema.to_string()
        };
        self.set_aside.iter().find(|entry| covers(&entry.records)).map(|entry| entry.operator.as_str())
    }
}
