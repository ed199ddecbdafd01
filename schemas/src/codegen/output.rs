//! Comparing generated files with those on disk, and writing them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use super::Language;
use super::text::NOTICE;
use crate::load::parse_file_name;

/// The state of a generated file on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    /// The file was up to date.
    Current,
    /// The file has just been written.
    Written,
    /// The file is missing, or differs from what the contracts give.
    Stale,
    /// The file is named for a contract that is retired or gone. Deleting it is left to the user.
    Orphaned,
}

/// Why generated files could not be checked or written.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// A file that was written by hand has the name of a generated one.
    #[error("{} was not generated, so it is not overwritten; choose another --out, or delete it", .0.display())]
    Foreign(PathBuf),
}

/// Compares `files` with those in `folder` and, if `write`, replaces the ones that differ.
pub fn synchronize(
    folder: &Path,
    language: Language,
    files: &[(String, String)],
    write: bool,
) -> Result<Vec<(PathBuf, FileState)>, OutputError> {
    let failed = |path: &Path| {
        let path = path.to_owned();
        move |cause| OutputError::Io { path, cause }
    };
    let mut states = Vec::new();
    for (name, text) in files {
        let path = folder.join(name);
        let present = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(failed(&path))?),
        };
        if write && present.as_ref().is_some_and(|present| !is_generated(language, present)) {
            return Err(OutputError::Foreign(path));
        }
        // Git may have changed the line endings.
        let is_current = present.is_some_and(|present| present.trim_start_matches('\u{feff}').lines().eq(text.lines()));
        states.push((path, if is_current { FileState::Current } else { FileState::Stale }));
    }
    // Writing starts only after all files were checked, so that a refusal changes nothing.
    for ((path, state), (_, text)) in states.iter_mut().zip(files) {
        if write && *state == FileState::Stale {
            fs::create_dir_all(folder).map_err(failed(path))?;
            fs::write(&path, text).map_err(failed(path))?;
            *state = FileState::Written;
        }
    }
    for name in orphans(folder, language, files) {
        states.push((folder.join(name), FileState::Orphaned));
    }
    Ok(states)
}

/// The sorted names of the files in `folder` that are named for a contract, but are not among `files`.
fn orphans(folder: &Path, language: Language, files: &[(String, String)]) -> Vec<String> {
    let Some(suffix) = language.suffix() else { return Vec::new() };
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let mut names: Vec<String> = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names
        .retain(|name| parse_file_name(name, suffix).is_some() && files.iter().all(|(generated, _)| generated != name));
    names.sort();
    names
}

fn is_generated(language: Language, text: &str) -> bool {
    match language {
        Language::JsonSchema | Language::Strict(_) => true,
        // These carry no notice, as it would change the text that registries compare. Only a contract's own file has
        // Dropgate's attributes.
        Language::Avsc => {
            ["\"imports\":", "\"rules\":", "\"stamped\":"].iter().all(|attribute| !text.contains(attribute))
        }
        _ => text.is_empty() || text.lines().next().is_some_and(|line| line.contains(NOTICE)),
    }
}
