//! The folder of all runs, and each run's own.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use dropgate_producer::Run;

pub const STARTED: &str = "started.json";
pub const RESULT: &str = "result.json";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClaimError {
    #[error("attempt {attempt} of this run has a folder already, {}; count up --attempt", .path.display())]
    Taken { attempt: i32, path: PathBuf },
    #[error("cannot write the run's folder {}: {cause}", .path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
}

/// The folder in which each run gets its own.
#[derive(Clone)]
pub struct RunsDir {
    pub(crate) path: PathBuf,
}

impl RunsDir {
    /// The `named` folder, or else `.dropgate/runs` beside the config file.
    pub fn new(named: Option<PathBuf>, config_file: Option<&Path>) -> Self {
        match named {
            Some(path) => Self::at(path),
            None => Self::of_project(config_file.and_then(Path::parent).unwrap_or("".as_ref())),
        }
    }

    /// The default one of the project in this folder.
    pub fn of_project(folder: &Path) -> Self {
        Self::at(folder.join(".dropgate/runs"))
    }

    fn at(path: PathBuf) -> Self {
        Self { path: std::path::absolute(&path).unwrap_or(path) }
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        if !self.path.is_dir() {
            fs::create_dir_all(&self.path)?;
            fs::write(self.path.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }

    /// Creates a run's folder. No two runs share one.
    pub(crate) fn claim(&self, run: &Run) -> Result<RunFolder, ClaimError> {
        let attempt = run.attempt.unwrap_or(1);
        let path = self.path.join(if attempt == 1 { run.run_id.clone() } else { format!("{}@{attempt}", run.run_id) });
        if let Err(cause) = self.create() {
            return Err(ClaimError::Unwritable { path, cause });
        }
        match fs::create_dir(&path) {
            Ok(()) => Ok(RunFolder { path, started: None }),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Err(ClaimError::Taken { attempt, path }),
            Err(cause) => Err(ClaimError::Unwritable { path, cause }),
        }
    }
}

pub(crate) struct RunFolder {
    pub path: PathBuf,
    /// The locked `started.json`. The kernel drops the lock when the runner dies, however that happens.
    started: Option<File>,
}

impl RunFolder {
    pub fn mark_started(&mut self, line: &str) -> io::Result<()> {
        self.started = Some(write_atomically(&self.path.join(STARTED), line)?);
        Ok(())
    }

    pub fn runner_is_alive(folder: &Path) -> bool {
        File::open(folder.join(STARTED))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn remove(self) {
        // The run is refused already, and that reason matters more than a folder that stays.
        let _ = fs::remove_dir_all(self.path);
    }
}

/// The file appears whole or not at all, even after a power cut. It is locked while the handle lives.
pub(crate) fn write_atomically(path: &Path, line: &str) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    // The command may have cleaned its working folder, and ours with it.
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all([line, "\n"].concat().as_bytes())?;
    file.as_file().lock()?;
    file.as_file().sync_data()?;
    let file = file.persist(path)?;
    File::open(folder)?.sync_all()?;
    Ok(file)
}
