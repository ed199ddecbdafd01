//! The state of the files from which a project's contracts are loaded.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use dropgate_bus::Project;
use dropgate_schemas::{LOCK_FILE, is_contract_file};

#[derive(Clone, PartialEq, Eq)]
pub struct FileVersion {
    inode: u64,
    bytes: u64,
    changed_seconds: i64,
    changed_nanos: i64,
}

/// `None` stands for a file that is not there.
pub type FileVersions = BTreeMap<PathBuf, Option<FileVersion>>;

/// The state of the project's contract files and its lock. It differs once any of them has changed.
pub fn file_versions(project: &Project) -> FileVersions {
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
