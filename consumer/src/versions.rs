//! Picks one contract's records out of a sink, and converts each version of it to the reader's shape.

use std::sync::Arc;

use dropgate_bus::{Project, RegistryError};
use dropgate_config::Route;
use dropgate_records::{RecordView, header};
use dropgate_schemas::binding::Decoded;
use dropgate_schemas::{Contract, Judge, Limits, Schema, Violation, convert};

use crate::error::{MissingSchema, ReadError};
use crate::schemas::{Schemas, Written};
use crate::selected::{DecodeError, Selected};

/// A selector of the records of every version of one contract.
#[doc(hidden)]
pub struct Versions {
    pub contract: Arc<Contract>,
    schemas: Schemas,
    /// The judge for records that did not come through a gate.
    judge: Judge,
    /// The judge for those that did. The gate has applied its limits, which may be higher than the reader's.
    lenient_judge: Judge,
}

impl Versions {
    pub fn new(project: &Arc<Project>, route: &Route, contract: Arc<Contract>) -> Self {
        Self {
            contract,
            judge: Judge::new(project.config.limits),
            lenient_judge: Judge::new(Limits::CEILING),
            schemas: Schemas::for_sink(project.clone(), route),
        }
    }

    /// `None` for a record of another contract. If the record decodes, `inspect` sees it in the reader's shape.
    pub fn select(
        &mut self,
        record: &impl RecordView,
        inspect: impl FnOnce(&Contract, Decoded<'_>),
    ) -> Result<Option<Selected>, RegistryError> {
        let undecodable = |cause| Ok(Some(Selected::new(record, None, Err(cause))));
        let (id, datum) = match record.unframe() {
            Ok(Some(unframed)) => unframed,
            Ok(None) => return undecodable(DecodeError::Tombstone),
            Err(violation) => return undecodable(DecodeError::NoSchema(violation)),
        };
        let own = &self.contract;
        let (written, datum) = self.schemas.of(record).get(id, datum)?;
        let (version, written) = match written {
            Written::Contract(contract) if contract.name == own.name => (Some(contract.version), &contract.schema),
            // A version whose file is gone, or has not come yet.
            Written::Foreign { schema, released_as }
                if released_as.as_ref() == Some(&own.name) || own.schema.is_called_like(schema) =>
            {
                (None, &**schema)
            }
            Written::Unusable(why) => return undecodable(DecodeError::NoSchema(why.clone())),
            Written::Contract(_) | Written::Foreign { .. } => return Ok(None),
        };
        let judge = if record.header(header::ORIGIN).is_some() { &mut self.lenient_judge } else { &mut self.judge };
        let datum = read_as(own, written, datum, judge, inspect).map_err(|mut violations| DecodeError::Incompatible {
            contract: own.to_string(),
            violation: violations.swap_remove(0),
        });
        Ok(Some(Selected::new(record, version, datum)))
    }

    /// The same for a record that must not be skipped: it fails while the record has to wait for its schema.
    pub(crate) fn select_or_wait(
        &mut self,
        record: &impl RecordView,
        inspect: impl FnOnce(&Contract, Decoded<'_>),
    ) -> Result<Option<Selected>, ReadError> {
        let item = self.select(record, inspect)?;
        if item.as_ref().is_some_and(|item| item.datum.is_err())
            && let Some(missing) = self.missing_schema(record)
        {
            return Err(missing.into());
        }
        Ok(item)
    }

    /// True if [`select`](Self::select) may have to ask the registry, and so block.
    pub(crate) fn needs_registry(&self, record: &impl RecordView) -> bool {
        let Ok(Some((id, _))) = record.unframe() else { return false };
        self.schemas.known(record).is_none_or(|schemas| !schemas.is_resolved(id))
    }

    /// The reason why a selected record must wait: a gate has resolved its id, and this reader cannot yet.
    pub(crate) fn missing_schema(&self, record: &impl RecordView) -> Option<MissingSchema> {
        let Ok(Some((id, _))) = record.unframe() else { return None };
        let schemas = self.schemas.known(record)?;
        if !schemas.is_missing(id) || record.origin().is_none() {
            return None;
        }
        let lock_file = schemas.lock_file();
        Some(MissingSchema { partition: record.partition(), offset: record.offset(), id, lock_file })
    }
}

/// The datum in the shape of `own`.
fn read_as(
    own: &Contract,
    written: &Schema,
    datum: &[u8],
    judge: &mut Judge,
    inspect: impl FnOnce(&Contract, Decoded<'_>),
) -> Result<Vec<u8>, Vec<Violation>> {
    let datum = if written.shape() == own.schema.shape() {
        datum.to_vec()
    } else {
        convert(judge.decode(written, datum)?, &own.schema).map_err(|violation| vec![violation])?
    };
    inspect(own, judge.decode(&own.schema, &datum)?);
    Ok(datum)
}

#[cfg(test)]
mod tests {
    use dropgate_config::Config;
    use dropgate_devkit::reference::{ResearchRequest, StepDrop};
    use dropgate_records::OwnedRecord;
    use dropgate_schemas::frame;
    use dropgate_schemas::typed::Body;

    use super::*;
    use crate::testing::{framed, project, request};

    fn versions_of<T: Body>(config: Config) -> Versions {
        let project = project(config);
        let contract = project.contracts.find(&T::contract().to_string()).unwrap().clone();
        Versions::new(&project, &project.config.routes[0], contract)
    }

    fn record(value: Vec<u8>) -> OwnedRecord {
        OwnedRecord { value: Some(value), ..OwnedRecord::default() }
    }

    fn through_gate(record: OwnedRecord) -> OwnedRecord {
        record.with_header(header::ORIGIN, "staging/0/7")
    }

    fn select(versions: &mut Versions, record: &OwnedRecord) -> Option<Selected> {
        versions.select(record, |_, _| {}).unwrap()
    }

    #[test]
    fn only_the_readers_own_contract_is_selected_and_its_id_is_looked_up_once() {
        let record = through_gate(record(framed(&request("Why?"))));
        assert!(select(&mut versions_of::<StepDrop>(Config::default()), &record).is_none());
        let mut versions = versions_of::<ResearchRequest>(Config::default());
        assert!(versions.needs_registry(&record));
        let selected = select(&mut versions, &record).unwrap();
        assert!(selected.datum.is_ok());
        assert_eq!(selected.place.version, Some(1));
        assert_eq!(selected.place.origin.as_deref(), Some("staging/0/7"));
        assert!(!versions.needs_registry(&record));
    }

    #[test]
    fn a_record_that_may_be_of_any_contract_is_selected_with_its_cause() {
        let mut versions = versions_of::<ResearchRequest>(Config::default());
        assert_eq!(select(&mut versions, &OwnedRecord::default()).unwrap().datum, Err(DecodeError::Tombstone));
        let unframed = select(&mut versions, &record(b"not Avro".into())).unwrap();
        assert!(matches!(unframed.datum, Err(DecodeError::NoSchema(_))));
    }

    #[test]
    fn an_unknown_id_is_waited_for_only_if_a_gate_has_passed_the_record() {
        let mut versions = versions_of::<ResearchRequest>(Config::default());
        let stray = record(frame(999, b""));
        assert!(select(&mut versions, &stray).unwrap().datum.is_err());
        assert!(versions.needs_registry(&stray), "the id may be registered later");
        assert_eq!(versions.missing_schema(&stray), None);
        let missing = versions.missing_schema(&through_gate(stray)).unwrap();
        assert!(missing.to_string().contains("registry.lock has no id 999"), "{missing}");
    }

    #[test]
    fn the_readers_limits_apply_only_to_records_that_bypassed_the_gate() {
        let mut config = Config::default();
        config.limits.max_bytes = 1000;
        let mut versions = versions_of::<ResearchRequest>(config);
        let long = record(framed(&request(&"why ".repeat(1000))));
        assert!(matches!(select(&mut versions, &long).unwrap().datum, Err(DecodeError::Incompatible { .. })));
        assert!(select(&mut versions, &through_gate(long)).unwrap().datum.is_ok());
    }
}
