//! Decodes records for display, with sensitive fields masked or revealed.

use std::sync::Arc;

use dropgate_bus::{Project, Record, RegistryError};
use dropgate_config::Route;
use dropgate_records::RecordView;
use dropgate_schemas::{Contract, Judge, Sensitive, binding};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::envelope::{Key, is_key_sensitive};
use dropgate_consumer::recent::Identity;
use dropgate_consumer::schemas::{Schemas, Written};

/// A record's value. One that cannot be decoded is an item like any other.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The JSON form; `null` for a tombstone.
    Record(Box<RawValue>),
    /// The reason why it has no JSON form.
    Undecoded(String),
}

pub(crate) struct Decoded {
    pub contract: Option<Arc<Contract>>,
    pub content: Content,
    /// The length of the index that starts the datum, if its schema is a union.
    pub branch_bytes: usize,
}

/// A record's contract, agent and run, as far as they can be read and may be shown.
#[derive(Default)]
pub(crate) struct RecordSource {
    pub contract: Option<Arc<Contract>>,
    pub agent: Option<String>,
    pub run_id: Option<String>,
}

/// What tells one drop from another. It is only for comparing, since its fields may be sensitive.
#[derive(Clone)]
pub(crate) struct Fingerprint {
    pub contract: String,
    pub drop_id: String,
    pub agent: Option<String>,
    pub body_digest: u64,
}

impl Fingerprint {
    /// What a drop shares with its retries.
    pub fn identity(&self) -> Identity {
        Identity::of(&self.contract, &self.drop_id, self.body_digest)
    }
}

pub(crate) struct Decoder {
    judge: Judge,
    schemas: Schemas,
}

impl Decoder {
    /// For the route's staging topic and dead letters.
    pub fn new(project: Arc<Project>, route: &Route) -> Self {
        Self { judge: Judge::new(project.config.limits), schemas: Schemas::new(project, route) }
    }

    pub fn for_sink(project: Arc<Project>, route: &Route) -> Self {
        Self { judge: Judge::new(project.config.limits), schemas: Schemas::for_sink(project, route) }
    }

    pub fn decode(&mut self, record: &Record, sensitive: Sensitive) -> Result<Decoded, RegistryError> {
        let without_contract = |content| Ok(Decoded { contract: None, content, branch_bytes: 0 });
        let (id, whole) = match record.unframe() {
            Ok(Some(unframed)) => unframed,
            Ok(None) => return without_contract(Content::Record(RawValue::NULL.to_owned())),
            Err(violation) => return without_contract(Content::Undecoded(violation.to_string())),
        };
        let (written, datum) = self.schemas.of(record).get(id, whole)?;
        let (contract, schema) = match written {
            Written::Contract(contract) => (Some(contract.clone()), &contract.schema),
            // Without a contract, nothing says which fields are sensitive.
            Written::Foreign { .. } if sensitive == Sensitive::Mask => {
                return without_contract(
                    to_raw_value(Sensitive::MASK)
                        .map_or_else(|error| Content::Undecoded(error.to_string()), Content::Record),
                );
            }
            Written::Foreign { schema, .. } => (None, &**schema),
            Written::Unusable(why) => return without_contract(Content::Undecoded(why.to_string())),
        };
        let json = self.judge.to_json(schema, datum, sensitive).map_err(|violations| violations[0].to_string());
        let json = json.and_then(|json| RawValue::from_string(json).map_err(|error| error.to_string()));
        let content = json.map_or_else(Content::Undecoded, Content::Record);
        Ok(Decoded { contract, content, branch_bytes: whole.len() - datum.len() })
    }

    /// The record's source. This is much cheaper than [`decode`](Self::decode).
    pub fn identify(&mut self, record: &Record, sensitive: Sensitive) -> Result<RecordSource, RegistryError> {
        let Ok(Some((id, datum))) = record.unframe() else { return Ok(RecordSource::default()) };
        let (Written::Contract(contract), datum) = self.schemas.of(record).get(id, datum)? else {
            return Ok(RecordSource::default());
        };
        let drop = self.judge.decode_leniently(&contract.schema, datum).ok();
        let stamp_field = |name| Some(contract.stamp_text(drop?, name, sensitive)?.into());
        Ok(RecordSource {
            contract: Some(contract.clone()),
            agent: stamp_field("agent"),
            run_id: stamp_field("run_id"),
        })
    }

    /// The key of a record under `contract`, as it may be shown.
    pub fn key(&mut self, record: &Record, contract: Option<&Contract>, sensitive: Sensitive) -> Key {
        let is_masked = sensitive == Sensitive::Mask && is_key_sensitive(record, contract, &mut self.judge);
        Key::of(record.key(), if is_masked { Sensitive::Mask } else { Sensitive::Reveal })
    }

    /// Whether the record has a real schema that none of the contracts has.
    pub fn is_foreign(&mut self, record: &impl RecordView) -> Result<bool, RegistryError> {
        let Ok(Some((id, datum))) = record.unframe() else { return Ok(false) };
        Ok(matches!(self.schemas.of(record).get(id, datum)?, (Written::Foreign { .. }, _)))
    }

    /// What `look` makes of the record's drop. `None` for a record that no known contract decodes.
    pub fn inspect<T>(
        &mut self,
        record: &impl RecordView,
        look: impl FnOnce(&Contract, binding::Decoded<'_>) -> T,
    ) -> Result<Option<T>, RegistryError> {
        let Ok(Some((id, datum))) = record.unframe() else { return Ok(None) };
        let (Written::Contract(contract), datum) = self.schemas.of(record).get(id, datum)? else { return Ok(None) };
        Ok(self.judge.decode_leniently(&contract.schema, datum).ok().map(|drop| look(contract, drop)))
    }

    /// `None` for a record that has no `drop_id`, or that no known contract decodes.
    pub fn fingerprint(&mut self, record: &impl RecordView) -> Result<Option<Fingerprint>, RegistryError> {
        let fingerprint = self.inspect(record, |contract, drop| {
            Some(Fingerprint {
                contract: contract.name.clone(),
                drop_id: contract.drop_id(drop)?.into(),
                agent: contract.stamp_text(drop, "agent", Sensitive::Reveal).map(Into::into),
                body_digest: contract.body_digest(drop),
            })
        })?;
        Ok(fingerprint.flatten())
    }
}
