//! Joins the starts and endings of runs, and decides each run's state. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::Path;

use chrono::{DateTime, Utc};
use dropgate_producer::built_in::{DoorReturn, RunStamp, RunStarted};
use serde::Serialize;

use crate::State;

/// A selection of runs. An empty list matches all.
#[derive(Default)]
pub struct RunFilter {
    pub agents: Vec<String>,
    pub states: Vec<State>,
    pub run_ids: Vec<String>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    /// Runs that are older than this many listed ones may be left out.
    pub limit: Option<NonZeroUsize>,
}

/// One attempt of a run.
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
    /// Known for a run whose folder is on this machine. It then wins over `lost_after`.
    #[serde(skip)]
    runner_is_alive: Option<bool>,
}

impl Listed {
    fn lost_reason(&self, now: DateTime<Utc>) -> Option<String> {
        match self.runner_is_alive {
            Some(false) => Some("the runner died without writing an ending".into()),
            None if now > self.lost_after => Some(format!(
                "its next heartbeat or its ending was due by {}",
                self.lost_after.format("%Y-%m-%d %H:%M:%SZ")
            )),
            _ => None,
        }
    }
}

/// A run's folder on this machine.
#[derive(Clone, Copy)]
pub struct LocalRun<'a> {
    pub folder: &'a Path,
    pub runner_is_alive: bool,
}

/// A refused second use of an id has another time, so it does not hide the first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RunKey {
    started_at: DateTime<Utc>,
    run_id: String,
    attempt: i32,
}

pub struct RunTable {
    pub filter: RunFilter,
    runs: BTreeMap<RunKey, Listed>,
    /// With a limit: the newest runs that no later event can take off the list.
    surely_listed: BTreeSet<RunKey>,
}

impl RunTable {
    pub fn new(filter: RunFilter) -> Self {
        Self { filter, runs: BTreeMap::new(), surely_listed: BTreeSet::new() }
    }

    pub fn add_start(&mut self, stamp: RunStamp, start: RunStarted, local: Option<LocalRun<'_>>) {
        let Some(run) = self.entry(stamp, start.started_at, start.door, None) else { return };
        run.host = Some(start.host);
        run.deadline = start.deadline;
        run.lost_after = run.lost_after.max(start.lost_after);
        set_local(run, local);
    }

    pub fn add_ending(&mut self, stamp: RunStamp, end: DoorReturn, local: Option<LocalRun<'_>>) {
        let ended_at = stamp.produced_at;
        let ending = State::Ended(end.ending);
        let Some(run) = self.entry(stamp, end.started_at.unwrap_or(ended_at), end.door, Some(ending)) else { return };
        run.ending = ending;
        run.reason = end.reason;
        run.ended_at = Some(ended_at);
        run.folder = end.folder;
        set_local(run, local);
    }

    /// `None` if the filter leaves the run out.
    fn entry(
        &mut self,
        stamp: RunStamp,
        started_at: DateTime<Utc>,
        door: String,
        ending: Option<State>,
    ) -> Option<&mut Listed> {
        let RunStamp { run_id, attempt, agent, .. } = stamp;
        let is_wanted = allows(&self.filter.agents, &agent)
            && allows(&self.filter.run_ids, &run_id)
            && self.filter.since.is_none_or(|since| started_at >= since)
            && self.filter.until.is_none_or(|until| started_at < until);
        if !is_wanted {
            return None;
        }
        let key = RunKey { started_at, run_id: run_id.clone(), attempt };
        if !self.is_within_limit(&key, ending) {
            return None;
        }
        Some(self.runs.entry(key).or_insert(Listed {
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
        }))
    }

    /// Also forgets the runs that this one pushes past the limit.
    fn is_within_limit(&mut self, key: &RunKey, ending: Option<State>) -> bool {
        let Some(limit) = self.filter.limit else { return true };
        if self.filter.states.is_empty() || ending.is_some_and(|ending| self.filter.states.contains(&ending)) {
            self.surely_listed.insert(key.clone());
        }
        if self.surely_listed.len() > limit.get() {
            self.surely_listed.pop_first();
        }
        let Some(oldest) = self.surely_listed.first().filter(|_| self.surely_listed.len() == limit.get()) else {
            return true;
        };
        while self.runs.first_key_value().is_some_and(|(first, _)| first < oldest) {
            self.runs.pop_first();
        }
        key >= oldest
    }

    /// The runs as of `now`, oldest first.
    pub fn list(self, now: DateTime<Utc>) -> Vec<Listed> {
        let mut runs: Vec<Listed> = self.runs.into_values().collect();
        for run in runs.iter_mut().filter(|run| run.ending == State::Running) {
            if let Some(reason) = run.lost_reason(now) {
                run.ending = State::Lost;
                run.reason = reason;
            }
        }
        runs.retain(|run| allows(&self.filter.states, &run.ending));
        runs
    }
}

fn set_local(run: &mut Listed, local: Option<LocalRun<'_>>) {
    if let Some(local) = local {
        run.folder = Some(local.folder.to_string_lossy().into());
        run.runner_is_alive = Some(local.runner_is_alive);
    }
}

fn allows<T: PartialEq>(wanted: &[T], value: &T) -> bool {
    wanted.is_empty() || wanted.contains(value)
}

#[cfg(test)]
mod tests {
    use dropgate_producer::Run;
    use dropgate_producer::built_in::Ending;
    use dropgate_schemas::Judge;
    use dropgate_schemas::typed::from_datum;

    use super::*;

    fn at(seconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(seconds, 0).unwrap()
    }

    fn ending(ending: Ending, started_at: Option<DateTime<Utc>>) -> DoorReturn {
        DoorReturn { started_at, ..DoorReturn::new("run".into(), ending, "why".into()) }
    }

    fn stamp() -> RunStamp {
        let run = Run { run_id: "id".into(), ..Run::fresh("agent") };
        let datum = run.seal(&ending(Ending::Complete, None)).unwrap();
        from_datum::<DoorReturn>(&mut Judge::default(), &datum).unwrap().0
    }

    /// A run that started at 0, with a heartbeat for each of these times at which it would be lost.
    fn table(filter: RunFilter, lost_after: &[i64], local: Option<LocalRun<'_>>) -> RunTable {
        let mut table = RunTable::new(filter);
        for seconds in lost_after {
            table.add_start(stamp(), RunStarted::new("run".into(), "host".into(), at(0), at(*seconds)), local);
        }
        table
    }

    fn states(table: RunTable, now: i64) -> Vec<State> {
        table.list(at(now)).iter().map(|run| run.ending).collect()
    }

    #[test]
    fn a_run_is_lost_once_its_latest_heartbeat_is_overdue() {
        assert_eq!(states(table(RunFilter::default(), &[90, 60], None), 90), [State::Running]);
        assert_eq!(states(table(RunFilter::default(), &[90, 60], None), 91), [State::Lost]);
    }

    #[test]
    fn a_local_runners_lock_wins_over_the_clock() {
        let local = |runner_is_alive| Some(LocalRun { folder: Path::new("folder"), runner_is_alive });
        assert_eq!(states(table(RunFilter::default(), &[60], local(true)), 1000), [State::Running]);
        assert_eq!(states(table(RunFilter::default(), &[60], local(false)), 1), [State::Lost]);
    }

    #[test]
    fn an_ending_joins_its_start_but_a_refused_second_use_of_the_id_does_not() {
        let mut table = table(RunFilter::default(), &[60], None);
        table.add_ending(stamp(), ending(Ending::Refused, None), None);
        table.add_ending(stamp(), ending(Ending::Complete, Some(at(0))), None);
        assert_eq!(states(table, 1000), [State::Ended(Ending::Complete), State::Ended(Ending::Refused)]);
    }

    #[test]
    fn a_limit_bounds_the_table_and_leaves_the_newest_runs_whole() {
        for states in [vec![], vec![State::Ended(Ending::Complete)]] {
            let mut table = RunTable::new(RunFilter { states, limit: NonZeroUsize::new(2), ..RunFilter::default() });
            let start = |seconds| RunStarted::new("run".into(), "host".into(), at(seconds), at(seconds));
            // Partitions are read side by side, so the runs come in no order.
            for seconds in (0..100).map(|number| number * 37 % 100) {
                table.add_start(stamp(), start(seconds), None);
                table.add_ending(stamp(), ending(Ending::Complete, Some(at(seconds))), None);
                assert!(table.runs.len() <= 2);
            }
            table.add_start(stamp(), start(5), None);
            let listed =
                Vec::from_iter(table.list(at(1000)).into_iter().map(|run| (run.started_at, run.host.is_some())));
            assert_eq!(listed, [(at(98), true), (at(99), true)]);
        }
    }

    #[test]
    fn each_part_of_the_filter_leaves_runs_out() {
        let all = RunFilter::default;
        for (filter, expected) in [
            (RunFilter { agents: vec!["agent".into()], states: vec![State::Lost], since: Some(at(0)), ..all() }, 1),
            (RunFilter { agents: vec!["other".into()], ..all() }, 0),
            (RunFilter { run_ids: vec!["other".into()], ..all() }, 0),
            (RunFilter { states: vec![State::Running], ..all() }, 0),
            (RunFilter { until: Some(at(0)), ..all() }, 0),
        ] {
            assert_eq!(states(table(filter, &[60], None), 1000).len(), expected);
        }
    }
}
