//! The model of a schema registry, which has one id for each way in which a lookup can go.

use dropgate_records::Lookup;
use dropgate_schemas::SchemaId;

use super::fixtures::FIXTURES;
use super::plan::{Millis, Plan};

pub(super) const NOTE_ID: u32 = 1;
pub(super) const ALERT_ID: u32 = 2;
/// A schema that is no contract.
pub(super) const FOREIGN_ID: u32 = 3;
pub(super) const UNKNOWN_ID: u32 = 4;
/// A note's schema that the registry's node shows only a while after it has given out the id.
pub(super) const LAGGING_ID: u32 = 5;
/// A note's schema that is registered at [`LATE_ID_REGISTERED_AT`], after records with its id were refused.
pub(super) const LATE_ID: u32 = 6;
/// An id for which the registry always fails.
pub(super) const BROKEN_ID: u32 = 7;
pub(super) const TASK_ID: u32 = 8;

pub(super) const LATE_ID_REGISTERED_AT: Millis = 10_000;
const REPLICA_LAG: Millis = 1500;

#[derive(Default)]
pub(super) struct RegistryModel {
    pub lagging_id_registered_at: Option<Millis>,
}

impl RegistryModel {
    pub fn look_up(&self, id: SchemaId, at: Millis, plan: &Plan) -> Result<Lookup, String> {
        let note = || Lookup::Avro(FIXTURES.note.clone());
        let shows_lagging_id = self.lagging_id_registered_at.is_some_and(|registered| at >= registered + REPLICA_LAG);
        match id {
            _ if plan.registry_outage.contains(&at) => Err("the registry does not answer".into()),
            SchemaId::Id(BROKEN_ID) => Err("the registry answered 500".into()),
            SchemaId::Id(NOTE_ID) => Ok(note()),
            SchemaId::Id(LAGGING_ID) if shows_lagging_id => Ok(note()),
            SchemaId::Id(LATE_ID) if at >= LATE_ID_REGISTERED_AT => Ok(note()),
            SchemaId::Id(ALERT_ID) => Ok(Lookup::Avro(FIXTURES.alert.clone())),
            SchemaId::Id(TASK_ID) => Ok(Lookup::Avro(FIXTURES.task.clone())),
            SchemaId::Id(FOREIGN_ID) => Ok(Lookup::Avro(FIXTURES.foreign.clone())),
            _ => Ok(Lookup::Unknown),
        }
    }
}
