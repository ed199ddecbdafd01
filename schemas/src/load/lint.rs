//! Lints for schemas that are valid Avro but are unlikely to do what their author meant. None can be silenced.

use std::path::Path;
use std::rc::Rc;

use jsonptr::Pointer;

use super::contracts::{Origin, contract_files, load_all};
use super::ignored::{self, Ignored};
use super::outline::{Outline, error_at, error_for, fields};
use super::pitfalls::pitfalls;
use super::source::{Folder, Source};
use super::{LoadError, LoadErrors, compile};
use crate::{Contract, Lock, LockError, Schema};

/// Every fault of a contracts folder, those that stop it loading included. Fails if there is no such folder.
pub fn lint(path: &Path, lock: &Lock) -> Result<Vec<LoadError>, LoadErrors> {
    let folder = Folder::on_disk(path);
    let names = contract_files(path)?;
    let mut faults = match load_all(&folder, &names, Origin::User) {
        Ok(_) => Vec::new(),
        Err(LoadErrors(errors)) => errors,
    };
    for name in &names {
        let Ok(sources) = folder.with_imports(name) else { continue };
        for source in &sources {
            ignored_attributes(&Outline::of(source), &mut faults);
        }
        let mut errors = Vec::new();
        let Some(contract) = compile::as_far_as_possible(&folder, name, &mut errors) else { continue };
        // The shape of a retired version can no longer be changed.
        if !contract.retired {
            let found = pitfalls(&contract.schema.plan, contract.stamp.as_ref());
            faults.extend(found.into_iter().map(|fault| error_for(&sources, fault)));
        }
        // An undefined type has a placeholder, which is no edit to the shape.
        if errors.is_empty() || parses(&sources) {
            faults.extend(changed_shape(&contract, &sources, lock));
        }
    }
    faults.sort();
    faults.dedup();
    Ok(faults)
}

fn parses(sources: &[Rc<Source>]) -> bool {
    Schema::from_json(&sources[0].json, &Vec::from_iter(sources[1..].iter().map(|source| source.json.clone()))).is_ok()
}

fn ignored_attributes(outline: &Outline<'_>, faults: &mut Vec<LoadError>) {
    for schema in outline.types() {
        let of_fields = fields(schema).iter().map(|field| (field, ignored::on_field(field)));
        for (object, found) in [(schema, ignored::on_type(schema))].into_iter().chain(of_fields) {
            faults.extend(found.into_iter().map(|Ignored { key, message }| outline.error(object, &key, message)));
        }
    }
}

fn changed_shape(contract: &Contract, sources: &[Rc<Source>], lock: &Lock) -> Option<LoadError> {
    let error = lock.entry_if_any(contract).err()?;
    let LockError::ShapeChanged { record, path, .. } = &error else { return None };
    let field = Pointer::parse(path).ok().and_then(Pointer::last).map(|token| token.decoded().into_owned());
    Some(error_at(sources, record, field.as_deref(), error.to_string()))
}
