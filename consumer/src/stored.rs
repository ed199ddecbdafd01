use std::collections::HashSet;
use std::sync::Arc;

use dropgate_bus::{Project, Scan, ScanRange};
use dropgate_config::Route;
use dropgate_records::RecordView;
use dropgate_schemas::Contract;

use crate::versions::Versions;
use crate::{ReadError, Selected};

/// All of a contract's drops that the sink holds now, each `drop_id` once. For tests: it keeps them all in memory.
/// `None` if the sink has deleted some.
pub fn stored(
    project: &Arc<Project>,
    route: &Route,
    contract: &Arc<Contract>,
) -> Result<Option<Vec<Selected>>, ReadError> {
    let (mut scan, mut versions) =
        (Scan::open(&project.config, &route.sink, ScanRange::Stored)?, Versions::new(project, route, contract.clone()));
    let (mut drops, mut seen) = (Vec::new(), HashSet::new());
    while let Some(record) = scan.next_stored()? {
        let mut is_new = true;
        let selected = versions
            .select(&record, |own, drop| is_new = own.drop_id(drop).is_none_or(|id| seen.insert(id.into_owned())))?;
        drops.extend(selected.filter(|_| is_new).map(|selected| (record.timestamp(), selected)));
    }
    drops.sort_by_key(|(timestamp, selected)| (*timestamp, selected.place.partition, selected.place.offset));
    Ok((!scan.is_trimmed()).then(|| drops.into_iter().map(|(_, selected)| selected).collect()))
}
