//! Turning schemas from elsewhere into contracts that load and lint clean.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heck::ToSnakeCase;
use serde_json::{Value, json};

use super::cleanup::{repair, without_foreign_attributes};
use super::compile::{self, parse_file_name};
use super::contracts::contract_files;
use super::inherit::inherit;
use super::pending::PendingFiles;
use super::source::Folder;
use super::{LoadError, LoadErrors};
use crate::avro::imports::defined_name;
use crate::avro::plan::{Plan, ROOT, Record, STAMP, short_name};
use crate::{Contract, Contracts, Lock, Schema};

/// Debezium gives the records of every table these names, and ends their namespace with the table's.
const GENERIC_RECORDS: [&str; 2] = ["Envelope", "Value"];

/// The stamp that a folder without one gets.
const FIRST_STAMP: &str = "types/stamp.v1.avsc";

/// The outcome of adopting a schema.
#[derive(Debug)]
pub enum Adopted {
    /// The contract's file, and a note for each thing that it lacks.
    Written { path: PathBuf, left_out: Vec<String> },
    /// The name of the contract that has this shape already.
    Present(String),
}

/// A writer of contract files for existing schemas. Nothing reaches the folder before [`write`](Self::write).
pub struct Adopter {
    files: PendingFiles,
    lock: Lock,
    contracts: Vec<Arc<Contract>>,
}

impl Adopter {
    /// Opens a contracts folder, which may be empty or not exist yet.
    pub fn open(folder: &Path, lock: Lock) -> Result<Self, LoadErrors> {
        let present = if contract_files(folder).is_ok() { Contracts::load(folder)? } else { Contracts::default() };
        let contracts = present.iter().chain(Contracts::built_in().iter()).cloned().collect();
        Ok(Self { files: PendingFiles::new(folder), lock, contracts })
    }

    /// Adopts a schema whose records exist, so its shape stays. A union gives a contract for each branch but null.
    pub fn adopt(&mut self, schema: &Schema) -> Vec<Result<Adopted, String>> {
        let Some(branches) = schema.branches() else { return vec![self.adopt_record(schema)] };
        branches.iter().filter(|branch| branch.name() != "null").map(|branch| self.adopt_record(branch)).collect()
    }

    pub(crate) fn adopt_record(&mut self, schema: &Schema) -> Result<Adopted, String> {
        if let Some(present) = self.with_shape(schema) {
            return Ok(Adopted::Present(present.to_string()));
        }
        let Some(root) = schema.plan.record(ROOT) else {
            return Err(format!("a contract must be a record, and `{}` is none", schema.name()));
        };
        let name = self.name_for(schema);
        let mut notes = Vec::new();
        let mut json = without_foreign_attributes(schema, &mut notes);
        let newest = self.newest(&name);
        if let Some(earlier) = newest {
            inherit(earlier, &mut json, &[], &mut notes);
        }
        let may_be_stamped = schema.json["stamped"] != false && newest.is_none_or(|earlier| earlier.stamp.is_some());
        let is_stamped =
            may_be_stamped && has_stamp(&schema.plan, root) && repair(&mut json.clone(), &[], &mut Vec::new()).is_ok();
        if !is_stamped {
            json["stamped"] = false.into();
        }
        repair(&mut json, &[], &mut notes).map_err(|faults| faults.join("; "))?;
        let (contract, text) =
            self.compile(&name, self.next_version(&name), &json).map_err(|faults| faults.join("; "))?;
        if contract.schema.shape() != schema.shape() {
            return Err("it cannot be written as a contract of the same shape".into());
        }
        Ok(self.add(contract, text, notes))
    }

    /// Adopts a record that was converted from a model, with the folder's stamp if `is_stamped`.
    ///
    /// The model is the source, so a contract of its shape that says something else is an error, unless `updates`.
    pub(crate) fn adopt_model(
        &mut self,
        mut json: Value,
        is_stamped: bool,
        updates: bool,
    ) -> Result<Adopted, Vec<String>> {
        let mut imports = Vec::new();
        if is_stamped {
            imports = self.add_stamp(&mut json).map_err(|error| vec![error.to_string()])?;
        } else {
            json["stamped"] = false.into();
        }
        let schema = Schema::from_json(&json, &imports).map_err(|error| vec![error.to_string()])?;
        let present = self.with_shape(&schema).cloned();
        let name = present.as_ref().map_or_else(|| self.name_for(&schema), |present| present.name.clone());
        let mut notes = Vec::new();
        if let Some(earlier) = present.as_ref().or(self.newest(&name)) {
            inherit(earlier, &mut json, &imports, &mut notes);
        }
        repair(&mut json, &imports, &mut notes)?;
        let version = present.as_ref().map_or_else(|| self.next_version(&name), |present| present.version);
        let (contract, text) = self.compile(&name, version, &json)?;
        match present {
            Some(present) if present.retired => {
                Err(vec![format!("it has the shape of {present}, which is retired; remove `retired` there")])
            }
            Some(present) if present.schema.self_contained() == contract.schema.self_contained() => {
                Ok(Adopted::Present(present.to_string()))
            }
            Some(present) if self.files.has(&format!("{present}.avsc")) => {
                Err(vec![format!("another schema of this import has its name and shape, for {present}; rename one")])
            }
            Some(present) if !updates => Err(vec![format!(
                "{present} has its shape, but other constraints, defaults or docs; --update rewrites that file, and keeps its own rules and `sensitive` marks"
            )]),
            _ => Ok(self.add(contract, text, notes)),
        }
    }

    /// Writes all that was adopted.
    pub fn write(self) -> Result<(), LoadErrors> {
        self.files.write().map_err(|error| LoadErrors(vec![error]))
    }

    /// Gives the record the newest `types/stamp.vN.avsc` as its first field. It returns the types that this imports.
    fn add_stamp(&mut self, json: &mut Value) -> Result<Vec<Value>, LoadError> {
        let entries = fs::read_dir(self.files.folder.join("types")).into_iter().flatten().flatten();
        let versions = entries.filter_map(|entry| {
            parse_file_name(entry.file_name().to_str()?, ".avsc")
                .and_then(|(name, version)| (name == STAMP).then_some(version))
        });
        let path = versions.max().map_or(FIRST_STAMP.into(), |version| format!("types/{STAMP}.v{version}.avsc"));
        if !self.files.folder.join(&path).exists() {
            let (_, text) = Contracts::REFERENCE_FILES
                .into_iter()
                .find(|(name, _)| *name == FIRST_STAMP)
                .expect("the reference has a stamp");
            self.files.add(&path, text.into(), false);
        }
        let sources = Folder::new(&self.files.folder, |name| self.files.read(name)).with_imports(&path)?;
        let stamp = &sources[0];
        let name =
            defined_name(&stamp.json, "").ok_or_else(|| stamp.error("type", "the stamp must be a record".into()))?;
        if let Some(fields) = json["fields"].as_array_mut() {
            fields.insert(0, json!({"name": STAMP, "type": name}));
        }
        json["imports"] = json!([path]);
        Ok(sources.iter().map(|source| source.json.clone()).collect())
    }

    /// The contract, and the text of its file.
    fn compile(&self, name: &str, version: u32, json: &Value) -> Result<(Contract, String), Vec<String>> {
        let file_name = format!("{name}.v{version}.avsc");
        let text = format!("{json:#}\n");
        let read = |name: &str| if name == file_name { Ok(text.clone()) } else { self.files.read(name) };
        let contract = compile::contract(&Folder::new(&self.files.folder, read), &file_name);
        Ok((contract.map_err(|errors| Vec::from_iter(errors.into_iter().map(|error| error.message)))?, text))
    }

    fn add(&mut self, contract: Contract, text: String, left_out: Vec<String>) -> Adopted {
        let file_name = format!("{contract}.avsc");
        let replaced =
            self.contracts.iter().position(|known| (&known.name, known.version) == (&contract.name, contract.version));
        if let Some(index) = replaced {
            self.contracts.remove(index);
        }
        self.contracts.push(contract.into());
        self.files.add(&file_name, text, replaced.is_some());
        Adopted::Written { path: self.files.folder.join(file_name), left_out }
    }

    /// The live contract of this shape, or else a retired one.
    fn with_shape(&self, schema: &Schema) -> Option<&Arc<Contract>> {
        self.contracts.iter().filter(|known| known.schema.shape() == schema.shape()).max_by_key(|known| !known.retired)
    }

    fn newest(&self, name: &str) -> Option<&Arc<Contract>> {
        self.contracts.iter().filter(|known| known.name == name).max_by_key(|known| known.version)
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
        let short = contract_name(short);
        let full = contract_name(schema.name());
        let numbered = (2..).map(|number| format!("{full}_{number}"));
        let mut names = [short, full.clone()].into_iter().chain(numbered);
        names.find(|name| self.contracts.iter().all(|known| known.name != *name)).expect("the numbers do not run out")
    }
}

/// Whether the field `stamp` says who made the drop. A stamp's checks could refuse another tool's field of that name.
fn has_stamp(plan: &Plan, root: &Record) -> bool {
    let stamp = root.position(STAMP).and_then(|position| plan.record(root.fields[position].node));
    stamp.is_some_and(|stamp| stamp.field_names().any(|name| matches!(name, "drop_id" | "run_id" | "agent")))
}

/// A record's name as a contract's, which is ASCII and leaves room for a number.
fn contract_name(record: &str) -> String {
    const MAX_BYTES: usize = 100;
    let name = record.replace(|letter: char| !letter.is_ascii(), "_").to_snake_case();
    if name.is_empty() { "record".into() } else { name[name.len().saturating_sub(MAX_BYTES)..].into() }
}
