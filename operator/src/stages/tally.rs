//! The audit of a stage, from its checkpoints, outputs, letters and inputs. It does no I/O.
//!
//! It takes a bit for each offset of the sink, and a little more for each letter.

use std::collections::BTreeMap;

use dropgate_records::StageOutput;
use dropgate_records::stage::StageProgress;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::audit::{Position, PositionSet};

/// The most discrepancies that are listed. More are only counted.
const MAX_LISTED: usize = 1000;
/// The most inputs that are named for a partition that has too many without a result.
const MAX_NAMED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StageFlaw {
    /// Inputs count as finished and have no result, beyond those whose handlers gave no output.
    Lost,
    /// An input has the results of more than one run.
    Duplicated,
    /// Only some of a run's outputs are there.
    Incomplete,
    /// An input has a result and counts as unfinished, so it will be handled again.
    Unmarked,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct StageDiscrepancy {
    pub flaw: StageFlaw,
    pub count: u64,
    /// As `PARTITION/OFFSET` in the sink. For lost inputs, the first of those without a result.
    pub inputs: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct StageAudit {
    /// The sink's drops of the stage's contract. Each is in one of the next five counts, unless it has a flaw.
    pub inputs: u64,
    pub done: u64,
    pub set_aside: u64,
    pub waiting: u64,
    /// Those before the place where the stage began, or was reset to.
    pub before_start: u64,
    /// Those that are finished, and whose outputs or letters may have been deleted.
    pub unverifiable: u64,
    /// Of those that are done: retries, and those whose handlers gave no output.
    pub without_output: u64,
    pub outputs: u64,
    pub flaws: BTreeMap<StageFlaw, u64>,
    #[serde(skip)]
    pub discrepancies: Vec<StageDiscrepancy>,
}

impl StageAudit {
    pub fn balances(&self) -> bool {
        self.flaws.is_empty()
    }

    fn add_flaw(&mut self, flaw: StageFlaw, count: u64, inputs: &[Position]) {
        *self.flaws.entry(flaw).or_default() += count;
        if self.discrepancies.len() < MAX_LISTED {
            let inputs = inputs.iter().map(|Position { partition, offset }| format!("{partition}/{offset}")).collect();
            self.discrepancies.push(StageDiscrepancy { flaw, count, inputs });
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Letters {
    written: u32,
    replayed: u32,
    is_replay_waiting: bool,
}

#[derive(Default)]
struct WithoutResult {
    count: u64,
    first: Vec<Position>,
}

#[derive(Default)]
pub(super) struct Tally {
    /// By partition: the progress before the topics were read, and after.
    before: HashMap<i32, StageProgress>,
    pub after: HashMap<i32, StageProgress>,
    /// The results of inputs that are older may have been deleted.
    pub verifiable_from: i64,
    complete: PositionSet,
    duplicated: HashSet<Position>,
    /// The indexes of the outputs so far, for each run that is not complete.
    partial: HashMap<Position, HashSet<u32>>,
    letters: HashMap<Position, Letters>,
    without_result: BTreeMap<i32, WithoutResult>,
    audit: StageAudit,
}

impl Tally {
    pub fn new(progress: HashMap<i32, StageProgress>) -> Self {
        Self { after: progress.clone(), before: progress, verifiable_from: i64::MIN, ..Self::default() }
    }

    pub fn add_output(&mut self, output: &StageOutput<'_>) {
        let position = Position { partition: output.partition, offset: output.offset };
        let is_own = |progress: &StageProgress| progress.epoch == output.epoch && output.offset >= progress.since;
        if !self.before.get(&output.partition).is_some_and(is_own) {
            return;
        }
        self.audit.outputs += 1;
        let mut is_repeat = self.complete.contains(position);
        let mut seen = 1;
        if !is_repeat && output.count > 1 {
            let indexes = self.partial.entry(position).or_default();
            is_repeat = !indexes.insert(output.index);
            seen = indexes.len();
        }
        if is_repeat {
            self.duplicated.insert(position);
        } else if seen >= output.count as usize {
            self.partial.remove(&position);
            self.complete.insert(position);
        }
    }

    /// `at` is the time of a letter or a replay in milliseconds. One from before a reset does not count.
    fn letters_of(&mut self, position: Position, at: i64) -> Option<&mut Letters> {
        self.before.get(&position.partition).filter(|progress| at >= progress.epoch)?;
        Some(self.letters.entry(position).or_default())
    }

    pub fn add_letter(&mut self, position: Position, at: i64) {
        if let Some(letters) = self.letters_of(position, at) {
            letters.written += 1;
        }
    }

    pub fn add_replay(&mut self, position: Position, at: i64, is_waiting: bool) {
        if let Some(letters) = self.letters_of(position, at) {
            letters.replayed += 1;
            letters.is_replay_waiting |= is_waiting;
        }
    }

    /// Call this after all outputs, letters and replays.
    pub fn add_input(&mut self, position @ Position { partition, offset }: Position, staged_at: i64) {
        let audit = &mut self.audit;
        audit.inputs += 1;
        let Some(progress) = self.before.get(&partition) else { return audit.waiting += 1 };
        let letters = self.letters.get(&position).copied().unwrap_or_default();
        let is_complete = self.complete.contains(position);
        let results = letters.written + u32::from(is_complete);
        let is_verifiable = staged_at >= self.verifiable_from;
        let is_still_unfinished = self.after.get(&partition).is_some_and(|after| after.log.is_unfinished(offset));

        if offset < progress.since {
            audit.before_start += 1;
        } else if self.duplicated.contains(&position) || results > 1 + letters.replayed {
            audit.add_flaw(StageFlaw::Duplicated, 1, &[position]);
        } else if is_still_unfinished && results > letters.replayed {
            audit.add_flaw(StageFlaw::Unmarked, 1, &[position]);
        } else if progress.log.is_unfinished(offset) || letters.is_replay_waiting {
            audit.waiting += 1;
        } else if is_complete {
            audit.done += 1;
        } else if letters.written > letters.replayed {
            audit.set_aside += 1;
        } else if !is_verifiable {
            audit.unverifiable += 1;
        } else if self.partial.contains_key(&position) {
            audit.add_flaw(StageFlaw::Incomplete, 1, &[position]);
        } else if letters.replayed > 0 {
            audit.done += 1;
            audit.without_output += 1;
        } else {
            let without_result = self.without_result.entry(partition).or_default();
            without_result.count += 1;
            if without_result.first.len() < MAX_NAMED {
                without_result.first.push(position);
            }
        }
    }

    pub fn finish(mut self) -> StageAudit {
        for (partition, WithoutResult { count, first }) in self.without_result {
            let explained = count.min(self.before[&partition].without_output);
            self.audit.done += explained;
            self.audit.without_output += explained;
            if count > explained {
                self.audit.add_flaw(StageFlaw::Lost, count - explained, &first);
            }
        }
        self.audit
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::stage::LogProgress;

    use super::*;

    /// A stage that began at offset 1 and has finished the offsets below 5, one of them with no output.
    fn tally() -> Tally {
        let progress = StageProgress { epoch: 7, since: 1, without_output: 1, log: LogProgress::at(5) };
        Tally::new([(0, progress)].into_iter().collect())
    }

    fn at(offset: i64) -> Position {
        Position { partition: 0, offset }
    }

    fn output(offset: i64, index: u32, count: u32) -> StageOutput<'static> {
        StageOutput { group: "g", epoch: 7, partition: 0, offset, index, count }
    }

    fn audit(outputs: &[StageOutput<'_>], more: impl FnOnce(&mut Tally)) -> StageAudit {
        let mut tally = tally();
        tally.add_letter(at(3), 8);
        for output in outputs {
            tally.add_output(output);
        }
        more(&mut tally);
        for offset in 0..6 {
            tally.add_input(at(offset), 100);
        }
        tally.finish()
    }

    const WHOLE: fn() -> Vec<StageOutput<'static>> = || vec![output(1, 0, 2), output(2, 0, 1), output(1, 1, 2)];

    fn flaws(more_outputs: &[StageOutput<'static>]) -> Vec<StageFlaw> {
        audit(&[WHOLE(), more_outputs.into()].concat(), |_| {}).flaws.into_keys().collect()
    }

    #[test]
    fn each_input_is_in_one_count() {
        let found = audit(&WHOLE(), |_| {});
        assert!(found.balances());
        assert_eq!(
            [found.before_start, found.done, found.without_output, found.set_aside, found.waiting],
            [1, 3, 1, 1, 1]
        );
    }

    #[test]
    fn each_flaw_is_found() {
        assert_eq!(flaws(&[output(2, 0, 1)]), [StageFlaw::Duplicated]);
        assert_eq!(flaws(&[output(3, 0, 1)]), [StageFlaw::Duplicated], "it has a letter too");
        assert_eq!(flaws(&[output(4, 1, 2)]), [StageFlaw::Incomplete]);
        assert_eq!(flaws(&[output(5, 0, 1)]), [StageFlaw::Unmarked]);
        let lost = audit(&[output(2, 0, 1)], |_| {});
        assert_eq!(
            lost.discrepancies,
            [StageDiscrepancy { flaw: StageFlaw::Lost, count: 1, inputs: vec!["0/1".into(), "0/4".into()] }]
        );
    }

    #[test]
    fn a_replay_allows_one_more_run_and_a_reset_begins_anew() {
        let replayed = audit(&[WHOLE(), vec![output(3, 0, 1)]].concat(), |tally| tally.add_replay(at(3), 9, false));
        assert_eq!((replayed.balances(), replayed.done), (true, 4));
        assert_eq!(audit(&WHOLE(), |tally| tally.add_replay(at(3), 9, true)).waiting, 2);
        assert_eq!(flaws(&[StageOutput { epoch: 6, ..output(2, 0, 1) }]), []);
    }

    #[test]
    fn inputs_whose_results_may_have_expired_are_not_called_lost() {
        let found = audit(&[], |tally| tally.verifiable_from = 101);
        assert_eq!((found.balances(), found.unverifiable), (true, 3));
    }
}
