//! The terms on which a door sends: its rules, its schema id, and whether the route's gates would take its drops.

use std::sync::Arc;
use std::time::Duration;

use dropgate_bus::{BusError, ContractsLog, Project, Registry, allow_unreadable};
use dropgate_config::Route;
use dropgate_records::published::{ClaimedId, DoorAdmission, Fingerprint, IdConflict, Published};
use dropgate_schemas::Contract;
use parking_lot::Mutex;

use crate::client::Client;
use crate::error::{NotAdmitted, OpenError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Clearance {
    /// Drops go to staging under this schema id.
    Send(u32),
    /// Drops wait in the door, for this reason.
    Wait(Arc<str>),
    Stop(Arc<IdConflict>),
}

#[derive(Clone)]
pub(crate) struct Terms {
    /// The contract whose rules the door runs.
    pub contract: Arc<Contract>,
    pub clearance: Clearance,
}

/// What a door asks of its route.
pub(crate) struct Request {
    route: String,
    contract: Arc<Contract>,
    shape: Fingerprint,
    /// The id in the door's lock or registry. A door without a folder has none, and follows the gates' rules.
    own_id: Option<ClaimedId>,
}

impl Request {
    pub fn new(route: &str, contract: &Arc<Contract>, own_id: Option<u32>) -> Self {
        Self {
            route: route.into(),
            contract: contract.clone(),
            shape: Fingerprint::of_shape(&contract.schema),
            own_id: own_id.map(|id| ClaimedId::new(id, contract)),
        }
    }

    fn first_terms(&self) -> Terms {
        let clearance = self.own_id.as_ref().map_or_else(|| self.wait("no gate has it"), |own| Clearance::Send(own.id));
        Terms { contract: self.contract.clone(), clearance }
    }

    fn revise(&self, terms: &mut Terms, published: &Published) {
        if let Some(own) = &self.own_id
            && let Err(conflict) = published.check(&self.route, own)
        {
            terms.clearance = Clearance::Stop(conflict.into());
            return;
        }
        terms.clearance = match published.door_admission(&self.shape) {
            // A topic that was lost fills again within seconds.
            DoorAdmission::Unpublished => return,
            DoorAdmission::Unlisted => self.wait("no gate has it"),
            DoorAdmission::Awaited(gates) => self.wait(&format!("it has not reached the gate {}", gates.join(", "))),
            DoorAdmission::Judged { id } => match id.or(self.own_id.as_ref().map(|own| own.id)) {
                Some(id) => Clearance::Send(id),
                None => self.wait("the gates' registry does not have it"),
            },
        };
        if self.own_id.is_none()
            && let Some(listing) = published.listing(&self.shape)
            && let Some(contract) = listing.document.contract()
        {
            terms.contract = contract.clone();
        }
    }

    fn wait(&self, cause: &str) -> Clearance {
        let Self { route, contract, .. } = self;
        Clearance::Wait(format!("the door holds its drops until the route `{route}` admits {contract}: {cause}").into())
    }
}

struct Cached {
    terms: Terms,
    /// That of the log. `None` before the first look.
    revision: Option<u64>,
}

/// A door's terms, which follow the route's contracts topic.
pub(crate) struct TermsWatch {
    request: Request,
    log: Option<Arc<ContractsLog>>,
    cached: Mutex<Cached>,
}

/// The contract's id in the registry. The error says what to do about a missing one.
fn schema_id(project: &Project, route: &Route, contract: &Contract) -> Result<u32, BusError> {
    project.registry.id_of(contract, &route.staging).map_err(|cause| {
        let action = format!("open a door for {contract}");
        if !project.config.backend.is_durable {
            let cause = format!("the running `dropgate dev` does not know this shape of {contract}; its log says why");
            BusError::failed(action, cause)
        } else if matches!(project.registry, Registry::BuiltIn(_)) {
            BusError::failed(action, cause)
                .advise(" for real Kafka, or start `dropgate dev` in the project's folder to try it")
        } else {
            BusError::failed(action, cause)
        }
    })
}

impl TermsWatch {
    /// Starts to read the route's contracts topic. [`finish_opening`](Self::finish_opening) waits for that.
    pub fn begin(client: &Client, contract: &Arc<Contract>) -> Result<Self, OpenError> {
        if contract.retired {
            return Err(NotAdmitted::Retired { contract: contract.to_string() }.into());
        }
        let route = client.route_of(contract)?;
        let project = &client.project;
        let own_id = project.gives_id(route, contract).then(|| schema_id(project, route, contract)).transpose()?;
        Ok(Self::new(Request::new(&route.name, contract, own_id), project.log_of(route)))
    }

    /// Fails if the gates will never take the contract.
    pub fn finish_opening(self) -> Result<Self, OpenError> {
        if let Some(log) = &self.log {
            allow_unreadable(log.await_loaded())?;
        }
        let Terms { contract, clearance } = self.terms();
        match clearance {
            Clearance::Stop(conflict) => return Err(Arc::unwrap_or_clone(conflict).into()),
            _ if contract.retired => return Err(NotAdmitted::Retired { contract: contract.to_string() }.into()),
            Clearance::Wait(cause) => tracing::warn!("{cause}"),
            Clearance::Send(_) => {}
        }
        Ok(self)
    }

    pub fn new(request: Request, log: Option<Arc<ContractsLog>>) -> Self {
        let cached = Cached { terms: request.first_terms(), revision: None };
        Self { request, log, cached: cached.into() }
    }

    pub fn terms(&self) -> Terms {
        self.look(Terms::clone)
    }

    pub fn clearance(&self) -> Clearance {
        self.look(|terms| terms.clearance.clone())
    }

    fn look<T>(&self, look: impl FnOnce(&Terms) -> T) -> T {
        let mut cached = self.cached.lock();
        if let Some(log) = &self.log
            && let revision = Some(log.revision())
            && cached.revision != revision
        {
            log.read(|published| self.request.revise(&mut cached.terms, published));
            cached.revision = revision;
        }
        look(&cached.terms)
    }

    /// Waits until the terms may have changed since the last look, but no longer than `timeout`.
    pub fn await_change(&self, timeout: Duration) {
        let revision = self.cached.lock().revision;
        match (&self.log, revision) {
            (Some(log), Some(revision)) => log.await_change(revision, timeout),
            _ => std::thread::sleep(timeout),
        }
    }
}
