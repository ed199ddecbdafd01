//! Starts and endings on their way to the bus. Each waits in a file until a broker has it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use dropgate_producer::{Body, Run};
use dropgate_schemas::{Contract, Contracts, Judge, Sensitive};

use crate::RunsDir;
use crate::runs_dir::write_atomically;

/// One of Dropgate's own drops, as a line in the JSON form.
pub struct RunEvent {
    pub contract: &'static Contract,
    pub line: String,
    file: Option<SpoolFile>,
}

struct SpoolFile {
    path: PathBuf,
    /// Whoever holds the lock sends the event.
    _lock: File,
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
        self.file = Some(SpoolFile { _lock: write_atomically(&path, &self.line)?, path });
        Ok(())
    }

    /// Deletes its file, once it has been sent or must never be.
    pub fn unspool(&mut self) {
        if let Some(file) = self.file.take() {
            // If it stays, it is sent again under the same drop_id.
            let _ = fs::remove_file(&file.path);
        }
    }

    /// Locks and reads a spooled event. `None` if another process is sending it, or has.
    pub fn take(path: &Path) -> Option<Self> {
        let contract = contract_of(path)?;
        let mut file = File::open(path).ok()?;
        file.try_lock().ok().filter(|()| path.exists())?;
        let mut line = String::new();
        file.read_to_string(&mut line).ok()?;
        Some(Self { contract, line, file: Some(SpoolFile { path: path.into(), _lock: file }) })
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| &*file.path)
    }
}

fn folder(runs_dir: &RunsDir) -> PathBuf {
    runs_dir.path.join(".unsent")
}

pub fn contract_of(path: &Path) -> Option<&'static Contract> {
    let (_, contract) = path.file_name()?.to_str()?.strip_suffix(".json")?.split_once('.')?;
    Contracts::built_in().find(contract).ok().map(|contract| &**contract)
}

/// The files of the events that wait, oldest first.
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

#[cfg(test)]
mod tests {
    use dropgate_producer::built_in::{DoorReturn, Ending};

    use super::*;

    #[test]
    fn a_spooled_event_has_one_owner_at_a_time_until_it_is_unspooled() {
        let folder = tempfile::tempdir().unwrap();
        let runs_dir = RunsDir::new(Some(folder.path().into()), None);
        let mut event =
            RunEvent::new(&Run::fresh("agent"), &DoorReturn::new("run".into(), Ending::Failed, "why".into()));
        event.spool(&runs_dir).unwrap();
        let [path] = waiting(&runs_dir).unwrap().try_into().unwrap();
        assert!(RunEvent::take(&path).is_none());

        let line = event.line.clone();
        drop(event);
        let mut taken = RunEvent::take(&path).unwrap();
        assert_eq!(taken.line.trim_end(), line);
        taken.unspool();
        assert!(waiting(&runs_dir).unwrap().is_empty());
    }
}
