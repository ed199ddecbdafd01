//! What the bus and the disk say of runs, put together.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use dropgate_bus::{Project, Scan};
use dropgate_config::BUILT_IN_ROUTE;
use dropgate_consumer::Versions;
use dropgate_producer::Body;
use dropgate_producer::built_in::{DoorReturn, RunStamp, RunStarted};
use dropgate_schemas::typed::{from_datum, parse_drop};
use dropgate_schemas::{Contract, Judge, Violation};
use serde::Serialize;

use crate::runs_dir::{RESULT, RunFolder, STARTED};
use crate::{RunsDir, State, spool};

/// An empty list lets all pass.
#[derive(Default)]
pub struct RunFilter {
    pub agents: Vec<String>,
    pub states: Vec<State>,
    pub run_ids: Vec<String>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub run_id: String,
    pub attempt: i32,
    pub agent: String,
    pub door: String,
    pub ending: State,
    pub reason: String,
    /// For a run that never started, the time of its ending.
    pub started_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
    pub deadline: Option<DateTime<Utc>>,
    pub host: Option<String>,
    pub folder: Option<String>,
    #[serde(skip)]
    lost_after: DateTime<Utc>,
    /// Known for a run whose folder is at hand, and then it goes before any clock.
    #[serde(skip)]
    runner_is_alive: Option<bool>,
}

pub struct Runs {
    filter: RunFilter,
    /// A refused second use of an id has another time, so it does not hide the first.
    runs: BTreeMap<(DateTime<Utc>, String, i32), Listed>,
    judge: Judge,
}

impl Runs {
    pub fn new(filter: RunFilter) -> Self {
        Self { filter, runs: BTreeMap::new(), judge: Judge::default() }
    }

    /// Adds the runs of every host, as far as the gate has passed them on, and counts the records that cannot be read.
    pub fn read_bus(&mut self, project: &Arc<Project>) -> Result<usize> {
        dropgate_bus::require_listening(&project.config)?;
        let route = project.route(Some(BUILT_IN_ROUTE), None)?;
        let mut readers = Vec::new();
        for contract in [RunStarted::contract(), DoorReturn::contract()] {
            readers.push(Versions::new(project, route, project.contracts.find(&contract.to_string())?.clone()));
        }
        let (mut scan, mut unreadable) = (Scan::open_since(&project.config, &route.sink, self.filter.since)?, 0);
        while let Some(record) = scan.next_stored()? {
            for reader in &mut readers {
                if let Some(selected) = reader.select(&record, |_, _| {})? {
                    unreadable += usize::from(
                        !selected.datum.is_ok_and(|datum| self.add(&reader.contract, &datum, None).is_ok()),
                    );
                    break;
                }
            }
        }
        Ok(unreadable)
    }

    /// Adds the runs that have a folder or wait to be sent, and names the files that cannot be read.
    pub fn read_runs_dir(&mut self, runs_dir: &RunsDir) -> Result<Vec<String>> {
        let (mut problems, unreadable) = (Vec::new(), || format!("cannot read {}", runs_dir.0.display()));
        for path in spool::waiting(runs_dir).with_context(unreadable)? {
            problems.extend(spool::contract_of(&path).and_then(|contract| self.add_file(contract, &path, None).err()));
        }
        for folder in spool::entries(&runs_dir.0).with_context(unreadable)?.iter().filter(|path| path.is_dir()) {
            // Asked first: a runner writes its result before it lets go.
            let local = Some((&**folder, RunFolder::runner_is_alive(folder)));
            for (contract, name) in [(RunStarted::contract(), STARTED), (DoorReturn::contract(), RESULT)] {
                problems.extend(self.add_file(contract, &folder.join(name), local).err());
            }
        }
        Ok(problems)
    }

    fn add_file(&mut self, contract: &Contract, path: &Path, local: Option<(&Path, bool)>) -> Result<(), String> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        };
        (parse_drop(contract, &text, &mut self.judge).and_then(|datum| self.add(contract, &datum, local)))
            .map_err(|violations| format!("{} is no {contract}: {}", path.display(), violations[0]))
    }

    fn add(&mut self, contract: &Contract, datum: &[u8], local: Option<(&Path, bool)>) -> Result<(), Vec<Violation>> {
        let run = if contract.name == RunStarted::contract().name {
            let (stamp, start) = from_datum::<RunStarted>(&mut self.judge, datum)?;
            let Some(run) = self.entry(stamp, start.started_at, start.door) else { return Ok(()) };
            (run.host, run.deadline, run.lost_after) =
                (Some(start.host), start.deadline, run.lost_after.max(start.lost_after));
            run
        } else {
            let (stamp, end) = from_datum::<DoorReturn>(&mut self.judge, datum)?;
            let ended_at = stamp.produced_at;
            let Some(run) = self.entry(stamp, end.started_at.unwrap_or(ended_at), end.door) else { return Ok(()) };
            (run.ending, run.reason, run.ended_at, run.folder) =
                (State::Ended(end.ending), end.reason, Some(ended_at), end.folder);
            run
        };
        if let Some((folder, is_alive)) = local {
            (run.folder, run.runner_is_alive) = (Some(folder.to_string_lossy().into()), Some(is_alive));
        }
        Ok(())
    }

    /// `None` if the filter leaves the run out.
    fn entry(&mut self, stamp: RunStamp, started_at: DateTime<Utc>, door: String) -> Option<&mut Listed> {
        let (RunStamp { run_id, attempt, agent, .. }, filter) = (stamp, &self.filter);
        let is_wanted = admits(&filter.agents, &agent)
            && admits(&filter.run_ids, &run_id)
            && filter.since.is_none_or(|since| started_at >= since)
            && filter.until.is_none_or(|until| started_at < until);
        is_wanted.then(|| {
            self.runs.entry((started_at, run_id.clone(), attempt)).or_insert(Listed {
                run_id,
                attempt,
                agent,
                door,
                ending: State::Running,
                reason: String::new(),
                started_at,
                ended_at: None,
                deadline: None,
                host: None,
                folder: None,
                lost_after: started_at,
                runner_is_alive: None,
            })
        })
    }

    /// Oldest first.
    pub fn list(self) -> Vec<Listed> {
        let mut runs: Vec<Listed> = self.runs.into_values().collect();
        for run in runs.iter_mut().filter(|run| run.ending == State::Running) {
            (run.ending, run.reason) = match run.runner_is_alive {
                Some(false) => (State::Lost, "the runner died without a word".into()),
                None if Utc::now() > run.lost_after => {
                    (State::Lost, format!("its next word was due by {}", run.lost_after.format("%Y-%m-%d %H:%M:%SZ")))
                }
                _ => continue,
            };
        }
        runs.retain(|run| admits(&self.filter.states, &run.ending));
        runs
    }
}

fn admits<T: PartialEq>(wanted: &[T], value: &T) -> bool {
    wanted.is_empty() || wanted.contains(value)
}
