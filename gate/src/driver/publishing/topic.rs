//! A gate's writes to one contracts topic.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use dropgate_bus::{
    Admin, BusError, ContractsLog, Detached, ProducerRecord, Project, Sender, TopicPlan, allow_unreadable,
};
use dropgate_config::{Config, Route, TopicRole};
use dropgate_records::TopicId;
use dropgate_records::published::{Entry, IdConflict};
use parking_lot::{Condvar, Mutex};

use super::offer::Offer;

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const BATCH_BYTES: usize = 500_000;

#[derive(Clone, Debug, thiserror::Error)]
pub(in crate::driver) enum PublishError {
    #[error(transparent)]
    Conflict(#[from] IdConflict),
    #[error(transparent)]
    Bus(#[from] BusError),
}

impl PublishError {
    /// Whether the ACLs are from before the topic. The route then works without it.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Bus(BusError::TopicDenied { .. } | BusError::WriteDenied { .. }))
    }
}

struct Write {
    key: String,
    value: Option<Vec<u8>>,
}

/// The producer that all routes' topics take when they need one.
pub(in crate::driver) type SharedSender = Arc<Mutex<Weak<Detached<Sender>>>>;

pub(in crate::driver) struct ContractsTopic {
    config: Arc<Config>,
    pub route: Route,
    pub log: Arc<ContractsLog>,
    /// `None` before the first write, and after a failed one.
    sender: Mutex<Option<Arc<Detached<Sender>>>>,
    shared_sender: SharedSender,
    last_id: Mutex<Option<TopicId>>,
    progress: Mutex<Progress>,
    progressed: Condvar,
}

/// How far the topic's publisher has come.
#[derive(Default)]
pub(in crate::driver) struct Progress {
    /// The revision of the log whose contracts the workers have been given.
    pub revision: u64,
    /// The load of the folder that it has last tried to publish.
    pub folder: Weak<Project>,
}

impl ContractsTopic {
    pub fn new(config: &Arc<Config>, route: &Route, log: Arc<ContractsLog>, shared_sender: SharedSender) -> Self {
        Self {
            config: config.clone(),
            route: route.clone(),
            log,
            sender: Mutex::default(),
            shared_sender,
            last_id: Mutex::default(),
            progress: Mutex::default(),
            progressed: Condvar::new(),
        }
    }

    pub fn note_progress(&self, update: impl FnOnce(&mut Progress)) {
        update(&mut self.progress.lock());
        self.progressed.notify_all();
    }

    /// Waits until the workers have been given all that the topic holds now.
    pub fn await_taken_up(&self) -> Result<(), BusError> {
        allow_unreadable(self.log.catch_up())?;
        let revision = self.log.revision();
        let is_behind = |progress: &mut Progress| progress.revision < revision;
        if self.progressed.wait_while_for(&mut self.progress.lock(), is_behind, WRITE_TIMEOUT).timed_out() {
            return Err(BusError::failed(format!("follow {}", self.log.topic()), "a write to it does not end"));
        }
        Ok(())
    }

    /// Whether the publisher has tried to publish this load of the folder. It waits for that until `deadline`.
    pub fn await_published(&self, folder: &Arc<Project>, deadline: Instant) -> bool {
        let is_behind = |progress: &mut Progress| progress.folder.as_ptr() != Arc::as_ptr(folder);
        let mut progress = self.progress.lock();
        self.progressed.wait_while_until(&mut progress, is_behind, deadline);
        !is_behind(&mut progress)
    }

    /// Creates the topic if it is gone, and has it read again if it is another one.
    pub fn restore(&self, admin: &Admin) -> Result<(), BusError> {
        let name = self.log.topic();
        if admin.layout(name)?.is_none() && self.config.backend.has_admin_api {
            let plan = TopicPlan { config: &self.config, route: &self.route, role: TopicRole::Contracts, name };
            admin.create(&[plan.new_topic(admin)?])?;
            tracing::warn!(topic = name, "created the contracts topic again");
        }
        let id = admin.ids(&[name])?[0];
        if TopicId::differ(std::mem::replace(&mut self.last_id.lock(), id), id) {
            self.discard_sender();
            self.log.reread();
        }
        Ok(())
    }

    pub fn check(&self, offer: &Offer) -> Result<(), PublishError> {
        self.log.catch_up()?;
        Ok(self.log.read(|published| offer.check(published))?)
    }

    /// Makes the offer's ids the route's. The topic's order decides between gates that try at once.
    pub fn claim(&self, offer: &Offer) -> Result<(), PublishError> {
        self.check(offer)?;
        let entries = self.log.read(|published| offer.missing_ids(published));
        if entries.is_empty() {
            return Ok(());
        }
        self.write(&entries)?;
        self.check(offer)?;
        if !self.log.read(|published| offer.missing_ids(published).is_empty()) {
            return Err(BusError::failed(format!("claim ids in {}", self.log.topic()), "the topic was replaced").into());
        }
        Ok(())
    }

    pub fn write(&self, entries: &[Entry]) -> Result<(), BusError> {
        self.send(entries.iter().map(|entry| Write { key: entry.key(), value: Some(entry.to_value()) }))
    }

    /// Deletes the heartbeats of these gates.
    pub fn forget(&self, gates: &[String]) -> Result<(), BusError> {
        self.send(gates.iter().map(|gate| Write { key: Entry::gate_key(gate), value: None }))
    }

    fn send(&self, writes: impl Iterator<Item = Write>) -> Result<(), BusError> {
        let writes = Vec::from_iter(writes);
        let records = Vec::from_iter(writes.iter().map(|write| ProducerRecord {
            topic: self.log.topic(),
            key: Some(write.key.as_bytes()),
            value: write.value.as_deref(),
            ..Default::default()
        }));
        self.sender()?.write_all(&records).map(drop).inspect_err(|_| self.discard_sender())
    }

    /// The next write gets a new producer. The other topics keep theirs until it fails them too.
    fn discard_sender(&self) {
        let Some(discarded) = self.sender.lock().take() else { return };
        let mut shared = self.shared_sender.lock();
        if shared.as_ptr() == Arc::as_ptr(&discarded) {
            *shared = Weak::new();
        }
    }

    fn sender(&self) -> Result<Arc<Detached<Sender>>, BusError> {
        if let Some(open) = &*self.sender.lock() {
            return Ok(open.clone());
        }
        let mut shared = self.shared_sender.lock();
        let sender = match shared.upgrade() {
            Some(sender) => sender,
            None => Arc::new(Detached::new(Sender::open(&self.config, BATCH_BYTES)?)),
        };
        *shared = Arc::downgrade(&sender);
        drop(shared);
        *self.sender.lock() = Some(sender.clone());
        sender.look_up(self.log.topic()).inspect_err(|_| self.discard_sender())?;
        Ok(sender)
    }
}
