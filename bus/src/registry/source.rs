//! The registry in use: the built-in one, or one over HTTP.

use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

use dropgate_config::Config;
use dropgate_records::Lookup;
use dropgate_schemas::{Contract, Contracts, Lock, Locked, SchemaId};

use super::{RegistryClient, RegistryError};

pub enum Registry {
    BuiltIn(Lock),
    Remote(RegistryClient),
}

impl Registry {
    /// A registry node answers from its own copy of the store, which may lack an id that another has just given out.
    pub const GRACE: Duration = Duration::from_secs(2);

    /// The configured one, or else the built-in one with these ids.
    pub(crate) fn of(config: &Config, lock: Lock) -> Self {
        config.registry.as_ref().map_or(Self::BuiltIn(lock), |settings| Self::Remote(RegistryClient::new(settings)))
    }

    /// The subject under which stock serializers look for a topic's schemas.
    pub fn subject(topic: &str) -> String {
        format!("{topic}-value")
    }

    /// The schema of a record in `topic`. May block for seconds.
    pub fn look_up(&self, id: SchemaId, topic: &str) -> Result<Lookup, RegistryError> {
        match self {
            Self::BuiltIn(lock) => {
                Ok(lock.get(id).map_or(Lookup::Unknown, |locked| Lookup::Avro(locked.schema.clone())))
            }
            Self::Remote(client) => client.look_up(id, &Self::subject(topic)),
        }
    }

    /// Fails unless a schema that the registry is known to have resolves.
    pub fn probe(&self, topic: &str) -> Result<(), RegistryError> {
        if let Self::Remote(client) = self { client.prove_readable(&Self::subject(topic)) } else { Ok(()) }
    }

    /// Every id that it gives a meaning on the route. An external registry is asked for those of `listed`.
    pub fn entries(&self, listed: &Contracts, topic: &str) -> Result<Vec<Locked>, RegistryError> {
        match self {
            Self::BuiltIn(lock) => Ok(lock.iter().filter(|locked| !locked.is_built_in()).cloned().collect()),
            Self::Remote(client) => {
                let schemas: Vec<_> = listed.iter().map(|contract| &contract.schema).collect();
                let ids = client.find_each(&schemas, &Self::subject(topic))?;
                Ok(listed.iter().zip(ids).filter_map(|(contract, id)| Some(Locked::new(id?, contract))).collect())
            }
        }
    }

    /// The id under which a producer writes `contract` to `topic`.
    pub fn id_of(&self, contract: &Contract, topic: &str) -> Result<u32, RegistryError> {
        match self {
            Self::BuiltIn(lock) => lock
                .verify(contract)
                .map(|locked| locked.id)
                .map_err(|error| RegistryError::NotLocked { cause: error.to_string() }),
            Self::Remote(client) => {
                let subject = Self::subject(topic);
                let found = client.find(&contract.schema, &subject)?;
                found.ok_or_else(|| RegistryError::NotRegistered { contract: contract.to_string(), subject })
            }
        }
    }
}

/// The ids under which a producer writes contracts to one topic. It asks the registry for each once.
#[derive(Default)]
pub struct SchemaIds(HashMap<String, u32>);

impl SchemaIds {
    pub fn of(&mut self, registry: &Registry, contract: &Contract, topic: &str) -> Result<u32, RegistryError> {
        Ok(match self.0.entry(contract.to_string()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(registry.id_of(contract, topic)?),
        })
    }
}
