//! Turning the schemas that a topic already carries into contracts.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heck::ToSnakeCase;

use super::LoadErrors;
use super::cleanup::clean_up;
use super::contracts::contract_files;
use crate::avro::plan::short_name;
use crate::{Contract, Contracts, Lock, Schema};

/// Debezium gives the records of every table these names, and ends their namespace with the table's.
const GENERIC_RECORDS: [&str; 2] = ["Envelope", "Value"];

/// The outcome of adopting a schema.
pub enum Adopted {
    /// The new contract's file, and the attributes that it lacks.
    Written { path: PathBuf, left_out: Vec<String> },
    /// The name of the contract that has this shape already.
    Present(String),
}

/// A writer of contract files for existing schemas.
pub struct Adopter {
    folder: PathBuf,
    lock: Lock,
    contracts: Vec<Arc<Contract>>,
}

impl Adopter {
    /// Opens a contracts folder, which may be empty or not exist yet.
    pub fn open(folder: &Path, lock: Lock) -> Result<Self, LoadErrors> {
        let present = if contract_files(folder).is_ok() { Contracts::load(folder)? } else { Contracts::default() };
        let contracts = present.iter().chain(Contracts::built_in().iter()).cloned().collect();
        Ok(Self { folder: folder.into(), lock, contracts })
    }

    /// Writes the next version of the contract that is named after the schema's record. It replaces no file, and writes
    /// none that would not load.
    pub fn adopt(&mut self, schema: &Schema) -> Result<Adopted, String> {
        if let Some(present) = self.contracts.iter().find(|known| known.schema.shape() == schema.shape()) {
            return Ok(Adopted::Present(present.to_string()));
        }
        if !schema.plain_avro()["fields"].is_array() {
            return Err("a contract must be a record".into());
        }
        let name = self.name_for(schema);
        let file_name = format!("{name}.v{}.avsc", self.next_version(&name));
        let (mut json, left_out) = clean_up(schema);
        let load = |json: &_| Contract::from_text(&file_name, &format!("{json:#}"));
        let contract = load(&json).or_else(|_| {
            json["stamped"] = false.into();
            load(&json).map_err(|errors| errors.0[0].message.clone())
        })?;
        if contract.schema.shape() != schema.shape() {
            return Err("it cannot be written as a contract of the same shape".into());
        }
        let path = self.folder.join(&file_name);
        let write = || {
            fs::create_dir_all(&self.folder)?;
            writeln!(File::create_new(&path)?, "{json:#}")
        };
        write().map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        self.contracts.push(contract.into());
        Ok(Adopted::Written { path, left_out })
    }

    fn next_version(&self, name: &str) -> u32 {
        let locked = self.lock.iter().filter(|locked| locked.contract == name).map(|locked| locked.version);
        let loaded = self.contracts.iter().filter(|known| known.name == name).map(|known| known.version);
        loaded.chain(locked).max().unwrap_or(0) + 1
    }

    /// The contract name for a schema. Records of one name in two namespaces are not versions of one another.
    fn name_for(&self, schema: &Schema) -> String {
        let other_version =
            self.contracts.iter().find(|known| !known.is_built_in() && known.schema.name() == schema.name());
        if let Some(other_version) = other_version {
            return other_version.name.clone();
        }
        let short = match schema.name().rsplit_once('.') {
            Some((table, record)) if GENERIC_RECORDS.contains(&record) => short_name(table),
            _ => short_name(schema.name()),
        };
        let short = short.to_snake_case();
        let full = schema.name().to_snake_case();
        let numbered = (2..).map(|number| format!("{full}_{number}"));
        let mut names = [short, full.clone()].into_iter().chain(numbered);
        names.find(|name| self.contracts.iter().all(|known| known.name != *name)).expect("the numbers do not run out")
    }
}
