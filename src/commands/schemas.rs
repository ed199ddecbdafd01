//! `schemas lint`, `lock` and `register`.

use std::path::Path;

use anyhow::{Result, bail};
use dropgate_bus::Registry;
use dropgate_config::Scope;
use dropgate_schemas::{Contracts, LOCK_FILE, LoadError, Lock, LockError};
use serde_json::json;

use crate::cli::Common;
use crate::output::{Output, note};
use crate::status::Status;

/// Loads the folder. If it has faults, changes to locked shapes included, it prints them and returns `None`.
fn load_or_report(folder: &Path, lock: &Lock, out: &mut Output) -> Result<Option<Contracts>> {
    let faults = dropgate_schemas::lint(folder, lock)?;
    if faults.is_empty() {
        return Ok(Some(Contracts::load(folder)?));
    }
    for fault in &faults {
        print_fault(fault, out)?;
    }
    Ok(None)
}

pub(super) fn print_fault(fault: &LoadError, out: &mut Output) -> Result<()> {
    let json = json!({"file": fault.file.to_string_lossy(), "line": fault.line, "error": fault.message});
    Ok(out.result(&json, || [fault.to_string()])?)
}

pub fn lint(common: &Common, out: &mut Output) -> Result<Status> {
    let folder = common.config(Scope::Offline)?.contracts;
    let lock = Lock::read(&folder)?;
    let Some(contracts) = load_or_report(&folder, &lock, out)? else { return Ok(Status::Failure) };
    for contract in contracts.iter() {
        let id = lock.entry_if_any(contract)?.map(|locked| locked.id);
        let interpreted: Vec<&str> = contract.interpreted_rules().collect();
        let json = json!({"contract": contract.name, "version": contract.version, "retired": contract.retired, "id": id, "interpreted_rules": interpreted});
        out.result(&json, || {
            let heading = format!(
                "{contract}: ok{}{}",
                if contract.retired { ", retired" } else { "" },
                if id.is_none() { ", not locked" } else { "" }
            );
            std::iter::once(heading).chain(
                interpreted.iter().map(|rule| format!("  the rule {rule} runs on the interpreter, which is slower")),
            )
        })?;
    }
    Ok(Status::Success)
}

pub fn lock(common: &Common, only_check: bool, renumber: &[String], out: &mut Output) -> Result<Status> {
    let folder = common.config(Scope::Offline)?.contracts;
    let read = Lock::read(&folder);
    let merges = !only_check && matches!(read, Err(LockError::Conflicted { .. }));
    let mut lock = if merges { Lock::read_conflicted(&folder)? } else { read? };
    let Some(contracts) = load_or_report(&folder, &lock, out)? else { return Ok(Status::Failure) };
    let mut added = Vec::new();
    for name in renumber {
        added.push(lock.renumber(contracts.find(name)?)?);
    }
    added.extend(lock.extend(&contracts)?);
    if merges {
        lock.write(&folder)?;
        note(&format!("merged both sides of the conflict in {LOCK_FILE}"));
    } else if added.is_empty() {
        note(&format!("{LOCK_FILE} is up to date"));
    } else if !only_check {
        lock.write(&folder)?;
    }
    for locked in &added {
        let name = &locked.contract;
        let version = locked.version;
        let id = (!only_check).then_some(locked.id);
        let state = id.map_or("is not locked".into(), |id| format!("is locked as id {id}"));
        out.result(&json!({"contract": name, "version": version, "id": id}), || {
            [format!("{name}.v{version} {state}")]
        })?;
    }
    Ok(Status::success_if(!only_check || added.is_empty()))
}

pub fn register(common: &Common, out: &mut Output) -> Result<Status> {
    let project = common.project(Scope::Configured)?;
    let Registry::Remote(client) = &project.registry else {
        bail!("no `[registry] url` is configured; the built-in registry needs only `dropgate schemas lock`")
    };
    for route in &project.config.routes {
        let listed = project.contracts_of(route);
        // Retired ones first, so that a subject's latest version is a live one.
        let (retired, live): (Vec<_>, Vec<_>) = listed.iter().partition(|contract| contract.retired);
        let contracts = [retired, live].concat();
        let schemas: Vec<_> = contracts.iter().map(|contract| &contract.schema).collect();
        for subject in [&route.staging, &route.sink].map(|topic| Registry::subject(topic)) {
            for (contract, (id, added)) in contracts.iter().zip(client.register(&schemas, &subject)?) {
                let json = json!({"subject": subject, "contract": contract.name, "version": contract.version, "id": id, "added": added});
                out.result(&json, || {
                    [format!("{subject}: {contract} is id {id}{}", if added { " (added)" } else { "" })]
                })?;
            }
        }
    }
    Ok(Status::Success)
}
