//! Compares the project's schema ids with those that gates have published for a route.

use dropgate_bus::{Project, RegistryError, allow_unreadable};
use dropgate_config::Route;
use dropgate_records::published::{ClaimedId, IdConflict};

/// The ids that stand for another shape on the route. There are none if its contracts topic cannot be had.
pub(crate) fn id_conflicts(project: &Project, route: &Route) -> Result<Vec<IdConflict>, RegistryError> {
    let Some(log) = project.log_of(route) else { return Ok(Vec::new()) };
    allow_unreadable(log.await_loaded())?;
    if log.read(|published| published.ids().len() == 0) {
        return Ok(Vec::new());
    }
    let own = project.registry.entries(&project.contracts_of(route), &route.staging)?;
    Ok(log.read(|published| {
        own.iter().filter_map(|locked| published.check(&route.name, &ClaimedId::from(locked)).err()).collect()
    }))
}
