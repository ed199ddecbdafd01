//! The file `registry.lock`, which holds every released schema under its id in the built-in registry.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::avro::shape::first_difference;
use crate::{Contract, Contracts, Schema, SchemaError, SchemaId};

pub const LOCK_FILE: &str = "registry.lock";
const FORMAT: u32 = 1;

/// Ids above this one belong to Dropgate's own contracts.
const RESERVED_IDS: u32 = 2_000_000_000;

/// The built-in contracts in the order of their ids. Append only.
const BUILT_IN_IDS: [&str; 3] = ["run_started.v1", "door_return.v1", "door_refusal.v1"];

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}; restore the file from version control", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{}: format {found} comes from a newer Dropgate; upgrade", path.display())]
    Newer { path: PathBuf, found: u32 },
    #[error(
        "the shape of {contract} is locked, and its file differs at `{path}`: the locked shape {message}. Undo that, and put the new shape in a new version"
    )]
    ShapeChanged { contract: String, record: String, path: String, message: String },
    #[error("{0} is not in {LOCK_FILE}; run `dropgate schemas lock`")]
    Unlocked(String),
}

/// A released schema, with its ids.
#[derive(Clone, Debug)]
pub struct Locked {
    pub id: u32,
    pub guid: Uuid,
    pub contract: String,
    pub version: u32,
    pub schema: Arc<Schema>,
}

/// The stored form of the lock. Its entries are parsed only once the format version is known to be supported.
#[derive(Serialize, Deserialize)]
struct LockFile {
    v: u32,
    #[serde(default)]
    schemas: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    id: u32,
    guid: Uuid,
    contract: String,
    version: u32,
    schema: Value,
}

impl Locked {
    pub fn new(id: u32, contract: &Contract) -> Self {
        let guid = Self::guid_of(contract);
        let schema = Schema::from_json(&contract.schema.plain_avro(), &[])
            .expect("a contract's schema still parses without Dropgate's attributes");
        Self { id, guid, contract: contract.name.clone(), version: contract.version, schema: Arc::new(schema) }
    }

    pub fn guid_of(contract: &Contract) -> Uuid {
        Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("{contract} {}", contract.schema.shape()).as_bytes())
    }

    /// Whether this is the entry of one of Dropgate's own contracts.
    pub fn is_built_in(&self) -> bool {
        self.id >= RESERVED_IDS
    }

    fn from_entry(entry: Entry) -> Result<Self, SchemaError> {
        let schema = Arc::new(Schema::from_json(&entry.schema, &[])?);
        Ok(Self { id: entry.id, guid: entry.guid, contract: entry.contract, version: entry.version, schema })
    }
}

/// A folder's lock, together with the built-in contracts.
#[derive(Clone, Debug)]
pub struct Lock {
    entries: Vec<Locked>,
}

impl FromIterator<Locked> for Lock {
    fn from_iter<I: IntoIterator<Item = Locked>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect() }
    }
}

impl Default for Lock {
    fn default() -> Self {
        let entries = BUILT_IN_IDS.iter().zip(RESERVED_IDS + 1..).map(|(name, id)| {
            Locked::new(id, Contracts::built_in().find(name).expect("each reserved id has its contract"))
        });
        Self { entries: entries.collect() }
    }
}

impl Lock {
    /// The lock in a contracts folder; an empty one if the folder has none.
    pub fn read(folder: &Path) -> Result<Self, LockError> {
        let path = folder.join(LOCK_FILE);
        let mut lock = Self::default();
        let text = match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(lock),
            Err(cause) => return Err(LockError::Io { path, cause }),
        };
        let damaged = |cause: String| LockError::Damaged { path: path.clone(), cause };
        let file: LockFile =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| damaged(error.to_string()))?;
        if file.v > FORMAT {
            return Err(LockError::Newer { path, found: file.v });
        }
        let mut ids = HashSet::new();
        for entry in file.schemas {
            let entry: Entry = serde_json::from_value(entry).map_err(|error| damaged(error.to_string()))?;
            let id = entry.id;
            if id >= RESERVED_IDS || !ids.insert(id) {
                return Err(damaged(format!("id {id} is taken twice")));
            }
            let locked = Locked::from_entry(entry).map_err(|error| damaged(format!("id {id} is {error}")))?;
            lock.entries.push(locked);
        }
        Ok(lock)
    }

    /// Replaces the folder's lock atomically.
    pub fn write(&self, folder: &Path) -> Result<(), LockError> {
        let path = folder.join(LOCK_FILE);
        let draft = folder.join(format!(".{LOCK_FILE}.new"));
        let save = || {
            let schemas = self.iter().filter(|locked| locked.id < RESERVED_IDS).map(|locked| {
                let Locked { id, guid, contract, version, schema } = locked.clone();
                serde_json::to_value(Entry { id, guid, contract, version, schema: schema.plain_avro() })
            });
            let file = LockFile { v: FORMAT, schemas: schemas.collect::<Result<_, _>>()? };
            fs::write(&draft, serde_json::to_string_pretty(&file)? + "\n")?;
            fs::rename(&draft, &path)
        };
        save().map_err(|cause| LockError::Io { path: path.clone(), cause })
    }

    /// Appends the contracts that are new, and gives their entries.
    pub fn extend(&mut self, contracts: &Contracts) -> Result<Vec<Locked>, LockError> {
        let before = self.entries.len();
        for contract in contracts.iter() {
            if self.entry_if_any(contract)?.is_none() {
                let last = self.iter().map(|locked| locked.id).filter(|id| *id < RESERVED_IDS).max();
                self.entries.push(Locked::new(last.unwrap_or(0) + 1, contract));
            }
        }
        Ok(self.entries[before..].to_vec())
    }

    /// The contract's entry, provided that its file still has the locked shape.
    pub fn verify(&self, contract: &Contract) -> Result<&Locked, LockError> {
        self.entry_if_any(contract)?.ok_or_else(|| LockError::Unlocked(contract.to_string()))
    }

    /// The contract's entry, or `None` if it is not locked yet. Fails if its file no longer has the locked shape.
    pub fn entry_if_any(&self, contract: &Contract) -> Result<Option<&Locked>, LockError> {
        let locked = self.iter().find(|locked| locked.version == contract.version && locked.contract == contract.name);
        let Some(locked) = locked else { return Ok(None) };
        match first_difference(&locked.schema.plan, &contract.schema.plan) {
            None => Ok(Some(locked)),
            Some(found) => Err(LockError::ShapeChanged {
                contract: contract.to_string(),
                record: found.record,
                path: found.path,
                message: found.message,
            }),
        }
    }

    /// Gives a locked contract another id, for when a route has given its id to another shape.
    pub fn renumber(&mut self, contract: &Arc<Contract>) -> Result<Locked, LockError> {
        let old_id = self.verify(contract)?.id;
        // Under no name, the old entry only keeps its id from being chosen again.
        for locked in self.entries.iter_mut().filter(|locked| locked.id == old_id) {
            locked.contract.clear();
        }
        let mut added = self.extend(&Contracts::from_iter([contract.clone()]))?;
        self.entries.retain(|locked| locked.id != old_id);
        Ok(added.remove(0))
    }

    /// Adds an entry that another lock has released, unless its id is taken.
    pub fn adopt(&mut self, locked: Locked) {
        if self.get(SchemaId::Id(locked.id)).is_none() {
            self.entries.push(locked);
        }
    }

    pub fn get(&self, id: SchemaId) -> Option<&Locked> {
        self.iter().find(|locked| id == SchemaId::Id(locked.id) || id == SchemaId::Guid(locked.guid))
    }

    /// The newest entry of this shape.
    pub fn matching(&self, schema: &Schema) -> Option<&Locked> {
        self.iter().rfind(|locked| locked.schema.shape() == schema.shape())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Locked> {
        self.entries.iter()
    }
}
