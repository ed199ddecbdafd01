//! Reads the events of runs from the bus and from the disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use chrono::Utc;
use dropgate_bus::{BusError, Project, ProjectError, RegistryError, Scan};
use dropgate_config::BUILT_IN_ROUTE;
use dropgate_consumer::Versions;
use dropgate_producer::Body;
use dropgate_producer::built_in::{DoorReturn, RunStarted};
use dropgate_schemas::typed::{from_datum, parse_drop};
use dropgate_schemas::{Contract, Judge, NoSuchContract, Violation};

use crate::run_table::{LocalRun, RunTable};
use crate::runs_dir::{RESULT, RunFolder, STARTED};
use crate::{Listed, RunFilter, RunsDir, spool};

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Project(#[from] ProjectError),
    #[error(transparent)]
    Contract(#[from] NoSuchContract),
    #[error("cannot read {}: {cause}", .path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is no {contract}: {violation}", .path.display())]
    Invalid { path: PathBuf, contract: String, violation: Box<Violation> },
}

/// A list of runs that is being gathered.
pub struct Runs {
    table: RunTable,
    judge: Judge,
}

impl Runs {
    pub fn new(filter: RunFilter) -> Self {
        Self { table: RunTable::new(filter), judge: Judge::default() }
    }

    /// Adds the runs of every host, as far as the gate has passed them on. Returns the number of unreadable records.
    pub fn read_bus(&mut self, project: &Arc<Project>) -> Result<usize, ListError> {
        dropgate_bus::require_listening(&project.config)?;
        let route = project.route(Some(BUILT_IN_ROUTE), None)?;
        let mut readers = Vec::new();
        for contract in [RunStarted::contract(), DoorReturn::contract()] {
            readers.push(Versions::new(project, route, project.contracts.find(&contract.to_string())?.clone()));
        }
        let mut scan = Scan::open_since(&project.config, &route.sink, self.table.filter.since)?;
        let mut unreadable = 0;
        while let Some(record) = scan.next_stored()? {
            for reader in &mut readers {
                if let Some(selected) = reader.select(&record, |_, _| {})? {
                    let is_added = selected.datum.is_ok_and(|datum| self.add(&reader.contract, &datum, None).is_ok());
                    unreadable += usize::from(!is_added);
                    break;
                }
            }
        }
        Ok(unreadable)
    }

    /// Adds the runs that have a folder or wait to be sent. Returns the faults of the files that it had to skip.
    pub fn read_runs_dir(&mut self, runs_dir: &RunsDir) -> Result<Vec<ListError>, ListError> {
        let unreadable = |cause| ListError::Unreadable { path: runs_dir.path.clone(), cause };
        let mut skipped = Vec::new();
        for path in spool::waiting(runs_dir).map_err(unreadable)? {
            if let Some(contract) = spool::contract_of(&path)
                && let Err(error) = self.add_file(contract, &path, None)
            {
                skipped.push(error);
            }
        }
        for folder in spool::entries(&runs_dir.path).map_err(unreadable)?.iter().filter(|path| path.is_dir()) {
            // The lock is tested first, since a runner writes its result before it lets go.
            let local = LocalRun { folder, runner_is_alive: RunFolder::runner_is_alive(folder) };
            for (contract, name) in [(RunStarted::contract(), STARTED), (DoorReturn::contract(), RESULT)] {
                if let Err(error) = self.add_file(contract, &folder.join(name), Some(local)) {
                    skipped.push(error);
                }
            }
        }
        Ok(skipped)
    }

    fn add_file(&mut self, contract: &Contract, path: &Path, local: Option<LocalRun<'_>>) -> Result<(), ListError> {
        let text = match fs::read_to_string(path) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(cause) => return Err(ListError::Unreadable { path: path.into(), cause }),
        };
        let invalid = |mut violations: Vec<Violation>| ListError::Invalid {
            path: path.into(),
            contract: contract.to_string(),
            violation: violations.remove(0).into(),
        };
        let datum = parse_drop(contract, &text, &mut self.judge).map_err(invalid)?;
        self.add(contract, &datum, local).map_err(invalid)
    }

    fn add(&mut self, contract: &Contract, datum: &[u8], local: Option<LocalRun<'_>>) -> Result<(), Vec<Violation>> {
        if contract.name == RunStarted::contract().name {
            let (stamp, start) = from_datum::<RunStarted>(&mut self.judge, datum)?;
            self.table.add_start(stamp, start, local);
        } else {
            let (stamp, end) = from_datum::<DoorReturn>(&mut self.judge, datum)?;
            self.table.add_ending(stamp, end, local);
        }
        Ok(())
    }

    /// The runs, oldest first.
    pub fn list(self) -> Vec<Listed> {
        self.table.list(Utc::now())
    }
}
