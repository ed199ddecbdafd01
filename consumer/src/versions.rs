//! Picks one contract's records out of a sink, and brings each version of it into the shape that the reader has.

use std::sync::Arc;

use dropgate_bus::{Project, Record, RegistryError};
use dropgate_config::Route;
use dropgate_records::RecordView;
use dropgate_records::header;
use dropgate_schemas::binding::Decoded;
use dropgate_schemas::{Contract, Judge, Limits, Violation, convert};

use crate::schemas::{Schemas, Written};

/// Where a record stands in the sink, and what came with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub partition: i32,
    pub offset: i64,
    /// Where it stood in staging. `None` if it did not come through the gate.
    pub origin: Option<String>,
    pub key: Option<Vec<u8>>,
    /// The version that it was written in, if the reader's folder has that.
    pub version: Option<u32>,
    /// The warn-mode rules that it broke.
    pub warnings: Vec<String>,
    /// The operators who have changed it since its agent sent it, the latest last.
    pub mended_by: Vec<String>,
}

/// A record that is, or may be, of the reader's contract.
#[derive(Clone, Debug)]
pub struct Selected {
    pub place: Place,
    /// In the reader's shape, or why it cannot be had so.
    pub datum: Result<Vec<u8>, String>,
}

pub struct Versions {
    pub contract: Arc<Contract>,
    schemas: Schemas,
    /// For records that did not come through a gate.
    judge: Judge,
    /// For those that did. The gate has applied its limits, which may be higher than the reader's.
    lenient_judge: Judge,
}

impl Versions {
    pub fn new(project: &Arc<Project>, route: &Route, contract: Arc<Contract>) -> Self {
        Self {
            contract,
            judge: Judge::new(project.config.limits),
            lenient_judge: Judge::new(Limits::CEILING),
            schemas: Schemas::new(project.clone(), &route.staging),
        }
    }

    /// Whether [`select`](Self::select) can do without the registry.
    pub fn is_at_hand(&self, record: &Record) -> bool {
        !matches!(record.unframe(), Ok(Some((id, _))) if !self.schemas.knows(id))
    }

    /// After [`select`](Self::select): why the record must wait, if a gate has resolved its id and we cannot yet.
    pub(crate) fn awaited_schema(&self, record: &Record) -> Option<RegistryError> {
        let (id, _) = record.unframe().ok()??;
        if !self.schemas.is_missing(id) || record.origin().is_none() {
            return None;
        }
        let (partition, offset, why) = (record.partition(), record.offset(), self.schemas.explain_missing(id));
        Some(RegistryError(format!("offset {offset} of the sink's partition {partition} waits for its schema: {why}")))
    }

    /// `None` for a record of another contract. If it decodes, `look` sees it in the reader's shape.
    pub fn select(
        &mut self,
        record: &Record,
        look: impl FnOnce(&Contract, Decoded<'_>),
    ) -> Result<Option<Selected>, RegistryError> {
        let selected = |version, datum| {
            let (origin, key) = (record.origin().map(|origin| origin.to_string()), record.key().map(Into::into));
            let place = Place {
                partition: record.partition(),
                offset: record.offset(),
                origin,
                key,
                version,
                warnings: record.warnings(),
                mended_by: record.mended_by(),
            };
            Ok(Some(Selected { place, datum }))
        };
        let (id, datum) = match record.unframe() {
            Ok(Some(unframed)) => unframed,
            Ok(None) => return selected(None, Err("the record is a tombstone".into())),
            Err(violation) => return selected(None, Err(violation.to_string())),
        };
        let own = &self.contract;
        let judge = if record.header(header::ORIGIN).is_some() { &mut self.lenient_judge } else { &mut self.judge };
        let is_foreign = matches!(self.schemas.get(id)?, Written::Foreign(_));
        let is_locked_as_own = is_foreign && self.schemas.locked_contract(id) == Some(&own.name);
        let (version, written) = match self.schemas.get(id)? {
            Written::Contract(contract) if contract.name == own.name => (Some(contract.version), &contract.schema),
            // A version whose file is gone, or has not come yet.
            Written::Foreign(schema) if is_locked_as_own || own.schema.is_called_like(schema) => (None, &**schema),
            Written::Unusable(why) => return selected(None, Err(why.to_string())),
            _ => return Ok(None),
        };
        let read = || -> Result<Vec<u8>, Vec<Violation>> {
            let datum = match written.shape() == own.schema.shape() {
                true => datum.to_vec(),
                false => convert(judge.decode(written, datum)?, &own.schema).map_err(|violation| vec![violation])?,
            };
            look(own, judge.decode(&own.schema, &datum)?);
            Ok(datum)
        };
        selected(version, read().map_err(|violations| format!("it cannot be read as {own}: {}", violations[0])))
    }
}
