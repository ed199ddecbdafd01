//! What a worker knows of its route's ledger, which is read only when a partition waits for it.

use std::time::{Duration, Instant};

use dropgate_bus::BusError;
use dropgate_records::{LedgerEntry, ReplayKey, ReplayKeyId, SetAside, TopicId};
use dropgate_schemas::SchemaId;
use foldhash::HashMap;

/// The time between reads while a worker waits for an operator, or after a failure.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The number of a read of the ledger.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadNumber(u64);

struct SetAsideBy {
    records: SetAside,
    operator: String,
}

#[derive(Default)]
pub(super) struct Ledger {
    keys: HashMap<ReplayKeyId, ReplayKey>,
    accepted_topics: Vec<TopicId>,
    set_aside: Vec<SetAsideBy>,
    wanted: ReadNumber,
    started: ReadNumber,
    finished: ReadNumber,
    is_reading: bool,
    last_start: Option<Instant>,
    failure: Option<String>,
}

impl Ledger {
    /// Asks for a read that begins after this call.
    pub fn request(&mut self) -> ReadNumber {
        self.wanted = ReadNumber(self.started.0 + 1);
        self.wanted
    }

    /// Asks for a read, unless one began a moment ago.
    pub fn poll(&mut self, now: Instant) {
        if self.is_poll_due(now) {
            self.request();
        }
    }

    fn is_poll_due(&self, now: Instant) -> bool {
        self.last_start.is_none_or(|last| now - last >= POLL_INTERVAL)
    }

    /// True if a read is to begin now. It then counts as begun.
    #[inline]
    pub fn start_read(&mut self, now: Instant) -> bool {
        if self.finished >= self.wanted || self.is_reading || self.failure.is_some() && !self.is_poll_due(now) {
            return false;
        }
        self.started.0 += 1;
        self.is_reading = true;
        self.last_start = Some(now);
        true
    }

    pub fn finish_read(&mut self, outcome: Result<Vec<LedgerEntry>, BusError>) {
        self.is_reading = false;
        match outcome {
            Ok(entries) => {
                self.finished = self.started;
                self.failure = None;
                for entry in entries {
                    self.add(entry);
                }
            }
            Err(cause) => self.failure = Some(format!("cannot read the ledger: {cause}")),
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

    pub fn is_finished(&self, read: ReadNumber) -> bool {
        self.finished >= read
    }

    /// The reason why the last read failed, if it did.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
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
