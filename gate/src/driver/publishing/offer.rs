//! What one load of the contracts folder has to say about one route, and which of it the topic still lacks.

use std::sync::Arc;

use dropgate_bus::{Project, Registry, RegistryError, now_millis};
use dropgate_config::{BUILT_IN_ROUTE, Route};
use dropgate_records::published::{
    ClaimedId, ContractSet, Entry, Fingerprint, IdConflict, Published, Reports, SetMember,
};
use dropgate_schemas::{Contracts, Locked};
use uuid::Uuid;

struct OwnId {
    claim: ClaimedId,
    locked: Locked,
}

pub(in crate::driver) struct Offer {
    pub project: Arc<Project>,
    pub set: ContractSet,
    pub fingerprint: Fingerprint,
    /// The time at which it was made, in milliseconds.
    pub since: i64,
    /// In the order of the set's members.
    contracts: Contracts,
    ids: Vec<OwnId>,
}

impl Offer {
    pub fn new(project: Arc<Project>, route: &Route, entries: Vec<Locked>, reports: Option<Reports>) -> Self {
        let contracts = project.contracts_of(route);
        let mut members = Vec::new();
        for contract in contracts.iter() {
            // Under `dev`, one version may have had several shapes.
            let is_same = |own: &&Locked| {
                own.contract == contract.name
                    && own.version == contract.version
                    && own.schema.shape() == contract.schema.shape()
            };
            let entry = entries.iter().find(is_same);
            members.push(SetMember::new(contract, entry.map(|entry| entry.id)));
        }
        let set = ContractSet {
            project: project.config.project.as_ref().map(ToString::to_string),
            route: route.name.clone(),
            staging: route.staging.clone(),
            sink: route.sink.clone(),
            verdicts: route.verdicts.clone(),
            reports,
            limits: project.config.limits,
            is_embedded: !project.config.backend.is_durable,
            hash: project.contracts.hash(),
            contracts: members,
        };
        let ids = entries.into_iter().map(|locked| OwnId { claim: ClaimedId::from(&locked), locked }).collect();
        Self { project, fingerprint: set.fingerprint(), set, since: now_millis(), contracts, ids }
    }

    /// With the ids of the project's registry. An external one may take seconds to answer.
    pub fn with_ids(project: &Arc<Project>, route: &Route) -> Result<Self, RegistryError> {
        let entries = project.registry.entries(&project.contracts_of(route), &route.staging)?;
        Ok(Self::new(project.clone(), route, entries, reports(project)))
    }

    /// The same, or without ids if an external registry is away or is not to be asked.
    pub fn of(project: &Arc<Project>, route: &Route, may_wait: bool) -> Self {
        let may_ask = may_wait || matches!(project.registry, Registry::BuiltIn(_));
        let with_ids = may_ask.then(|| Self::with_ids(project, route).ok()).flatten();
        with_ids.unwrap_or_else(|| Self::new(project.clone(), route, Vec::new(), None))
    }

    /// The offer after a reload. It asks no external registry, and keeps the ids of the shapes that it had.
    pub fn reloaded(&self, project: &Arc<Project>, route: &Route) -> Self {
        if matches!(project.registry, Registry::BuiltIn(_)) {
            return Self::of(project, route, false);
        }
        let mut entries = Vec::new();
        for contract in project.contracts_of(route).iter() {
            let known = self.set.member(&Fingerprint::of_shape(&contract.schema));
            if let Some(id) = known.and_then(|member| member.id) {
                entries.push(Locked::new(id, contract));
            }
        }
        Self::new(project.clone(), route, entries, self.set.reports.clone())
    }

    /// Whether an external registry has yet to give the id of a live contract.
    pub fn lacks_ids(&self) -> bool {
        self.set.contracts.iter().any(|member| member.id.is_none() && !member.retired)
    }

    pub fn check(&self, published: &Published) -> Result<(), IdConflict> {
        self.ids.iter().try_for_each(|own| published.check(&self.set.route, &own.claim))
    }

    /// The claim for the ids that the route does not have, after their schemas.
    pub fn missing_ids(&self, published: &Published) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut ids = Vec::new();
        for own in &self.ids {
            if !published.has_schema(&own.claim.shape) {
                entries.push(Entry::of_schema(&own.locked.schema));
            }
            if !published.has_id(own.claim.id) {
                ids.push(own.claim.clone());
            }
        }
        if !ids.is_empty() {
            entries.push(Entry::Claim { nonce: Uuid::new_v4(), ids });
        }
        entries
    }

    /// The set, after its contracts.
    pub fn missing_contracts(&self, published: &Published) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (contract, member) in self.contracts.iter().zip(&self.set.contracts) {
            if published.document(&member.document).is_none() {
                entries.push(Entry::of_contract(contract));
            }
        }
        if published.set(&self.fingerprint).is_none() {
            entries.push(Entry::Set(self.set.clone()));
        }
        entries
    }
}

/// `None` if the registry lacks the contract of the reports.
fn reports(project: &Project) -> Option<Reports> {
    let staging = &project.route(Some(BUILT_IN_ROUTE), None).ok()?.staging;
    let contract = Contracts::built_in().find(Project::REFUSAL_REPORT).ok()?;
    Some(Reports { staging: staging.clone(), id: project.registry.id_of(contract, staging).ok()? })
}
