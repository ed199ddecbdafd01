//! The drops of one partition and source that are not committed yet, and the progress that they add up to.

use std::collections::{BTreeMap, BTreeSet};

use dropgate_records::stage::{LogProgress, LoneCrashes, PendingOffsets, Running, Suspicion};

use super::crashes;
use super::entry::Entry;

pub(super) struct Log<I, O> {
    pub entries: BTreeMap<i64, Entry<I, O>>,
    /// The next offset to read.
    pub next: i64,
    /// The partition's end when it was assigned.
    pub end: i64,
    /// The number of entries that have an outcome.
    pub finished: usize,
    pub bytes: usize,
    pub output_bytes: usize,
    /// Drops that could start, but for [`permits`](Self::permits).
    pub parked: BTreeSet<i64>,
    committed: LogProgress,
    /// The commit that is under way, or whose result is unknown.
    planned: Option<Plan>,
    suspicion: Option<Suspicion>,
    lone_crashes: Option<LoneCrashes>,
}

pub(super) struct Plan {
    pub progress: LogProgress,
    /// The entries whose outcomes it commits, in order.
    pub offsets: Vec<i64>,
}

impl<I, O> Log<I, O> {
    pub fn take_over(mut progress: LogProgress, next: i64, end: i64) -> Self {
        crashes::take_over(&mut progress, end);
        Self {
            entries: BTreeMap::new(),
            next,
            end,
            finished: 0,
            bytes: 0,
            output_bytes: 0,
            parked: BTreeSet::new(),
            planned: None,
            suspicion: progress.suspicion,
            lone_crashes: progress.lone_crashes,
            committed: progress,
        }
    }

    pub fn is_unfinished(&self, offset: i64) -> bool {
        self.committed.is_unfinished(offset)
    }

    pub fn is_drained(&self) -> bool {
        self.entries.is_empty() && self.next >= self.end
    }

    pub fn lone_crashes_of(&self, offset: i64) -> u32 {
        self.lone_crashes.filter(|lone| lone.offset == offset).map_or(0, |lone| lone.count)
    }

    pub fn must_isolate(&self, offset: i64) -> bool {
        self.lone_crashes_of(offset) > 0
            || self.suspicion.is_some_and(|suspicion| crashes::must_run_alone(suspicion, offset))
    }

    /// Ends each suspicion whose drops this process has outlived.
    pub fn review_suspicion(&mut self) {
        let are_cleared =
            |from, until| self.next >= until && self.entries.range(from..until).all(|(_, entry)| entry.is_cleared());
        let suspicion = self.suspicion.filter(|suspicion| !are_cleared(i64::MIN, suspicion.until));
        self.lone_crashes = self.lone_crashes.filter(|lone| !are_cleared(lone.offset, lone.offset + 1));
        self.suspicion = suspicion;
    }

    /// The drops that should be allowed to run while none is isolated.
    pub fn window(&self, concurrency: usize) -> Running {
        let Some(width) = self.suspicion.map(|suspicion| crashes::width(suspicion, concurrency)) else {
            return Running::Any;
        };
        // A drop that has failed makes room, or too few would run to show an outage.
        let is_untried = |entry: &Entry<I, O>| entry.outcome.is_none() && entry.history.is_none() && !entry.is_isolated;
        let mut untried = self.entries.iter().filter(|(_, entry)| is_untried(entry));
        let horizon = untried.nth(width).map_or(self.next, |(offset, _)| *offset);
        match self.committed.running {
            Some(Running::Below(before)) => Running::Below(horizon.max(before)),
            _ => Running::Below(horizon),
        }
    }

    /// Whether it is worth a commit to have `wanted` as the mark of what runs.
    pub fn needs_mark(&self, wanted: Option<Running>) -> bool {
        match (self.committed.running, wanted) {
            (Some(Running::Below(_)), Some(Running::Below(horizon))) => {
                self.parked.first().is_some_and(|first| *first < horizon)
            }
            (committed, wanted) => committed != wanted,
        }
    }

    /// Whether a crash in this drop's handler would be counted rightly, whichever way an open commit ends.
    pub fn permits(&self, offset: i64, is_isolated: bool) -> bool {
        let permits = |progress: &LogProgress| match progress.running {
            None => false,
            Some(Running::Alone(lone)) => is_isolated && offset == lone,
            Some(Running::Below(horizon)) => !is_isolated && offset < horizon,
            Some(Running::Any) => !is_isolated,
        };
        permits(&self.committed) && self.planned.as_ref().is_none_or(|plan| permits(&plan.progress))
    }

    /// Plans to commit the outcomes, in order, as far as the unfinished offsets before them fit in `max_digits`.
    ///
    /// A key's drops finish in order, so no outcome is committed before that of an earlier drop with its key.
    pub fn plan(&mut self, running: Option<Running>, max_digits: usize) -> &Plan {
        let mut offsets = Vec::with_capacity(self.finished);
        let mut pending = Vec::new();
        let mut digits = 0;
        let mut until = self.committed.until;
        for (&offset, entry) in &self.entries {
            if offset >= self.committed.until && (offsets.len() == self.finished || digits > max_digits) {
                break;
            }
            if entry.outcome.is_some() {
                offsets.push(offset);
                until = until.max(offset + 1);
            } else {
                digits += PendingOffsets::digits(offset - pending.last().unwrap_or(&0));
                pending.push(offset);
            }
        }
        pending.retain(|offset| *offset < until);
        // These are left from the last owner, and have not been read yet.
        pending.extend(self.committed.pending.0.iter().filter(|offset| **offset >= self.next));
        let until = self.entries.range(until..).next().map_or(self.next.max(until), |(offset, _)| *offset);
        let (suspicion, lone_crashes) = (self.suspicion, self.lone_crashes);
        let progress = LogProgress { until, pending: PendingOffsets(pending), running, suspicion, lone_crashes };
        self.planned.insert(Plan { progress, offsets })
    }

    pub fn abandon_plan(&mut self) {
        self.planned = None;
    }

    /// Takes the plan as committed, and gives each of its entries to `committed`.
    pub fn apply_plan(&mut self, mut committed: impl FnMut(Entry<I, O>)) {
        let Some(Plan { progress, offsets }) = self.planned.take() else { return };
        self.committed = progress;
        self.finished -= offsets.len();
        for offset in offsets {
            let entry = self.entries.remove(&offset).expect("only a commit removes an entry");
            self.bytes -= entry.bytes;
            self.output_bytes -= entry.output_bytes;
            committed(entry);
        }
    }

    /// The first parked drop, if it may run now.
    pub fn unpark(&mut self) -> Option<i64> {
        self.parked.first().filter(|first| self.permits(**first, false))?;
        self.parked.pop_first()
    }
}
