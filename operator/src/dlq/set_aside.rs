//! Having the gate refuse a record for whose schema id the registry gives no answer.

use dropgate_bus::{Scan, judged_until};
use dropgate_records::RecordView;
use dropgate_records::{Action, LedgerEntry, Origin, SetAside};

use super::ledger_writer::LedgerWriter;
use crate::{AdminError, RouteAdmin};

impl RouteAdmin {
    /// Covers the record, and those with its schema id that its partition holds behind it. Gives that id.
    pub fn set_aside(&self, origin: &Origin, who: &str, why: &str) -> Result<String, AdminError> {
        let config = &self.project.config;
        let deed = LedgerWriter::deed_with_reason(Action::SetAside, who, why)?;
        let refusal = |cause: &str| AdminError::Request(format!("{origin} {cause}"));
        let lane = self.route.lanes().into_iter().find(|lane| lane.staging == origin.topic && !lane.observes);
        let lane =
            lane.ok_or_else(|| refusal(&format!("is in no topic that the route `{}` enforces", self.route.name)))?;
        let record = Scan::fetch_one(config, origin)?.ok_or_else(|| refusal("is not a record that staging holds"))?;
        let judged = judged_until(config, &lane)?.get(origin.partition as usize).copied().flatten();
        if judged.is_some_and(|next| origin.offset < next) {
            return Err(refusal("has been judged already"));
        }
        let Ok(Some((schema, _))) = record.unframe() else {
            return Err(refusal("has no schema id, so no registry can hold it up"));
        };
        let (topic_id, stored) = Scan::identified_extent(config, &origin.topic)?;
        let (topic_id, stored) =
            topic_id.zip(stored.get(&origin.partition)).ok_or_else(|| refusal("has no topic id"))?;
        let offsets = origin.offset..stored.end;
        let records = SetAside { topic_id, partition: origin.partition, offsets, schema: schema.to_string() };
        LedgerWriter::take_over(self)?.record(&[LedgerEntry { records: Some(records), ..LedgerEntry::new(deed) }])?;
        Ok(schema.to_string())
    }
}
