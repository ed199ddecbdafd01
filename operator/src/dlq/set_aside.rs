//! Has the gate refuse a record for whose schema id the registry gives no answer.

use dropgate_bus::{Scan, judged_until};
use dropgate_records::{Action, LedgerEntry, Origin, RecordView, SetAside};

use super::ledger_writer::{LedgerWriter, action_with_reason};
use crate::context::RouteContext;
use crate::{AdminError, RequestError, SetAsideError};

pub(crate) fn set_aside(context: &RouteContext, origin: &Origin, who: &str, why: &str) -> Result<String, AdminError> {
    let config = context.config();
    let action = action_with_reason(Action::SetAside, who, why)?;
    let refused = |cause| RequestError::CannotSetAside { origin: origin.clone(), cause };

    let lane = context.route.lanes().into_iter().find(|lane| lane.staging == origin.topic && !lane.observes);
    let lane = lane.ok_or_else(|| refused(SetAsideError::NotEnforced { route: context.route.name.clone() }))?;
    let record = Scan::fetch_one(config, origin)?.ok_or_else(|| refused(SetAsideError::NotStaged))?;
    let judged = judged_until(config, &lane)?.get(origin.partition as usize).copied().flatten();
    if judged.is_some_and(|next| origin.offset < next) {
        return Err(refused(SetAsideError::AlreadyJudged).into());
    }
    let Ok(Some((schema_id, _))) = record.unframe() else { return Err(refused(SetAsideError::NoSchemaId).into()) };
    let (topic_id, stored) = Scan::identified_extent(config, &origin.topic)?;
    let topic_id = topic_id.ok_or_else(|| refused(SetAsideError::NoTopicId))?;
    let stored = stored.get(&origin.partition).ok_or_else(|| refused(SetAsideError::NoTopicId))?;

    let offsets = origin.offset..stored.end;
    let records = SetAside { topic_id, partition: origin.partition, offsets, schema: schema_id.to_string() };
    LedgerWriter::take_over(context)?.write(&[LedgerEntry { records: Some(records), ..LedgerEntry::new(action) }])?;
    Ok(schema_id.to_string())
}
