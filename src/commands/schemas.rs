use anyhow::{Result, bail};
use dropgate_bus::{Registry, Scope};
use dropgate_schemas::{Contracts, LOCK_FILE, Lock, LockError};
use serde_json::json;

use crate::Finding;
use crate::cli::Common;
use crate::output::{Output, note};

pub fn lint(common: &Common, out: &mut Output) -> Result<Finding> {
    let folder = common.config(Scope::Offline)?.contracts;
    let (contracts, lock) = (Contracts::load(&folder)?, Lock::read(&folder)?);
    for contract in contracts.iter() {
        let id = match lock.verify(contract) {
            Err(LockError::Unlocked(_)) => None,
            locked => Some(locked?.id),
        };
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
    Ok(Finding::AllWell)
}

pub fn lock(common: &Common, only_check: bool, out: &mut Output) -> Result<Finding> {
    let folder = common.config(Scope::Offline)?.contracts;
    let (contracts, mut lock) = (Contracts::load(&folder)?, Lock::read(&folder)?);
    let added = lock.extend(&contracts)?;
    if added.is_empty() {
        note(&format!("{LOCK_FILE} is up to date"));
    } else if !only_check {
        lock.write(&folder)?;
    }
    for locked in &added {
        let (name, version, id) = (&locked.contract, locked.version, (!only_check).then_some(locked.id));
        let state = id.map_or("is not locked".into(), |id| format!("is locked as id {id}"));
        out.result(&json!({"contract": name, "version": version, "id": id}), || {
            [format!("{name}.v{version} {state}")]
        })?;
    }
    Ok(Finding::well_if(!only_check || added.is_empty()))
}

pub fn register(common: &Common, out: &mut Output) -> Result<Finding> {
    let config = common.config(Scope::Configured)?;
    if config.registry_url.is_none() {
        bail!("no `[registry] url` is configured; the built-in registry needs only `dropgate schemas lock`");
    }
    let project = dropgate_bus::Project::open(config)?;
    let Registry::Remote(client) = &project.registry else { bail!("the built-in registry is read-only") };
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
    Ok(Finding::AllWell)
}
