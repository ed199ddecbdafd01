//! Turns schemas that a topic already carries into contracts.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use heck::ToSnakeCase;

use super::LoadErrors;
use super::contracts::contract_files;
use crate::avro::plan::short_name;
use crate::{Contract, Contracts, Lock, Schema};

pub enum Adopted {
    Written(PathBuf),
    /// The contract that has its shape.
    Present(String),
}

pub struct Adopter {
    folder: PathBuf,
    lock: Lock,
    contracts: Vec<std::sync::Arc<Contract>>,
}

impl Adopter {
    /// The folder may be empty, or not there yet.
    pub fn open(folder: &Path, lock: Lock) -> Result<Self, LoadErrors> {
        let present = if contract_files(folder).is_ok() { Contracts::load(folder)? } else { Contracts::default() };
        let contracts = present.iter().chain(Contracts::built_in().iter()).cloned().collect();
        Ok(Self { folder: folder.into(), lock, contracts })
    }

    /// Writes the next version of the contract that is named after the schema's record. It replaces no file, and writes
    /// none that would not load.
    pub fn adopt(&mut self, schema: &Schema) -> Result<Adopted, String> {
        if let Some(present) = self.contracts.iter().find(|own| own.schema.shape() == schema.shape()) {
            return Ok(Adopted::Present(present.to_string()));
        }
        if !schema.plain_avro()["fields"].is_array() {
            return Err("a contract must be a record".into());
        }
        let name = self.name_for(schema);
        let locked = self.lock.iter().filter(|locked| locked.contract == name).map(|locked| locked.version);
        let versions = self.contracts.iter().filter(|own| own.name == name).map(|own| own.version);
        let file_name = format!("{name}.v{}.avsc", versions.chain(locked).max().unwrap_or(0) + 1);
        let mut json = schema.self_contained();
        let load = |json: &_| Contract::from_text(&file_name, &format!("{json:#}"));
        let contract = load(&json).or_else(|_| {
            json["stamped"] = false.into();
            load(&json).map_err(|errors| errors.0[0].message.clone())
        })?;
        let path = self.folder.join(&file_name);
        (fs::create_dir_all(&self.folder).and_then(|()| writeln!(File::create_new(&path)?, "{json:#}")))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        self.contracts.push(contract.into());
        Ok(Adopted::Written(path))
    }

    /// Records of one name in two namespaces are not versions of one another.
    fn name_for(&self, schema: &Schema) -> String {
        if let Some(kin) = self.contracts.iter().find(|own| !own.is_built_in() && own.schema.name() == schema.name()) {
            return kin.name.clone();
        }
        let [short, full] = [short_name(schema.name()), schema.name()].map(str::to_snake_case);
        let numbered = (2..).map(|number| format!("{full}_{number}"));
        let mut names = [short, full.clone()].into_iter().chain(numbered);
        names.find(|name| self.contracts.iter().all(|own| own.name != *name)).unwrap_or_default()
    }
}
