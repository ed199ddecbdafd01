//! The reads that a worker does not wait for: the registry's schemas, the ledger and the other gates' contracts.
//!
//! Each has a thread of its own, so that one which hangs holds up no other.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use dropgate_bus::{BusError, Extent, Record, Scan, await_transactions};
use dropgate_records::{LedgerEntry, RecordView, TopicId};
use dropgate_schemas::SchemaId;
use parking_lot::Mutex;

use super::lane::Lane;
use super::shared::spawn;
use crate::core::Event;

/// An answer that comes this soon spares pausing the partition.
const BRIEF_WAIT: Duration = Duration::from_millis(25);

pub(super) struct Background {
    lane: Arc<Lane>,
    ledger: Arc<Mutex<LedgerPosition>>,
    sender: mpsc::Sender<Event<Record>>,
    receiver: mpsc::Receiver<Event<Record>>,
}

#[derive(Default)]
struct LedgerPosition {
    topic_id: Option<TopicId>,
    read: Extent,
}

impl Background {
    pub fn new(lane: Arc<Lane>) -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { lane, ledger: Arc::default(), sender, receiver }
    }

    /// The answers that have come.
    pub fn answers(&self) -> impl Iterator<Item = Event<Record>> {
        self.receiver.try_iter()
    }

    /// Gives an answer if one comes at once.
    pub fn look_up_schema(&self, id: SchemaId, delay: Duration) -> Option<Event<Record>> {
        let lane = self.lane.clone();
        let sender = self.sender.clone();
        let started = spawn("schema lookup", move || {
            if !lane.shared.stop.wait(delay) {
                let answer = lane.shared.project.load_full().registry.look_up(id, &lane.route.staging);
                // The worker may have ended.
                let _ = sender.send(Event::SchemaResolved { id, answer: answer.map_err(|error| error.to_string()) });
            }
        });
        match started {
            Err(error) => {
                self.lane.shared.stop.wait(delay);
                Some(Event::SchemaResolved { id, answer: Err(error.to_string()) })
            }
            Ok(_) if delay.is_zero() => self.receiver.recv_timeout(BRIEF_WAIT).ok(),
            Ok(_) => None,
        }
    }

    /// Gives an answer if one comes at once.
    pub fn read_contracts(&self) -> Option<Event<Record>> {
        let Some(topic) = self.lane.shared.publishing.topic_of(&self.lane.route) else {
            return Some(Event::ContractsRead(Ok(())));
        };
        let sender = self.sender.clone();
        // The worker may have ended.
        match spawn("contracts read", move || _ = sender.send(Event::ContractsRead(topic.await_taken_up()))) {
            Ok(_) => self.receiver.recv_timeout(BRIEF_WAIT).ok(),
            Err(error) => Some(Event::ContractsRead(Err(BusError::failed("start a read", error)))),
        }
    }

    /// Gives an answer only if the read cannot begin.
    pub fn read_ledger(&self) -> Option<Event<Record>> {
        let lane = self.lane.clone();
        let position = self.ledger.clone();
        let sender = self.sender.clone();
        let started = spawn("ledger", move || {
            let entries = read_new_entries(&lane, &mut position.lock());
            // The worker may have ended.
            let _ = sender.send(Event::LedgerRead(entries));
        });
        started.err().map(|error| Event::LedgerRead(Err(BusError::failed("start a read", error))))
    }
}

fn read_new_entries(lane: &Lane, position: &mut LedgerPosition) -> Result<Vec<LedgerEntry>, BusError> {
    let config = &lane.shared.config;
    let ledger = &lane.route.ledger;
    // A replay's records can become visible in staging a moment before its entry does here.
    await_transactions(config, ledger)?;
    let (topic_id, stored) = Scan::identified_extent(config, ledger)?;
    let mut unread = stored.clone();
    if topic_id == position.topic_id {
        for (partition, range) in &mut unread {
            range.start = position.read.get(partition).map_or(range.start, |read| read.end);
        }
    }
    let mut entries = Vec::new();
    if unread.values().any(|range| !range.is_empty()) {
        let mut scan = Scan::open_ranges(config, ledger, &unread)?;
        while let Some(record) = scan.next_stored()? {
            entries.extend(record.value().and_then(LedgerEntry::parse));
        }
    }
    *position = LedgerPosition { topic_id, read: stored };
    Ok(entries)
}
