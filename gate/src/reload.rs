//! Takes up new contracts while the gate runs.
//!
//! It looks at the files rather than waiting for events, which works alike on every file system, and through the links
//! with which Kubernetes swaps a ConfigMap.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use std::sync::mpsc::Receiver;
use std::time::Duration;

use dropgate_bus::{Project, Registry};
use dropgate_schemas::{LOCK_FILE, SchemaId, is_contract_file};

use crate::shared::Shared;

/// A change counts once the folder has been still for this long, so that a copy is not caught half-way.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Each file's identity and last change.
type Survey = BTreeMap<PathBuf, Option<(u64, u64, i64, i64)>>;

pub(crate) fn watch(shared: &Shared, requests: &Receiver<()>) {
    // The files may have changed since the start's load, so the first look always loads.
    let (mut loaded, mut last) = (None, survey(&shared.project()));
    while !shared.stop.is_requested() {
        let is_requested = requests.recv_timeout(LOOK_EVERY).is_ok();
        let (current, was_refused) = (shared.project(), shared.contracts.lock().problem.is_some());
        let now = survey(&current);
        // What mends a broken set may be a file that no loaded contract imports.
        if is_requested || now == last && (was_refused || loaded.as_ref() != Some(&now)) {
            let next = load(&current);
            // Otherwise it may be half of one set and half of another.
            if survey(&current) == now {
                take_up(shared, next, is_requested);
                loaded = Some(now.clone());
            }
        }
        last = now;
    }
}

fn survey(project: &Project) -> Survey {
    let folder = &project.config.contracts;
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    let listed =
        listed.filter(|entry| is_contract_file(&entry.file_name().to_string_lossy())).map(|entry| entry.path());
    let imported = project.contracts.iter().filter(|own| !own.is_built_in()).flat_map(|own| own.files.iter().cloned());
    let mut survey: Survey = listed.chain(imported).chain([folder.join(LOCK_FILE)]).map(|path| (path, None)).collect();
    for (path, version) in &mut survey {
        *version = fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
    }
    survey
}

fn load(current: &Project) -> Result<Project, String> {
    let next = Project::open(current.config.clone()).map_err(|error| error.to_string())?;
    next.require_ids().map_err(|error| error.to_string())?;
    if let (Registry::BuiltIn(old), Registry::BuiltIn(new)) = (&current.registry, &next.registry)
        && let Some(lost) = old.iter().find(|locked| {
            new.get(SchemaId::Id(locked.id)).is_none_or(|kept| kept.schema.shape() != locked.schema.shape())
        })
    {
        let (id, name, version) = (lost.id, &lost.contract, lost.version);
        return Err(format!("{LOCK_FILE} no longer gives the id {id} to {name}.v{version}; a lock only grows"));
    }
    Ok(next)
}

fn take_up(shared: &Shared, next: Result<Project, String>, was_requested: bool) {
    let mut health = shared.contracts.lock();
    match next {
        Ok(next) => {
            let (hash, ids) = (next.contracts.hash(), |project: &Project| match &project.registry {
                Registry::BuiltIn(lock) => lock.iter().count(),
                Registry::Remote(_) => 0,
            });
            let is_new = hash != health.hash || ids(&next) != ids(&shared.project());
            if is_new || was_requested || health.problem.is_some() {
                tracing::info!(hash, "reloaded the contracts");
            }
            if is_new
                || next.contracts.iter().map(|own| &own.files).ne(shared
                    .project()
                    .contracts
                    .iter()
                    .map(|own| &own.files))
            {
                shared.replace_project(next.into());
            }
            (health.hash, health.problem) = (hash, None);
        }
        Err(cause) => {
            if was_requested || health.problem.as_ref() != Some(&cause) {
                tracing::error!(hash = health.hash, cause, "refused the contracts on disk; the old ones stay");
            }
            health.problem = Some(cause);
        }
    }
}
