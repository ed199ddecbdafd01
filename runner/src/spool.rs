//! Starts and endings on their way to the bus. Each waits in a file until a broker has it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use dropgate_producer::{Body, Run};
use dropgate_schemas::{Contract, Contracts, Judge, Sensitive};

use crate::RunsDir;
use crate::runs_dir::write_whole;

/// One of Dropgate's own drops, as a line in the JSON form.
pub struct RunEvent {
    pub contract: &'static Contract,
    pub line: String,
    /// Whoever holds its lock sends it.
    file: Option<(PathBuf, File)>,
}

impl RunEvent {
    pub fn new<T: Body>(run: &Run, body: &T) -> Self {
        let line =
            run.seal(body).and_then(|datum| Judge::default().to_json(&T::contract().schema, &datum, Sensitive::Reveal));
        Self { contract: T::contract(), line: line.expect("the runner meets its own contracts"), file: None }
    }

    pub fn spool(&mut self, runs_dir: &RunsDir) -> io::Result<()> {
        // The names sort by time.
        let path = folder(runs_dir).join(format!("{}.{}.json", uuid::Uuid::now_v7(), self.contract));
        runs_dir.create()?;
        self.file = Some((path.clone(), write_whole(&path, &self.line)?));
        Ok(())
    }

    /// It has been sent, or must never be.
    pub fn unspool(&mut self) {
        if let Some((path, _lock)) = self.file.take() {
            // If it stays, it is sent again under the same drop_id.
            fs::remove_file(path).unwrap_or_default();
        }
    }

    /// `None` if another process is sending it, or has.
    pub fn take(path: &Path) -> Option<Self> {
        let (contract, mut file, mut line) = (contract_of(path)?, File::open(path).ok()?, String::new());
        file.try_lock().ok().filter(|()| path.exists())?;
        file.read_to_string(&mut line).ok()?;
        Some(Self { contract, line, file: Some((path.into(), file)) })
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|(path, _)| &**path)
    }
}

fn folder(runs_dir: &RunsDir) -> PathBuf {
    runs_dir.0.join(".unsent")
}

pub fn contract_of(path: &Path) -> Option<&'static Contract> {
    let (_, contract) = path.file_name()?.to_str()?.strip_suffix(".json")?.split_once('.')?;
    Contracts::built_in().find(contract).ok().map(|contract| &**contract)
}

/// Oldest first.
pub fn waiting(runs_dir: &RunsDir) -> io::Result<Vec<PathBuf>> {
    let mut paths = entries(&folder(runs_dir))?;
    paths.retain(|path| contract_of(path).is_some());
    paths.sort();
    Ok(paths)
}

/// A folder that is not there is empty.
pub fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}
