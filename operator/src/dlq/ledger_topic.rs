//! Reads a route's ledger from its topic.

use std::ops::Range;
use std::sync::Arc;

use dropgate_bus::{Admin, Extent, OffsetAndMetadata, Scan, last_settled, recovery_advice};
use dropgate_config::Route;
use dropgate_records::{LedgerEntry, Origin, RecordView, TopicId};

use super::ledger::Ledger;
use crate::context::RouteContext;
use crate::{AdminError, LedgerError};

/// Fails if entries may be missing, since their letters would seem open again.
pub(crate) fn read(context: &RouteContext) -> Result<Ledger, AdminError> {
    let ledger = read_unchecked(context)?;
    require_complete(context, &ledger, &committed_offsets(context)?)?;
    Ok(ledger)
}

/// Reads the entries that the topic still has.
pub(crate) fn read_unchecked(context: &RouteContext) -> Result<Ledger, AdminError> {
    let (topic_id, stored) = extent(context)?;
    read_new_entries(context, Ledger::new(topic_id), stored)
}

/// The same as [`read`], but where possible it reads only the entries that `known` lacks.
pub(super) fn catch_up(context: &RouteContext, known: Arc<Ledger>) -> Result<Arc<Ledger>, AdminError> {
    let (topic_id, stored) = extent(context)?;
    if known.is_current(topic_id, &stored) {
        Ok(known)
    } else if known.is_prefix_of(topic_id, &stored) {
        Ok(read_new_entries(context, Arc::unwrap_or_clone(known), stored)?.into())
    } else {
        Ok(read(context)?.into())
    }
}

pub(super) fn is_complete(context: &RouteContext, ledger: &Ledger) -> Result<bool, AdminError> {
    Ok(require_complete(context, ledger, &committed_offsets(context)?).is_ok())
}

/// `committed` are the offsets of the route's group.
pub(crate) fn require_complete(
    context: &RouteContext,
    ledger: &Ledger,
    committed: &[Option<OffsetAndMetadata>],
) -> Result<(), LedgerError> {
    // The embedded broker deletes what does not fit, and its user has been told so.
    if context.config().backend.has_admin_api
        && let Some(loss) = ledger.loss(committed)
    {
        let topic = context.route.ledger.clone();
        return Err(LedgerError::Incomplete { advice: recovery_advice(&context.route, &topic), topic, loss });
    }
    Ok(())
}

/// The group's offsets, whose notes have the id of the ledger that the route has used. Empty where topics have no ids.
fn committed_offsets(context: &RouteContext) -> Result<Vec<Option<OffsetAndMetadata>>, AdminError> {
    if !context.config().backend.has_admin_api {
        return Ok(Vec::new());
    }
    Ok(last_settled(context.config(), &context.route)?)
}

pub(super) fn missing(route: &Route) -> LedgerError {
    LedgerError::Missing { topic: route.ledger.clone(), advice: recovery_advice(route, &route.ledger) }
}

fn extent(context: &RouteContext) -> Result<(Option<TopicId>, Extent), AdminError> {
    let topic = &context.route.ledger;
    Scan::identified_extent(context.config(), topic).map_err(|cause| {
        match Admin::connect(context.config()).and_then(|admin| admin.layout(topic)) {
            Ok(None) => missing(&context.route).into(),
            _ => cause.into(),
        }
    })
}

fn read_new_entries(context: &RouteContext, mut ledger: Ledger, stored: Extent) -> Result<Ledger, AdminError> {
    let mut unread = stored.clone();
    for (partition, range) in &mut unread {
        range.start = ledger.read.get(partition).map_or(range.start, |read| read.end);
    }
    ledger.read = stored;
    if unread.values().all(Range::is_empty) {
        return Ok(ledger);
    }
    let topic = &context.route.ledger;
    let mut reader = context.read_within(topic, Some(&unread))?;
    while let Some(record) = reader.next()? {
        let position = || Origin { topic: topic.clone(), partition: record.partition(), offset: record.offset() };
        // Skipping an entry would open its letters again.
        let entry = record.value().and_then(LedgerEntry::parse);
        let entry = entry.ok_or_else(|| LedgerError::UnknownFormat { entry: position() })?;
        ledger.add(entry).map_err(|_| LedgerError::InvalidPartition { entry: position() })?;
    }
    ledger.sort();
    Ok(ledger)
}
