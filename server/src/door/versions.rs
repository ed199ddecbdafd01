//! The version that a contract's name stands for in a request.

use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_records::published::Fingerprint;
use dropgate_schemas::{Contract, Contracts, NoSuchContract};

/// `NAME.vN`, or for a bare name the newest version that every live gate admits. If there is none, it is the newest.
///
/// So a caller gets the same version from each gate, and it changes only once a rollout is complete.
pub(super) fn resolve(project: &Project, wanted: &str, route: Option<&str>) -> Result<Arc<Contract>, NoSuchContract> {
    let own: Contracts = project.contracts.iter().filter(|contract| !contract.is_built_in()).cloned().collect();
    let versions: Vec<_> = own.iter().filter(|contract| contract.name == wanted && !contract.retired).collect();
    if versions.len() > 1
        && let Some(common) = versions.into_iter().rfind(|contract| is_admitted_by_all(project, contract, route))
    {
        return Ok(common.clone());
    }
    own.find(wanted).cloned().or_else(|missing| {
        let mut borrowed = project.borrowed.values();
        borrowed.find_map(|contracts| contracts.find(wanted).ok()).cloned().ok_or(missing)
    })
}

fn is_admitted_by_all(project: &Project, contract: &Contract, route: Option<&str>) -> bool {
    let Ok(route) = project.route(route, Some(contract)) else { return false };
    let shape = Fingerprint::of_shape(&contract.schema);
    project.carries(route, contract)
        && project
            .log_of(route)
            .is_none_or(|log| log.read_when_loaded(|published| published.is_admitted_by_all(&shape)))
}
