//! The version that a contract's name stands for in a request.

use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_records::published::Fingerprint;
use dropgate_schemas::{Contract, Contracts, NoSuchContract};

/// `NAME.vN`, or for a bare name the newest version that every live gate admits. If there is none, it is the newest.
///
/// So a caller gets the same version from each gate, and it changes only once a rollout is complete.
pub(crate) fn resolve(project: &Project, wanted: &str, route: Option<&str>) -> Result<Arc<Contract>, NoSuchContract> {
    let own = || project.contracts.iter().filter(|contract| !contract.is_built_in());
    let versions = Vec::from_iter(own().filter(|contract| contract.name == wanted && !contract.retired));
    if let [only] = versions[..] {
        return Ok(only.clone());
    }
    let common = versions.iter().copied().rfind(|contract| is_admitted_by_all(project, contract, route));
    if let Some(found) = common.or_else(|| own().rfind(|contract| contract.is_named(wanted))) {
        return Ok(found.clone());
    }
    match project.borrowed.values().find_map(|contracts| contracts.find(wanted).ok()) {
        Some(borrowed) => Ok(borrowed.clone()),
        None => Contracts::from_iter(own().cloned()).find(wanted).cloned(),
    }
}

fn is_admitted_by_all(project: &Project, contract: &Contract, route: Option<&str>) -> bool {
    let Ok(route) = project.route(route, Some(contract)) else { return false };
    let shape = Fingerprint::of_shape(&contract.schema);
    project.carries(route, contract)
        && project
            .log_of(route)
            .is_none_or(|log| log.read_when_loaded(|published| published.is_admitted_by_all(&shape)))
}
