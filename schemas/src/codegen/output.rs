//! Generated files on disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use super::Language;
use super::text::NOTICE;
use crate::load::parse_file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Current,
    Written,
    /// Missing, or not what the contracts give.
    Stale,
    /// Named for a contract that is retired or gone. It is the user's to delete.
    Orphaned,
}

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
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
    for ((path, state), (_, text)) in
        states.iter_mut().zip(files).filter(|((_, state), _)| write && *state == FileState::Stale)
    {
        fs::create_dir_all(folder).and_then(|()| fs::write(&path, text)).map_err(failed(path))?;
        *state = FileState::Written;
    }
    if let (Some(suffix), Ok(entries)) = (language.suffix(), fs::read_dir(folder)) {
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut orphans: Vec<_> = names
            .filter(|name| parse_file_name(name, suffix).is_some() && files.iter().all(|(own, _)| own != name))
            .collect();
        orphans.sort();
        states.extend(orphans.iter().map(|name| (folder.join(name), FileState::Orphaned)));
    }
    Ok(states)
}

fn is_generated(language: Language, text: &str) -> bool {
    match language {
        Language::JsonSchema => true,
        // A notice would change the text that registries compare. A contract's own file is told by our attributes.
        Language::Avsc => {
            ["\"imports\":", "\"rules\":", "\"stamped\":"].iter().all(|attribute| !text.contains(attribute))
        }
        _ => text.is_empty() || text.lines().next().is_some_and(|line| line.contains(NOTICE)),
    }
}
