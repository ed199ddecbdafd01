//! Takes up new contracts while the gate runs.
//!
//! It looks at the files rather than waiting for events, which works alike on every file system, and through the links
//! with which Kubernetes swaps a ConfigMap.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use dropgate_bus::{Project, ProjectError, Registry};
use dropgate_schemas::{Contracts, LOCK_FILE, Lock, SchemaId};

use super::file_versions::file_versions;
use super::publishing::PublishError;
use super::shared::{Reloads, Shared};
use crate::ContractsHealth;

/// A change counts once the folder has been still for this long, so that a copy is not caught half-way.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The same for drafts, whose author tries each change at once.
const DRAFT_POLL_INTERVAL: Duration = Duration::from_millis(100);

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Project(#[from] ProjectError),
    #[error(transparent)]
    Route(#[from] PublishError),
    #[error("{LOCK_FILE} no longer gives the id {id} to {contract}.v{version}; a lock only grows")]
    LockShrank { id: u32, contract: String, version: u32 },
}

pub(super) fn watch(shared: &Shared, requests: &Receiver<()>) {
    let takes_drafts = shared.options.reloads == Reloads::Drafts;
    let interval = if takes_drafts { DRAFT_POLL_INTERVAL } else { POLL_INTERVAL };
    let mut last_seen = file_versions(&shared.publishing.folder());
    while !shared.stop.is_requested() {
        let is_requested = requests.recv_timeout(interval).is_ok();
        let current = shared.publishing.folder();
        let files = file_versions(&current);
        // What mends a refused set may be a file that no loaded contract imports.
        let may_have_changed =
            shared.contracts_health.load().problem.is_some() || shared.loaded_files.lock().as_ref() != Some(&files);
        if is_requested || may_have_changed && files == last_seen {
            let next = if takes_drafts { load_drafts(&current).map_err(ReloadError::from) } else { load(&current) };
            // Otherwise it may be half of one set and half of another.
            if file_versions(&current) == files {
                take_up(shared, next, is_requested);
                *shared.loaded_files.lock() = Some(files.clone());
            }
        }
        last_seen = files;
    }
}

/// Whether the files are as they were at the last load.
pub(super) fn is_loaded(shared: &Shared) -> bool {
    let files = file_versions(&shared.publishing.folder());
    *shared.loaded_files.lock() == Some(files)
}

fn load(current: &Project) -> Result<Project, ReloadError> {
    let next = Project::open(current.config.clone())?;
    next.require_ids().map_err(ProjectError::from)?;
    if let (Registry::BuiltIn(old), Registry::BuiltIn(new)) = (&current.registry, &next.registry)
        && let Some(lost) = old.iter().find(|locked| {
            new.get(SchemaId::Id(locked.id)).is_none_or(|kept| kept.schema.shape() != locked.schema.shape())
        })
    {
        return Err(ReloadError::LockShrank { id: lost.id, contract: lost.contract.clone(), version: lost.version });
    }
    Ok(next)
}

fn load_drafts(current: &Project) -> Result<Project, ProjectError> {
    let folder = &current.config.contracts;
    let contracts = Contracts::load(folder)?;
    let mut newest = Lock::read(folder)?;
    newest.extend(&contracts)?;
    // The ids of earlier drafts stay, so that their records still decode.
    let mut lock = if let Registry::BuiltIn(lock) = &current.registry { lock.clone() } else { Lock::default() };
    lock.merge(newest)?;
    Project::new(current.config.clone(), &contracts, Registry::BuiltIn(lock))
}

fn take_up(shared: &Shared, next: Result<Project, ReloadError>, was_requested: bool) {
    let before = shared.contracts_health.load_full();
    let health = match next.and_then(|next| put_in_use(shared, next)) {
        Ok(InUse { hash, is_new }) => {
            // Whoever sees the new hash may send a new version to any gate.
            shared.publishing.await_published(PUBLISH_TIMEOUT);
            if is_new || was_requested || before.problem.is_some() {
                tracing::info!(hash, "reloaded the contracts");
            }
            ContractsHealth { hash, problem: None }
        }
        Err(error) => {
            let cause = error.to_string();
            if was_requested || before.problem.as_ref() != Some(&cause) {
                tracing::error!(hash = before.hash, cause, "refused the contracts on disk; the old ones stay");
            }
            ContractsHealth { hash: before.hash.clone(), problem: Some(cause) }
        }
    };
    shared.contracts_health.store(Arc::new(health));
}

struct InUse {
    hash: String,
    is_new: bool,
}

fn put_in_use(shared: &Shared, next: Project) -> Result<InUse, ReloadError> {
    let current = shared.publishing.folder();
    let hash = next.contracts.hash();
    let is_new = hash != current.contracts.hash() || locked_ids(&next) != locked_ids(&current);
    if is_new || !source_files(&next).eq(source_files(&current)) {
        shared.publishing.replace_folder(&shared.project, next.into())?;
    }
    Ok(InUse { hash, is_new })
}

fn locked_ids(project: &Project) -> usize {
    match &project.registry {
        Registry::BuiltIn(lock) => lock.iter().count(),
        Registry::Remote(_) => 0,
    }
}

fn source_files(project: &Project) -> impl Iterator<Item = &PathBuf> {
    project.contracts.iter().flat_map(|contract| &contract.files)
}
