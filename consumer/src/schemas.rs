//! The schemas behind the ids that a reader meets.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use dropgate_bus::{ASK_AGAIN_AFTER, Project, Registry, RegistryError, SchemaCache};
use dropgate_records::Lookup;
use dropgate_schemas::{Code, Contract, Contracts, LOCK_FILE, Lock, Schema, SchemaId, Violation};

/// The schema that a record was written with.
pub enum Written {
    Contract(Arc<Contract>),
    /// A schema that matches no contract of the folder.
    Foreign(Arc<Schema>),
    /// The reason why there is no schema to decode with.
    Unusable(Violation),
}

impl Written {
    fn new(id: SchemaId, lookup: &Lookup, contracts: &Contracts) -> Self {
        match lookup {
            Lookup::Avro(schema) => match contracts.matching(schema) {
                Some(contract) => Self::Contract(contract.clone()),
                None => Self::Foreign(schema.clone()),
            },
            Lookup::Unusable(why) => Self::Unusable(Violation::new(Code::SchemaNotAdmitted, "", why)),
            Lookup::Unknown => Self::Unusable(id.unknown()),
        }
    }

    pub fn schema(&self) -> Result<&Schema, &Violation> {
        match self {
            Self::Contract(contract) => Ok(&contract.schema),
            Self::Foreign(schema) => Ok(schema),
            Self::Unusable(why) => Err(why),
        }
    }
}

/// The folder's lock as it was last read, which may be newer than the project's.
#[derive(Default)]
struct LatestLock {
    lock: Lock,
    read_at: Option<Instant>,
}

impl LatestLock {
    fn look_up(&mut self, id: SchemaId, folder: &Path) -> Lookup {
        if self.read_at.is_none_or(|read_at| read_at.elapsed() >= ASK_AGAIN_AFTER) {
            // A file that is being replaced may be damaged for a moment. The id then stays unknown until the next try.
            self.lock = Lock::read(folder).unwrap_or_default();
            self.read_at = Some(Instant::now());
        }
        self.lock.get(id).map_or(Lookup::Unknown, |locked| Lookup::Avro(locked.schema.clone()))
    }
}

/// A reader's resolver of schema ids.
pub struct Schemas {
    project: Arc<Project>,
    /// The topic whose subject picks the registry's context.
    staging: String,
    cache: SchemaCache<Written>,
    latest_lock: LatestLock,
}

impl Schemas {
    pub fn new(project: Arc<Project>, staging: &str) -> Self {
        Self { project, staging: staging.into(), cache: SchemaCache::default(), latest_lock: LatestLock::default() }
    }

    /// May block for seconds, unless the id [is resolved](Self::is_resolved).
    pub fn get(&mut self, id: SchemaId) -> Result<&Written, RegistryError> {
        let project = &self.project;
        let look_up = || {
            let lookup = project.registry.look_up(id, &self.staging)?;
            Ok(match (&lookup, &project.registry) {
                (Lookup::Unknown, Registry::BuiltIn(_)) => self.latest_lock.look_up(id, &project.config.contracts),
                _ => lookup,
            })
        };
        self.cache.resolve(id, look_up, |lookup| Written::new(id, lookup, &project.contracts))
    }

    /// True if the cache has a final answer. An unknown id does not count, since its entry may expire at any moment.
    pub(crate) fn is_resolved(&self, id: SchemaId) -> bool {
        self.cache.get(id).is_some_and(|entry| !matches!(entry.lookup, Lookup::Unknown))
    }

    /// True if the last answer was that there is no such id.
    pub(crate) fn is_missing(&self, id: SchemaId) -> bool {
        self.cache.get(id).is_some_and(|entry| matches!(entry.lookup, Lookup::Unknown))
    }

    /// The name of the contract to which the lock gives this id. A remote registry does not say.
    pub(crate) fn locked_contract(&self, id: SchemaId) -> Option<&str> {
        let Registry::BuiltIn(lock) = &self.project.registry else { return None };
        let locked = lock.get(id).or_else(|| self.latest_lock.lock.get(id))?;
        Some(&locked.contract)
    }

    /// `None` with a remote registry.
    pub(crate) fn lock_file(&self) -> Option<PathBuf> {
        matches!(self.project.registry, Registry::BuiltIn(_)).then(|| self.project.config.contracts.join(LOCK_FILE))
    }
}
