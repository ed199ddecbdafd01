//! From a record's schema id to its contract, without ever waiting long for the registry.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use dropgate_bus::{Record, Registry, now_millis};
use dropgate_records::Lookup;
use dropgate_records::RecordView;
use dropgate_schemas::{Code, SchemaId, Violation};
use foldhash::HashMap;

use crate::edition::Edition;
use crate::lane::Lane;
use crate::shared::big_stack;

/// The least time between two questions about one id.
const PAUSE: Duration = Duration::from_millis(500);
/// An answer that comes this soon spares holding the partition.
const BRIEF_WAIT: Duration = Duration::from_millis(25);
/// A flood of distinct ids must not grow the cache without bound.
const MAX_ENTRIES: usize = 10_000;

#[derive(Clone)]
pub(crate) enum Admission {
    /// With the contract's index in its route.
    Admitted(usize),
    /// With the index of a retired contract, where the schema is one.
    Refused(Option<usize>, Box<Violation>),
}

/// By partition: its end when a question was asked. "Unknown" holds only for the records before it, because the id may
/// have been registered since.
type Ends = BTreeMap<i32, i64>;

enum Entry {
    /// The answer is kept, so that new contracts need no registry.
    Settled(Admission, Lookup),
    Unknown {
        ends: Ends,
        answered: Instant,
    },
    Asking {
        ends: Ends,
        failure: Option<String>,
    },
}

type Answer = (SchemaId, Result<Lookup, String>);

pub(crate) struct Admissions {
    lane: Arc<Lane>,
    pub edition: Arc<Edition>,
    entries: HashMap<SchemaId, Entry>,
    /// The records before these ends were in staging by then, whatever their timestamps say.
    staged_by: (Ends, Instant),
    answers: (mpsc::Sender<Answer>, mpsc::Receiver<Answer>),
}

impl Admissions {
    pub fn new(lane: Arc<Lane>) -> Self {
        let edition = Edition::new(lane.shared.project(), &lane.route);
        Self {
            lane,
            edition,
            entries: HashMap::default(),
            staged_by: (Ends::new(), Instant::now()),
            answers: mpsc::channel(),
        }
    }

    /// Takes up contracts that have been reloaded. Call this between transactions.
    pub fn follow_reload(&mut self) {
        if self.lane.shared.is_current(&self.edition.project) {
            return;
        }
        self.edition = Edition::new(self.lane.shared.project(), &self.lane.route);
        for (id, entry) in Vec::from_iter(self.entries.extract_if(|_, entry| !matches!(entry, Entry::Asking { .. }))) {
            if let Entry::Settled(_, answer) = entry {
                self.take_in((id, Ok(answer)));
            }
        }
    }

    /// `None` while the registry is being asked: hold the record's partition.
    #[inline]
    pub fn admit(&mut self, id: SchemaId, record: &Record, ends: impl FnOnce() -> Ends) -> Option<Admission> {
        self.cached(id, record).or_else(|| self.ask(id, record, ends()))
    }

    #[inline]
    fn cached(&self, id: SchemaId, record: &Record) -> Option<Admission> {
        match self.entries.get(&id)? {
            Entry::Settled(admission, _) => Some(admission.clone()),
            Entry::Unknown { ends, .. } if record.offset() < *ends.get(&record.partition())? => Some(unknown(id)),
            _ => None,
        }
    }

    #[cold]
    fn ask(&mut self, id: SchemaId, record: &Record, mut ends: Ends) -> Option<Admission> {
        if self.entries.len() >= MAX_ENTRIES {
            self.entries
                .retain(|_, entry| matches!(entry, Entry::Asking { .. } | Entry::Settled(Admission::Admitted(_), _)));
        }
        let (lane, project) = (self.lane.clone(), self.edition.project.clone());
        if let registry @ Registry::BuiltIn(_) = &project.registry {
            self.take_in((id, registry.look_up(id, &lane.route.staging).map_err(|error| error.to_string())));
            return self.cached(id, record).or(Some(unknown(id)));
        }
        if self.staged_by.0.get(&record.partition()).is_none_or(|end| record.offset() >= *end) {
            self.staged_by = (ends.clone(), Instant::now());
        }
        let stamped = record.broker_timestamp().map_or(0, |staged| now_millis().saturating_sub(staged).max(0) as u64);
        let age = Duration::from_millis(stamped).max(self.staged_by.1.elapsed());
        let (pause, grace) = match self.entries.get(&id) {
            Some(Entry::Asking { .. }) => return None,
            Some(Entry::Unknown { answered, .. }) => (PAUSE.saturating_sub(answered.elapsed()), Duration::ZERO),
            _ => (Duration::ZERO, Registry::GRACE.saturating_sub(age)),
        };
        let end = ends.entry(record.partition()).or_default();
        *end = (record.offset() + 1).max(*end);
        self.entries.insert(id, Entry::Asking { ends, failure: None });
        // One thread for each id, so that a hanging request holds up no other. Each held partition has at most one.
        let answers = self.answers.0.clone();
        if big_stack().spawn(move || look_up(&lane, id, pause, grace, &answers)).is_err() {
            // The partition resumes, and its record asks again.
            self.entries.remove(&id);
        }
        if let Ok(answer) = self.answers.1.recv_timeout(if pause.is_zero() { BRIEF_WAIT } else { Duration::ZERO }) {
            self.take_in(answer);
        }
        self.cached(id, record)
    }

    /// Takes in the answers that have come.
    pub fn collect(&mut self) {
        while let Ok(answer) = self.answers.1.try_recv() {
            self.take_in(answer);
        }
    }

    /// `None` once the registry has answered. Until then: why it has not, if it has failed.
    pub fn pending(&self, id: SchemaId) -> Option<Option<&str>> {
        if let Some(Entry::Asking { failure, .. }) = self.entries.get(&id) { Some(failure.as_deref()) } else { None }
    }

    fn take_in(&mut self, (id, answer): Answer) {
        let (listed, contracts) = (&self.edition.listed, &self.edition.contracts);
        let index = |contract| contracts.iter().position(|listed| Arc::ptr_eq(listed, contract));
        let entry = match (answer, self.entries.remove(&id)) {
            (Ok(Lookup::Avro(schema)), _) => Entry::Settled(
                match listed.admit(&schema).map(index) {
                    Ok(Some(index)) => Admission::Admitted(index),
                    Ok(None) => return,
                    Err(violation) => Admission::Refused(listed.matching(&schema).and_then(index), violation.into()),
                },
                Lookup::Avro(schema),
            ),
            (Ok(Lookup::Unusable(why)), _) => Entry::Settled(
                Admission::Refused(None, Violation::new(Code::SchemaNotAdmitted, "", &why).into()),
                Lookup::Unusable(why),
            ),
            (Ok(Lookup::Unknown), Some(Entry::Asking { ends, .. })) => {
                Entry::Unknown { ends, answered: Instant::now() }
            }
            (Err(failure), Some(Entry::Asking { ends, .. })) => Entry::Asking { ends, failure: Some(failure) },
            _ => return,
        };
        self.entries.insert(id, entry);
    }
}

fn unknown(id: SchemaId) -> Admission {
    Admission::Refused(None, id.unknown().into())
}

/// Asks until the registry gives an answer, passing on each failure meanwhile.
fn look_up(lane: &Lane, id: SchemaId, mut pause: Duration, mut grace: Duration, answers: &mpsc::Sender<Answer>) {
    while !lane.shared.stop.wait(pause) {
        let answer = lane.shared.project().registry.look_up(id, &lane.route.staging).map_err(|error| error.to_string());
        if matches!(answer, Ok(Lookup::Unknown)) && !grace.is_zero() {
            pause = grace.min(Registry::GRACE / 2);
            grace -= pause;
            continue;
        }
        let is_final = answer.is_ok();
        if answers.send((id, answer)).is_err() || is_final {
            return;
        }
        // A registry that comes back may need a moment to load its store.
        (pause, grace) = (PAUSE, Registry::GRACE);
    }
}
