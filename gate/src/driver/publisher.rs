//! The thread that keeps one route's contracts topic up to date, and takes up what other gates write there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Admin, Registry};
use dropgate_config::Route;
use dropgate_records::published::{Entry, Fingerprint, LIVE_FOR, Presence, Published};
use dropgate_schemas::SchemaId;

use super::id_search::IdSearch;
use super::provision::ProvisionError;
use super::publishing::{ContractsTopic, Learned, Lenders, Offer, PublishError};
use super::shared::Shared;
use crate::GateError;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(LIVE_FOR.as_secs() / 4);
/// The most that the time between two checks of the topic grows to. With few routes each heartbeat has one.
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const DENIED_PAUSE: Duration = Duration::from_secs(30);
/// The longest time until the thread notices a reload, or that the gate stops.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The age at which the heartbeat of a gate that is gone is deleted.
const FORGET_AFTER: Duration = Duration::from_hours(24);

/// All that decides what the gate takes from the topic.
#[derive(PartialEq, Eq)]
struct Basis {
    own: Fingerprint,
    lenders: Vec<Fingerprint>,
    ids: usize,
}

pub(super) struct Publisher {
    shared: Arc<Shared>,
    topic: Arc<ContractsTopic>,
    offer: Offer,
    id_search: IdSearch,
    lenders: Lenders,
    /// That of what the workers have been given.
    basis: Option<Basis>,
    borrows: Vec<Fingerprint>,
    has_announced: bool,
}

impl Publisher {
    /// Claims the gate's ids and announces it. No worker may start before this has succeeded.
    ///
    /// It gives `None` for a route that publishes nothing.
    pub fn join(shared: &Arc<Shared>, admin: &Admin, route: &Route) -> Result<Option<Self>, ProvisionError> {
        let Some(log) = shared.project.load().log_of(route) else { return Ok(None) };
        let topic = Arc::new(ContractsTopic::new(&shared.config, route, log, shared.publishing.sender.clone()));
        match shared.publishing.join(&topic, || Self::start(shared, &topic, admin)) {
            Ok(publisher) => Ok(Some(publisher)),
            Err(PublishError::Conflict(conflict)) => Err(ProvisionError::Fatal(GateError::IdConflict(conflict))),
            Err(PublishError::Bus(cause)) => Err(cause.into()),
        }
    }

    fn start(shared: &Arc<Shared>, topic: &Arc<ContractsTopic>, admin: &Admin) -> Result<Self, PublishError> {
        let caught_up = topic.restore(admin).and_then(|()| topic.log.catch_up());
        // With no ids to disagree with, the start does not wait for an external registry.
        let may_wait = caught_up.is_ok() && topic.log.read(|published| published.ids().len() > 0);
        let mut publisher = Self {
            offer: Offer::of(&shared.publishing.folder(), &topic.route, may_wait),
            shared: shared.clone(),
            topic: topic.clone(),
            id_search: IdSearch::new(),
            lenders: Lenders::default(),
            basis: None,
            borrows: Vec::new(),
            has_announced: false,
        };
        let claimed = caught_up.map_err(PublishError::from).and_then(|()| topic.claim(&publisher.offer));
        match claimed.and_then(|()| publisher.announce()) {
            Err(error) if !error.is_denial() => Err(error),
            _ => Ok(publisher),
        }
    }

    /// Returns when the gate stops.
    pub fn run(mut self, admin: &Admin) {
        let mut due = Instant::now();
        let mut check_due = due;
        let mut problem = None;
        // The start has taken up no more than the first read.
        let mut revision = 0;
        let poll_interval = self.shared.pace.between(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        while !self.shared.stop.is_requested() {
            self.topic.log.await_change(revision, poll_interval);
            let has_changed = std::mem::replace(&mut revision, self.topic.log.revision()) != revision;
            let is_renewed = self.renew_offer();
            let has_news = (has_changed || is_renewed) && self.has_announced && self.take_up();
            self.topic.note_progress(|progress| progress.revision = revision);
            if !has_news && !is_renewed && Instant::now() < due {
                continue;
            }
            let has_all_ids = self.topic.log.read(|published| self.offer.missing_ids(published).is_empty());
            let is_routine = !has_news && !is_renewed && problem.is_none() && has_all_ids;
            let outcome = if is_routine && Instant::now() < check_due {
                self.announce()
            } else {
                check_due = Instant::now() + self.shared.pace.between(HEARTBEAT_INTERVAL, MAX_CHECK_INTERVAL);
                self.check_and_announce(admin)
            };
            self.topic.note_progress(|progress| progress.folder = Arc::downgrade(&self.offer.project));
            due = Instant::now()
                + match &outcome {
                    Ok(()) => HEARTBEAT_INTERVAL,
                    Err(PublishError::Conflict(conflict)) => {
                        self.shared.stop.request(Err(GateError::IdConflict(conflict.clone())));
                        Duration::ZERO
                    }
                    Err(error) if error.is_denial() => {
                        self.topic.log.reread();
                        DENIED_PAUSE
                    }
                    Err(_) => RETRY_PAUSE,
                };
            let cause = outcome.err().map(|error| error.to_string());
            if cause.is_some() && cause != problem {
                tracing::warn!(route = self.topic.route.name, cause, "cannot publish the contracts");
            }
            problem = cause;
        }
        if self.has_announced
            && let Err(cause) = self.topic.write(&[self.heartbeat(true)])
        {
            tracing::debug!(route = self.topic.route.name, %cause, "the gate counts as live until its heartbeat is old");
        }
    }

    /// True if the folder was reloaded, or an external registry has given more ids.
    fn renew_offer(&mut self) -> bool {
        let folder = self.shared.publishing.folder();
        if !Arc::ptr_eq(&folder, &self.offer.project) {
            self.offer = self.offer.reloaded(&folder, &self.topic.route);
            self.id_search = IdSearch::new();
            return true;
        }
        let Some(offer) = self.id_search.poll(&self.offer, &self.topic.route) else { return false };
        self.offer = offer;
        true
    }

    fn check_and_announce(&mut self, admin: &Admin) -> Result<(), PublishError> {
        self.topic.restore(admin)?;
        self.topic.claim(&self.offer)?;
        self.announce()?;
        let forgotten = self.topic.log.read(long_gone);
        if !forgotten.is_empty() {
            self.topic.forget(&forgotten)?;
        }
        Ok(())
    }

    /// Writes the contracts that the topic lacks, and a heartbeat.
    fn announce(&mut self) -> Result<(), PublishError> {
        let mut entries = self.topic.log.read(|published| self.offer.missing_contracts(published));
        entries.push(self.heartbeat(false));
        self.topic.write(&entries)?;
        self.has_announced = true;
        // Only a heartbeat of its own tells the gate which of the others are recent.
        self.topic.log.catch_up()?;
        if self.take_up() {
            self.topic.write(&[self.heartbeat(false)])?;
        }
        Ok(())
    }

    fn heartbeat(&self, stopped: bool) -> Entry {
        Entry::Gate(Presence {
            gate: self.shared.options.id.clone(),
            set: self.offer.fingerprint.clone(),
            since: self.offer.since,
            borrows: self.borrows.clone(),
            ids: self.topic.log.read(|published| published.ids().len()),
            stopped,
        })
    }

    /// Gives the workers the contracts and ids that only other gates have. True if the heartbeat has to say so.
    fn take_up(&mut self) -> bool {
        let log = &self.topic.log;
        let ids = log.read(|published| {
            self.lenders.update(&self.shared.options.id, published, Instant::now());
            published.ids().len()
        });
        let basis = Some(Basis { own: self.offer.fingerprint.clone(), lenders: self.lenders.sets(), ids });
        if self.basis == basis {
            return false;
        }
        self.basis = basis;
        let loan = self.lenders.loan(&self.offer.set);
        let unknown = log.read(|published| match &self.offer.project.registry {
            Registry::BuiltIn(lock) => {
                let ids = published.ids().map(|claimed| SchemaId::Id(claimed.id));
                ids.filter(|id| lock.get(*id).is_none()).filter_map(|id| published.resolve(id)).collect()
            }
            Registry::Remote(_) => Vec::new(),
        });
        let ids = unknown.iter().filter_map(|schema| schema.locked()).collect();
        self.shared.publishing.learn(
            &self.shared.project,
            &self.topic.route,
            Learned { contracts: loan.contracts, ids },
        );
        std::mem::replace(&mut self.borrows, loan.sets) != self.borrows
    }
}

fn long_gone(published: &Published) -> Vec<String> {
    let last = published.gates().map(|gate| gate.at).max().unwrap_or_default();
    let gone = published.gates().filter(|gate| last - gate.at > FORGET_AFTER.as_millis() as i64);
    gone.map(|gate| gate.presence.gate.clone()).collect()
}
