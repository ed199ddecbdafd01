//! Files that are to be written to a contracts folder: all of them, or none.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::LoadError;

struct PendingFile {
    text: String,
    replaces: bool,
}

pub(super) struct PendingFiles {
    pub folder: PathBuf,
    /// By their paths in the folder, in the order in which they may appear there.
    files: IndexMap<String, PendingFile>,
}

impl PendingFiles {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), files: IndexMap::new() }
    }

    pub fn add(&mut self, name: &str, text: String, replaces: bool) {
        let replaces = self.files.get(name).map_or(replaces, |pending| pending.replaces);
        self.files.insert(name.into(), PendingFile { text, replaces });
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    /// A file as it will be.
    pub fn read(&self, name: &str) -> io::Result<String> {
        self.files.get(name).map_or_else(|| fs::read_to_string(self.folder.join(name)), |file| Ok(file.text.clone()))
    }

    /// Writes every file under a temporary name first, so that a full disk changes nothing and a gate reads no half.
    pub fn write(self) -> Result<(), LoadError> {
        let error = |path: &Path, cause: io::Error| LoadError {
            file: path.into(),
            line: None,
            message: format!("cannot be written: {cause}"),
        };
        let mut written = Vec::new();
        for (name, PendingFile { text, replaces }) in &self.files {
            let path = self.folder.join(name);
            written.push((write_beside(&path, text).map_err(|cause| error(&path, cause))?, path, *replaces));
        }
        for (temporary, path, replaces) in written {
            let moved = if replaces { temporary.persist(&path) } else { temporary.persist_noclobber(&path) };
            moved.map_err(|cause| error(&path, cause.error))?;
        }
        Ok(())
    }
}

fn write_beside(path: &Path, text: &str) -> io::Result<tempfile::TempPath> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // A file that is created the usual way gets the usual permissions.
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    Ok(file.into_temp_path())
}
