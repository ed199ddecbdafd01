//! A snapshot of the sink, for users' tests.

use std::sync::Arc;

use dropgate_bus::{Project, Scan, ScanRange};
use dropgate_config::Route;
use dropgate_records::RecordView;
use dropgate_schemas::Contract;

use crate::error::ReadError;
use crate::recent::{Identity, Recent};
use crate::selected::Selected;
use crate::versions::Versions;

/// All of a contract's drops that the sink holds now, without retries. `None` if the sink has deleted some.
///
/// It is meant for tests, and keeps them all in memory.
#[doc(hidden)]
pub fn stored(
    project: &Arc<Project>,
    route: &Route,
    contract: &Arc<Contract>,
) -> Result<Option<Vec<Selected>>, ReadError> {
    let mut scan = Scan::open(&project.config, &route.sink, ScanRange::Stored)?;
    let mut versions = Versions::new(project, route, contract.clone());
    let mut seen = Recent::unbounded();
    let mut drops = Vec::new();
    while let Some(record) = scan.next_stored()? {
        let mut identity = None;
        let selected = versions.select(&record, |own, drop| identity = Identity::of_drop(own, drop))?;
        let is_retry = seen.push(record.offset(), record.size(), identity);
        if !is_retry && let Some(selected) = selected {
            drops.push((record.timestamp(), selected));
        }
    }
    if scan.is_trimmed() {
        return Ok(None);
    }
    drops.sort_by_key(|(timestamp, selected)| (*timestamp, selected.place.partition, selected.place.offset));
    Ok(Some(drops.into_iter().map(|(_, selected)| selected).collect()))
}
