//! What the gate knows of a route's ledger. It is read on a thread of its own, and only when a session needs news.

use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Scan, await_transactions};
use dropgate_config::Config;
use dropgate_records::RecordView;
use dropgate_records::{LedgerEntry, ReplayKey, ReplayKeyId, SetAside, TopicId};
use dropgate_schemas::SchemaId;
use foldhash::HashMap;

use crate::shared::Shared;

/// How often the ledger is read while a session waits for an operator, or after a failure.
const POLL_EVERY: Duration = Duration::from_secs(1);

/// The number of a read of the ledger.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
pub(crate) struct LedgerWatch {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    keys: HashMap<ReplayKeyId, ReplayKey>,
    accepted_topics: Vec<TopicId>,
    /// Each with its operator.
    set_aside: Vec<(SetAside, String)>,
    wanted: Ticket,
    started: Ticket,
    finished: Ticket,
    last_poll: Option<Instant>,
    failure: Option<String>,
}

/// How far the ledger has been read.
#[derive(Default)]
struct Position {
    id: Option<TopicId>,
    read: BTreeMap<i32, Range<i64>>,
}

impl LedgerWatch {
    /// Asks for a read that begins after this call.
    pub fn request(&self) -> Ticket {
        let mut state = self.state.lock();
        state.wanted = Ticket(state.started.0 + 1);
        self.changed.notify_all();
        state.wanted
    }

    /// The same, unless that was done a moment ago.
    pub fn poll(&self) {
        let mut state = self.state.lock();
        if state.last_poll.is_none_or(|last| last.elapsed() >= POLL_EVERY) {
            state.last_poll = Some(Instant::now());
            drop(state);
            self.request();
        }
    }

    /// Waits at most `time` for an operator to accept the topic.
    pub fn await_acceptance(&self, topic: Option<TopicId>, time: Duration) {
        let deadline = Instant::now() + time;
        while !self.accepts(topic) && Instant::now() < deadline {
            self.poll();
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn is_done(&self, ticket: Ticket) -> bool {
        self.state.lock().finished >= ticket
    }

    /// Why the last read failed, if it did.
    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    pub fn key(&self, id: &ReplayKeyId) -> Option<ReplayKey> {
        self.state.lock().keys.get(id).cloned()
    }

    pub fn accepts(&self, topic: Option<TopicId>) -> bool {
        topic.is_some_and(|id| self.state.lock().accepted_topics.contains(&id))
    }

    /// The operator who has set this record aside.
    pub fn who_set_aside(
        &self,
        topic: Option<TopicId>,
        partition: i32,
        offset: i64,
        schema: SchemaId,
    ) -> Option<String> {
        let state = self.state.lock();
        let covers = |records: &SetAside| {
            Some(records.topic_id) == topic
                && records.partition == partition
                && records.offsets.contains(&offset)
                && records.schema == schema.to_string()
        };
        state.set_aside.iter().find(|(records, _)| covers(records)).map(|(_, who)| who.clone())
    }

    /// Serves requests until the gate stops.
    pub fn serve(&self, shared: &Shared, ledger: &str) {
        let mut position = Position::default();
        while !shared.stop.is_requested() {
            let is_idle = |state: &mut State| state.finished >= state.wanted;
            let mut state = self.state.lock();
            self.changed.wait_while_for(&mut state, is_idle, POLL_EVERY);
            if is_idle(&mut state) {
                continue;
            }
            state.started.0 += 1;
            drop(state);
            let failure = self.read_on(&shared.config, ledger, &mut position).err();
            let mut state = self.state.lock();
            state.failure = failure.as_ref().map(|cause| format!("cannot read the ledger: {cause}"));
            if failure.is_none() {
                state.finished = state.started;
            }
            drop(state);
            if failure.is_some() {
                shared.stop.wait(POLL_EVERY);
            }
        }
    }

    fn read_on(&self, config: &Config, ledger: &str, position: &mut Position) -> Result<(), BusError> {
        // A replay's records can become visible in staging a moment before its entry does here.
        await_transactions(config, ledger)?;
        let (id, stored) = Scan::identified_extent(config, ledger)?;
        let mut unread = stored.clone();
        for (partition, range) in unread.iter_mut().filter(|_| id == position.id) {
            range.start = position.read.get(partition).map_or(range.start, |read| read.end);
        }
        if unread.values().any(|range| !range.is_empty()) {
            let mut scan = Scan::open_ranges(config, ledger, &unread)?;
            while let Some(record) = scan.next_stored()? {
                if let Some(entry) = record.value().and_then(LedgerEntry::parse) {
                    self.state.lock().add(entry);
                }
            }
        }
        *position = Position { id, read: stored };
        Ok(())
    }
}

impl State {
    fn add(&mut self, entry: LedgerEntry) {
        if let Some(key) = entry.key {
            self.keys.insert(key.id(), key);
        }
        if let Some(topic) = entry.topic {
            self.accepted_topics.push(topic.id);
        }
        if let Some(records) = entry.records {
            self.set_aside.push((records, entry.deed.who));
        }
    }
}
