//! The file `registry.lock`, which holds every released schema under its id in the built-in registry.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::avro::shape::first_difference;
use crate::conflict;
use crate::{Contract, Contracts, Schema, SchemaError, SchemaId};

pub const LOCK_FILE: &str = "registry.lock";
const FORMAT: u32 = 1;

/// New ids start here. The ids below it are those of locks that counted from 1.
const FIRST_DERIVED_ID: u32 = 1_000_000;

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
    #[error("{} has git's conflict markers; run `dropgate schemas lock`, which merges both sides", path.display())]
    Conflicted { path: PathBuf },
    #[error(
        "{LOCK_FILE} gives the id {id} to both {first} and {second}. Take the file from the branch that is deployed, and run `dropgate schemas lock`, which gives the other contract a new id"
    )]
    IdTaken { id: u32, first: String, second: String },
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

/// A hash of the contract's name, version and shape.
fn guid_of(contract: &Contract) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("{contract} {}", contract.schema.shape()).as_bytes())
}

impl Locked {
    /// Whether it is one of Dropgate's own contracts.
    pub fn is_built_in(&self) -> bool {
        self.id > RESERVED_IDS
    }

    fn name(&self) -> String {
        format!("{}.v{}", self.contract, self.version)
    }

    fn new(id: u32, contract: &Contract) -> Self {
        let guid = guid_of(contract);
        let schema = Schema::from_json(&contract.schema.plain_avro(), &[])
            .expect("a contract's schema still parses without Dropgate's attributes");
        Self { id, guid, contract: contract.name.clone(), version: contract.version, schema: Arc::new(schema) }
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

impl Default for Lock {
    fn default() -> Self {
        let entries = BUILT_IN_IDS.iter().zip(RESERVED_IDS + 1..).map(|(name, id)| {
            Locked::new(id, Contracts::built_in().find(name).expect("each reserved id has its contract"))
        });
        Self { entries: entries.collect() }
    }
}

/// `None` if there is no such file.
fn read_text(path: &Path) -> Result<Option<String>, LockError> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(LockError::Io { path: path.into(), cause }),
    }
}

impl Lock {
    /// The lock in a contracts folder; an empty one if the folder has none.
    pub fn read(folder: &Path) -> Result<Self, LockError> {
        let path = folder.join(LOCK_FILE);
        let Some(text) = read_text(&path)? else { return Ok(Self::default()) };
        if conflict::sides(&text).is_some() {
            return Err(LockError::Conflicted { path });
        }
        Self::parse(&text, &path)
    }

    /// The entries of both sides of a lock that has git's conflict markers.
    pub fn read_conflicted(folder: &Path) -> Result<Self, LockError> {
        let path = folder.join(LOCK_FILE);
        let text = read_text(&path)?.unwrap_or_default();
        let Some(sides) = conflict::sides(&text) else { return Self::read(folder) };
        // The order of the entries numbers the registry's versions, so those that others have seen come first.
        let mut lock = Self::parse(&sides.upstream, &path)?;
        lock.merge(Self::parse(&sides.branch, &path)?)?;
        Ok(lock)
    }

    fn parse(text: &str, path: &Path) -> Result<Self, LockError> {
        let damaged = |cause: String| LockError::Damaged { path: path.into(), cause };
        let file: LockFile =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| damaged(error.to_string()))?;
        if file.v > FORMAT {
            return Err(LockError::Newer { path: path.into(), found: file.v });
        }
        let mut lock = Self::default();
        for entry in file.schemas {
            let entry: Entry = serde_json::from_value(entry).map_err(|error| damaged(error.to_string()))?;
            let id = entry.id;
            if id >= RESERVED_IDS {
                return Err(damaged(format!("id {id} is in the range of Dropgate's own contracts")));
            }
            lock.add(Locked::from_entry(entry).map_err(|error| damaged(format!("id {id} is {error}")))?)?;
        }
        Ok(lock)
    }

    /// Replaces the folder's lock atomically.
    pub fn write(&self, folder: &Path) -> Result<(), LockError> {
        let path = folder.join(LOCK_FILE);
        let draft = folder.join(format!(".{LOCK_FILE}.new"));
        let save = || {
            let schemas = self.iter().filter(|locked| !locked.is_built_in()).map(|locked| {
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
                self.entries.push(Locked::new(self.free_id(contract), contract));
            }
        }
        Ok(self.entries[before..].to_vec())
    }

    /// The id for a new contract. It comes from the contract alone, so every branch gives the same one, unless this
    /// lock has given it to another.
    fn free_id(&self, contract: &Contract) -> u32 {
        let mut hash = guid_of(contract);
        loop {
            let id = FIRST_DERIVED_ID + (hash.as_u128() % u128::from(RESERVED_IDS - FIRST_DERIVED_ID)) as u32;
            if self.get(SchemaId::Id(id)).is_none() {
                return id;
            }
            hash = Uuid::new_v5(&hash, b"taken");
        }
    }

    /// Appends the entries that only `other` has. Fails if the two give one id different meanings.
    pub fn merge(&mut self, other: Self) -> Result<(), LockError> {
        other.entries.into_iter().try_for_each(|locked| self.add(locked))
    }

    fn add(&mut self, locked: Locked) -> Result<(), LockError> {
        match self.get(SchemaId::Id(locked.id)) {
            None => self.entries.push(locked),
            Some(known) if known.name() != locked.name() => {
                return Err(LockError::IdTaken { id: locked.id, first: known.name(), second: locked.name() });
            }
            Some(known) if known.schema.shape() != locked.schema.shape() => {
                let second = format!("another shape of {}", locked.name());
                return Err(LockError::IdTaken { id: locked.id, first: known.name(), second });
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// The contract's entry, provided that its file still has the locked shape.
    pub fn verify(&self, contract: &Contract) -> Result<&Locked, LockError> {
        self.entry_if_any(contract)?.ok_or_else(|| LockError::Unlocked(contract.to_string()))
    }

    /// The contract's entry, or `None` if it is not locked yet. Fails if its file no longer has the locked shape.
    pub fn entry_if_any(&self, contract: &Contract) -> Result<Option<&Locked>, LockError> {
        let mut changed = None;
        // A merged lock has two entries for a version that two branches have each given a shape.
        for locked in
            self.iter().filter(|locked| locked.version == contract.version && locked.contract == contract.name)
        {
            let Some(found) = first_difference(&locked.schema.plan, &contract.schema.plan) else {
                return Ok(Some(locked));
            };
            changed.get_or_insert(LockError::ShapeChanged {
                contract: contract.to_string(),
                record: found.record,
                path: found.path,
                message: found.message,
            });
        }
        changed.map_or(Ok(None), Err)
    }

    pub fn get(&self, id: SchemaId) -> Option<&Locked> {
        self.iter().find(|locked| id == SchemaId::Id(locked.id) || id == SchemaId::Guid(locked.guid))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Locked> {
        self.entries.iter()
    }
}
