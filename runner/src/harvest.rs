//! Saves partial work in the run's folder. It runs before the stop, since a command may clean up on TERM, and again
//! after it, for what was written during the grace period.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use walkdir::{DirEntry, WalkDir};

use crate::file_version::FileVersion;

/// With more paths, the ending names the harvest's folder instead, so that it always fits the bus.
const MAX_NAMED_PATHS: usize = 100;
/// A file that changed this recently could change again and keep its time.
const CLOCK_STEP: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot save all of {}: {cause}", .path.display())]
pub struct HarvestError {
    path: PathBuf,
    cause: io::Error,
}

/// A link is followed only if it is the source itself.
fn metadata(entry: &DirEntry) -> io::Result<fs::Metadata> {
    if entry.depth() == 0 { fs::metadata(entry.path()) } else { fs::symlink_metadata(entry.path()) }
}

pub struct Harvest<'a> {
    wanted: &'a [PathBuf],
    /// The folder of all runs. It may lie inside a wanted folder.
    runs_dir: &'a Path,
    folder: PathBuf,
    copied: HashMap<PathBuf, FileVersion>,
    saved: BTreeSet<PathBuf>,
    /// The first failure of the last pass.
    pub failure: Option<HarvestError>,
}

impl<'a> Harvest<'a> {
    pub fn new(wanted: &'a [PathBuf], runs_dir: &'a Path, run_folder: &Path) -> Self {
        let folder = run_folder.join("harvest");
        Self { wanted, runs_dir, folder, copied: HashMap::new(), saved: BTreeSet::new(), failure: None }
    }

    pub fn save(&mut self) {
        self.failure = None;
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let own = [self.runs_dir, &self.folder].map(|folder| fs::metadata(folder).ok().map(identity));
        let is_own = |entry: &DirEntry| metadata(entry).is_ok_and(|file| own.contains(&Some(identity(file))));
        for source in self.wanted.iter().flat_map(|wanted| expand(wanted)) {
            let target = self.target(&source);
            // A source inside the run's own folder is saved already.
            for entry in WalkDir::new(&source).into_iter().filter_entry(|entry| !is_own(entry)) {
                match entry.map_err(io::Error::from).and_then(|entry| self.copy(&entry, &source, &target)) {
                    Ok(true) => {
                        self.saved.insert(target.clone());
                    }
                    Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                        self.failure.get_or_insert(HarvestError { path: source.clone(), cause });
                    }
                    _ => {}
                }
            }
        }
    }

    /// The paths of the copies.
    pub fn rescued(&self) -> Vec<String> {
        let named =
            if self.saved.len() > MAX_NAMED_PATHS { &BTreeSet::from([self.folder.clone()]) } else { &self.saved };
        named.iter().map(|path| path.to_string_lossy().into()).collect()
    }

    /// The same relative path in the harvest. `_root` stands for `/`, and `_up` for `..`.
    fn target(&self, source: &Path) -> PathBuf {
        let parts = source.components().filter_map(|part| match part {
            Component::RootDir => Some("_root".as_ref()),
            Component::ParentDir => Some("_up".as_ref()),
            Component::Normal(name) => Some(name),
            Component::CurDir | Component::Prefix(_) => None,
        });
        parts.fold(self.folder.clone(), |path, part| path.join(part))
    }

    /// Copies one entry. Returns false for what holds no work: a folder, a pipe, a socket or a device.
    fn copy(&mut self, entry: &DirEntry, source: &Path, target: &Path) -> io::Result<bool> {
        let file = metadata(entry)?;
        if !file.is_file() && !file.is_symlink() {
            return Ok(false);
        }
        if self.copied.get(entry.path()) == Some(&FileVersion::of(&file)) {
            return Ok(true);
        }
        let below = entry.path().strip_prefix(source).map_err(io::Error::other)?;
        let target = below.iter().fold(target.to_owned(), |path, part| path.join(part));
        // A file that was emptied on the way out must not take the place of the work in it.
        if file.len() == 0 && target.exists() {
            return Ok(true);
        }
        let folder = target.parent().unwrap_or(&self.folder);
        // What was a link in the first pass may be a folder now, and nothing is written through a link.
        for link in folder.ancestors().take_while(|path| *path != self.folder).filter(|path| path.is_symlink()) {
            fs::remove_file(link)?;
        }
        fs::create_dir_all(folder)?;
        let is_settled = file.modified()? + CLOCK_STEP < SystemTime::now();
        // The earlier copy stays until this one is whole.
        let copy = tempfile::Builder::new().make_in(folder, |path| {
            if file.is_symlink() {
                symlink(fs::read_link(entry.path())?, path)
            } else {
                fs::copy(entry.path(), path).map(drop)
            }
        })?;
        copy.persist(target).map_err(|failed| failed.error)?;
        if is_settled {
            self.copied.insert(entry.path().into(), FileVersion::of(&file));
        }
        Ok(true)
    }
}

/// The path itself if it exists, or else what it matches as a pattern.
fn expand(wanted: &Path) -> Vec<PathBuf> {
    match wanted.to_str().filter(|_| !wanted.exists()).map(glob::glob) {
        Some(Ok(found)) => found.flatten().collect(),
        _ => vec![wanted.into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out_of_the_harvest() {
        let harvest = Harvest::new(&[], Path::new("/runs"), Path::new("/runs/1"));
        for (source, expected) in [("./notes/a", "notes/a"), ("/tmp/a", "_root/tmp/a"), ("../../a", "_up/_up/a")] {
            assert_eq!(harvest.target(Path::new(source)), Path::new("/runs/1/harvest").join(expected));
        }
    }

    #[test]
    fn a_second_pass_takes_new_work_but_keeps_a_file_that_was_emptied() {
        let folder = tempfile::tempdir().unwrap();
        let wanted = ["changed", "emptied"].map(|name| folder.path().join(name));
        let runs_dir = folder.path().join("runs");
        let mut harvest = Harvest::new(&wanted, &runs_dir, &runs_dir.join("1"));
        for texts in [["first", "first"], ["second", ""]] {
            for (path, text) in wanted.iter().zip(texts) {
                fs::write(path, text).unwrap();
            }
            harvest.save();
        }
        assert_eq!(
            Vec::from_iter(harvest.rescued().iter().map(|path| fs::read_to_string(path).unwrap())),
            ["second", "first"]
        );
    }
}
