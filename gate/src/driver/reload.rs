//! Takes up new contracts while the gate runs.
//!
//! It looks at the files rather than waiting for events, which works alike on every file system, and through the links
//! with which Kubernetes swaps a ConfigMap.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use dropgate_bus::{Project, ProjectError, Registry};
use dropgate_schemas::{LOCK_FILE, SchemaId, is_contract_file};

use super::publishing::PublishError;
use super::shared::Shared;
use crate::ContractsHealth;

/// A change counts once the folder has been still for this long, so that a copy is not caught half-way.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Project(#[from] ProjectError),
    #[error(transparent)]
    Route(#[from] PublishError),
    #[error("{LOCK_FILE} no longer gives the id {id} to {contract}.v{version}; a lock only grows")]
    LockShrank { id: u32, contract: String, version: u32 },
}

#[derive(Clone, PartialEq, Eq)]
struct FileVersion {
    inode: u64,
    bytes: u64,
    changed_seconds: i64,
    changed_nanos: i64,
}

/// `None` stands for a file that is not there.
type FileVersions = BTreeMap<PathBuf, Option<FileVersion>>;

pub(super) fn watch(shared: &Shared, requests: &Receiver<()>) {
    // The files may have changed since the start's load, so the first look always loads.
    let mut loaded = None;
    let mut last_seen = file_versions(&shared.publishing.folder());
    while !shared.stop.is_requested() {
        let is_requested = requests.recv_timeout(POLL_INTERVAL).is_ok();
        let current = shared.publishing.folder();
        let files = file_versions(&current);
        // What mends a refused set may be a file that no loaded contract imports.
        let may_have_changed = shared.contracts_health.load().problem.is_some() || loaded.as_ref() != Some(&files);
        if is_requested || may_have_changed && files == last_seen {
            let next = load(&current);
            // Otherwise it may be half of one set and half of another.
            if file_versions(&current) == files {
                take_up(shared, next, is_requested);
                loaded = Some(files.clone());
            }
        }
        last_seen = files;
    }
}

fn file_versions(project: &Project) -> FileVersions {
    let folder = &project.config.contracts;
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let listed =
        entries.filter(|entry| is_contract_file(&entry.file_name().to_string_lossy())).map(|entry| entry.path());
    let users_contracts = project.contracts.iter().filter(|contract| !contract.is_built_in());
    let imported = users_contracts.flat_map(|contract| contract.files.iter().cloned());
    let with_version = |path: PathBuf| {
        let version = fs::metadata(&path).ok().map(|file| FileVersion {
            inode: file.ino(),
            bytes: file.len(),
            changed_seconds: file.ctime(),
            changed_nanos: file.ctime_nsec(),
        });
        (path, version)
    };
    listed.chain(imported).chain([folder.join(LOCK_FILE)]).map(with_version).collect()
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

fn take_up(shared: &Shared, next: Result<Project, ReloadError>, was_requested: bool) {
    let before = shared.contracts_health.load_full();
    let health = match next.and_then(|next| put_in_use(shared, next)) {
        Ok(InUse { hash, is_new }) => {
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
        shared.publishing.replace_folder(shared, next.into())?;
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
