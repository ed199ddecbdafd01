//! The folder of all runs, and each run's own.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dropgate_producer::Run;

pub const STARTED: &str = "started.json";
pub const RESULT: &str = "result.json";

#[derive(Clone)]
pub struct RunsDir(pub(crate) PathBuf);

impl RunsDir {
    /// `named`, or else `.dropgate/runs` beside the config file.
    pub fn new(named: Option<PathBuf>, config_file: Option<&Path>) -> Self {
        let path = named.unwrap_or(config_file.and_then(Path::parent).unwrap_or("".as_ref()).join(".dropgate/runs"));
        Self(std::path::absolute(&path).unwrap_or(path))
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        if !self.0.is_dir() {
            fs::create_dir_all(&self.0)?;
            fs::write(self.0.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }

    /// No two runs share a folder.
    pub(crate) fn claim(&self, run: &Run) -> Result<RunFolder> {
        let attempt = run.attempt.unwrap_or(1);
        let path = self.0.join(if attempt == 1 { run.run_id.clone() } else { format!("{}@{attempt}", run.run_id) });
        let unwritable = || format!("cannot write the run's folder {}", path.display());
        self.create().with_context(unwritable)?;
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!("attempt {attempt} of this run has a folder already, {}; count up --attempt", path.display())
            }
            created => created.with_context(unwritable)?,
        }
        Ok(RunFolder { path, started: None })
    }
}

pub(crate) struct RunFolder {
    pub path: PathBuf,
    /// The kernel drops its lock when the runner dies, however that happens.
    started: Option<File>,
}

impl RunFolder {
    pub fn mark_started(&mut self, line: &str) -> io::Result<()> {
        self.started = Some(write_whole(&self.path.join(STARTED), line)?);
        Ok(())
    }

    pub fn runner_is_alive(folder: &Path) -> bool {
        File::open(folder.join(STARTED))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn remove(self) {
        fs::remove_dir_all(self.path).unwrap_or_default();
    }
}

/// The file appears whole or not at all, even after a power cut. It is locked while the handle lives.
pub(crate) fn write_whole(path: &Path, line: &str) -> io::Result<File> {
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
