//! From a record's bytes to what may be shown of it.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_bus::{Lookup, Project, Record, RegistryError};
use dropgate_schemas::{Contract, Judge, SchemaId, Sensitive};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

/// Dead letters can hold any number of distinct ids.
const MAX_CACHED_IDS: usize = 10_000;

/// A record's value. One that cannot be decoded is an item like any other.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The JSON form; `null` for a tombstone.
    Record(Box<RawValue>),
    /// Why there is none.
    Undecoded(String),
}

pub(crate) struct Decoded {
    pub contract: Option<Arc<Contract>>,
    pub content: Content,
}

pub(crate) struct Decoder {
    project: Arc<Project>,
    /// Its subject picks the registry's context.
    staging: String,
    sensitive: Sensitive,
    judge: Judge,
    schemas: HashMap<SchemaId, (Lookup, Option<Arc<Contract>>)>,
}

impl Decoder {
    pub fn new(project: Arc<Project>, staging: &str, sensitive: Sensitive) -> Self {
        Self {
            judge: Judge::new(project.config.limits),
            project,
            staging: staging.into(),
            sensitive,
            schemas: HashMap::new(),
        }
    }

    pub fn decode(&mut self, record: &Record) -> Result<Decoded, RegistryError> {
        let plain = |content| Ok(Decoded { contract: None, content });
        let (id, datum) = match record.unframe() {
            Ok(Some(unframed)) => unframed,
            Ok(None) => return plain(Content::Record(RawValue::NULL.to_owned())),
            Err(violation) => return plain(Content::Undecoded(violation.to_string())),
        };
        self.learn(id)?;
        let (lookup, contract) = &self.schemas[&id];
        let schema = match (contract, lookup) {
            (Some(contract), _) => &contract.schema,
            // Without a contract, nothing says which fields are sensitive.
            (None, Lookup::Avro(_)) if self.sensitive == Sensitive::Mask => {
                return plain(
                    to_raw_value(Sensitive::MASK)
                        .map_or_else(|error| Content::Undecoded(error.to_string()), Content::Record),
                );
            }
            (None, Lookup::Avro(schema)) => schema,
            (None, Lookup::Unusable(why)) => return plain(Content::Undecoded(why.clone())),
            (None, Lookup::Unknown) => return plain(Content::Undecoded(format!("the registry has no {id}"))),
        };
        let json = self.judge.to_json(schema, datum, self.sensitive).map_err(|violations| violations[0].to_string());
        let json = json.and_then(|json| RawValue::from_string(json).map_err(|error| error.to_string()));
        Ok(Decoded { contract: contract.clone(), content: json.map_or_else(Content::Undecoded, Content::Record) })
    }

    pub fn drop_id(&mut self, contract: &Contract, record: &Record) -> Option<String> {
        self.judge.drop_id(contract, record.unframe().ok()??.1)
    }

    fn learn(&mut self, id: SchemaId) -> Result<(), RegistryError> {
        if !self.schemas.contains_key(&id) {
            let lookup = self.project.registry.look_up(id, &self.staging)?;
            let contract = if let Lookup::Avro(schema) = &lookup {
                self.project.contracts.matching(schema).cloned()
            } else {
                None
            };
            if self.schemas.len() == MAX_CACHED_IDS {
                self.schemas.clear();
            }
            self.schemas.insert(id, (lookup, contract));
        }
        Ok(())
    }
}
