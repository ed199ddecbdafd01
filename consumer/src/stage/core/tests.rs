//! The cases that the simulator's final checks cannot see: what runs when, and what is held.

use std::sync::Arc;
use std::time::Duration;

use dropgate_records::stage::Checkpoint;
use dropgate_schemas::Code;

use super::*;

/// An engine with one partition, whose inputs are their offsets.
struct Rig {
    engine: Engine<i64, ()>,
    now: Time,
    stored: Option<Checkpoint>,
    done: Vec<i64>,
    letters: Vec<(i64, Code)>,
}

impl Rig {
    fn new(concurrency: usize) -> Self {
        let engine = Engine::new(Settings { concurrency, ..Settings::default() }, Bounds::default());
        let mut rig = Self { engine, now: Time::ZERO, stored: None, done: Vec::new(), letters: Vec::new() };
        rig.assign(0);
        rig
    }

    fn assign(&mut self, first_stored: i64) -> crate::position::StartPosition {
        let partition =
            AssignedPartition { partition: 0, committed: self.stored.clone(), stored: first_stored..1 << 40 };
        let start = self.engine.assign(Assignment { partitions: vec![partition], topics: Topics::default(), epoch: 1 });
        self.commit();
        start.into_iter().next().unwrap().1
    }

    fn arrive(&mut self, offsets: impl IntoIterator<Item = i64>, key: impl Fn(i64) -> i64) {
        for offset in offsets {
            let content = Content::Drop { input: Arc::new(offset), key: Some(key(offset) as u64) };
            let position = Position { partition: 0, source: Source::Sink, offset };
            self.engine.arrive(Arrival { position, size: 200, identity: None, content });
        }
    }

    fn start_all(&mut self) -> Vec<Task<i64>> {
        std::iter::from_fn(|| self.engine.next_task(self.now)).collect()
    }

    fn succeed(&mut self, task: &Task<i64>) {
        self.engine.finish(task.id, HandlerEnding::Done { outputs: vec![()], bytes: 1 }, self.now);
    }

    fn commit(&mut self) {
        self.engine.commit_due_at();
        let Some(commit) = self.engine.plan_commit(self.now) else { return };
        for finished in commit.finished {
            match &*finished.outcome {
                Outcome::Done(_) => self.done.push(*finished.input),
                Outcome::SetAside { failure, .. } => self.letters.push((*finished.input, failure.code)),
            }
        }
        self.stored = Some(commit.checkpoints[0].1.clone());
        self.engine.committed(self.now);
    }

    /// Runs for so many seconds, and gives the number of runs. `ending` is `None` for a success.
    fn run(&mut self, seconds: u64, mut ending: impl FnMut(&Task<i64>) -> Option<HandlerEnding<()>>) -> usize {
        let mut runs = 0;
        for _ in 0..seconds * 20 {
            self.now += Duration::from_millis(50);
            self.engine.tick(self.now);
            for task in self.start_all() {
                runs += 1;
                match ending(&task) {
                    Some(ending) => self.engine.finish(task.id, ending, self.now),
                    None => self.succeed(&task),
                }
            }
            self.commit();
        }
        runs
    }
}

fn failing(code: Code) -> Option<HandlerEnding<()>> {
    Some(HandlerEnding::Failed(Failure::new(code, "")))
}

fn inputs(tasks: &[Task<i64>]) -> Vec<i64> {
    tasks.iter().map(|task| *task.input).collect()
}

#[test]
fn one_partition_fills_all_handlers_and_a_slow_drop_holds_back_only_its_key() {
    let mut rig = Rig::new(2000);
    rig.arrive(0..2002, |offset| if offset == 2 { 0 } else { offset });
    let tasks = rig.start_all();
    assert_eq!(tasks.len(), 2000);
    for task in &tasks[1..] {
        rig.succeed(task);
    }
    assert_eq!(inputs(&rig.start_all()), [2001]);
    rig.commit();
    assert_eq!((rig.done.len(), rig.stored.as_ref().unwrap().offset), (1999, 0));

    let mut next =
        Rig { stored: rig.stored.clone(), engine: Engine::new(Settings::default(), Bounds::default()), ..rig };
    next.assign(0);
    next.arrive(0..2002, |offset| offset);
    assert!(next.start_all().is_empty(), "after a crash nothing runs before a commit has named it");
    next.commit();
    assert_eq!(inputs(&next.start_all()), [0, 2, 2001]);
}

#[test]
fn a_checkpoint_fits_kafkas_limit_however_many_drops_wait() {
    let mut rig = Rig::new(2);
    let offsets = (0..20_000).map(|index| (1 << 35) + 40 * index);
    rig.arrive(offsets, |offset| if offset % 80 == 8 { 0 } else { offset });
    let slow = rig.start_all().remove(0);
    assert_eq!(*slow.input % 80, 48);
    let _other_slow = rig.start_all();
    rig.succeed(&slow);
    while let [task] = &rig.start_all()[..] {
        rig.succeed(task);
    }
    rig.commit();
    let length = rig.stored.as_ref().unwrap().metadata().len();
    assert!((3000..3500).contains(&length), "{length}");
}

#[test]
fn a_partition_behind_a_slow_key_is_paused_and_resumed_where_it_was() {
    let mut rig = Rig::new(8);
    rig.engine.bounds.held_bytes = 100_000;
    rig.arrive(0..100, |_| 0);
    assert_eq!(rig.engine.next_flow_change(), Some(Flow::Pause { partition: 0 }));
    rig.run(1, |_| None);
    assert_eq!(rig.engine.next_flow_change(), None);
    rig.run(2, |_| None);
    assert_eq!(rig.engine.next_flow_change(), Some(Flow::Resume { partition: 0, offset: 100 }));
}

#[test]
fn fetching_stops_while_enough_drops_could_start() {
    let mut rig = Rig::new(8);
    rig.arrive(0..4095, |offset| offset);
    assert!(rig.engine.wants_records());
    rig.arrive([4095], |offset| offset);
    assert!(!rig.engine.wants_records());
}

#[test]
fn handlers_outlive_a_rebalance_that_gives_their_partition_back() {
    let mut rig = Rig::new(8);
    rig.arrive(0..2, |offset| offset);
    let tasks = rig.start_all();
    rig.engine.begin_release();
    rig.commit();
    assert_eq!(rig.stored.as_ref().unwrap().sink_progress().running, None);
    rig.engine.suspend();
    assert_eq!(rig.assign(0).fetch_from, 2);
    rig.succeed(&tasks[0]);
    rig.commit();
    assert_eq!(rig.done, [0]);

    rig.engine.suspend();
    rig.stored = Some(Checkpoint::parse(2, ""));
    rig.assign(0);
    assert_eq!(rig.engine.take_cancelled(), [tasks[1].id]);
}

#[test]
fn a_lone_bad_drop_is_set_aside_after_its_attempts_and_sees_its_last_failure() {
    let mut rig = Rig::new(8);
    rig.arrive(0..2, |_| 0);
    let mut seen = Vec::new();
    rig.run(10, |task| {
        seen.push((*task.input, task.attempt, task.last_failure.is_some()));
        failing(Code::HandlerFailed).filter(|_| *task.input == 0)
    });
    assert_eq!(seen, [(0, 1, false), (0, 2, true), (0, 3, true), (1, 1, false)]);
    assert_eq!((rig.letters, rig.done), (vec![(0, Code::HandlerFailed)], vec![1]));
}

#[test]
fn an_outage_is_only_probed_and_makes_no_letter_even_with_one_attempt() {
    let mut rig = Rig::new(64);
    rig.engine.settings.attempts = 1;
    rig.arrive(0..1000, |offset| offset);
    let runs = rig.run(600, |_| failing(Code::HandlerFailed));
    assert!(rig.engine.is_in_outage() && runs < 64 + 310, "{runs}");
    rig.run(10, |task| failing(Code::HandlerFailed).filter(|_| *task.input == 7));
    assert_eq!((rig.letters, rig.done.len()), (vec![(7, Code::HandlerFailed)], 999));
}

#[test]
fn a_transient_error_counts_against_a_lone_drop_only_while_others_succeed() {
    let mut rig = Rig::new(8);
    let fails_on_first = |task: &Task<i64>| {
        let failure = Failure { is_transient: true, ..Failure::new(Code::HandlerFailed, "") };
        (*task.input == 0).then_some(HandlerEnding::Failed(failure))
    };
    rig.arrive([0], |offset| offset);
    assert!(rig.run(600, fails_on_first) < 20 && rig.letters.is_empty());
    for offset in 1..10 {
        rig.arrive([offset], |offset| offset);
        rig.run(30, fails_on_first);
    }
    assert_eq!(rig.letters, [(0, Code::HandlerFailed)]);
}

#[test]
fn a_long_row_of_bad_drops_does_not_hold_up_the_good_ones_behind_it() {
    let mut rig = Rig::new(64);
    rig.arrive(0..1000, |offset| offset);
    rig.run(120, |task| failing(Code::HandlerFailed).filter(|_| *task.input < 500));
    assert_eq!((rig.letters.len(), rig.done.len()), (500, 500));
}

#[test]
fn a_handler_that_always_needs_a_second_attempt_gets_on() {
    let violation = dropgate_schemas::Violation::new(Code::InvalidValue, "", "");
    for (violations, seconds) in [(vec![violation], 3), (Vec::new(), 120)] {
        let mut rig = Rig::new(64);
        rig.arrive(0..1000, |offset| offset);
        let mut failed = std::collections::HashSet::new();
        let failure = || HandlerEnding::Failed(Failure::of_refusal(violations.clone(), String::new()));
        rig.run(seconds, |task| failed.insert(*task.input).then(failure));
        assert_eq!((rig.letters.len(), rig.done.len()), (0, 1000));
    }
}

#[test]
fn asking_for_a_later_run_uses_no_attempt() {
    let mut rig = Rig::new(8);
    rig.arrive([0], |offset| offset);
    let runs = rig.run(100, |task| (task.attempt == 1).then_some(HandlerEnding::RetryLater(Duration::from_secs(10))));
    assert_eq!((runs, rig.letters.len(), rig.done.len()), (10, 0, 0));
}

#[test]
fn only_the_drop_that_kills_a_handlers_own_process_is_set_aside() {
    let mut rig = Rig::new(8);
    rig.arrive(0..4, |offset| offset);
    for _ in 0..400 {
        rig.now += Duration::from_millis(50);
        rig.engine.tick(rig.now);
        let tasks = rig.start_all();
        for task in &tasks {
            match failing(Code::HandlerCrashed).filter(|_| inputs(&tasks).contains(&2)) {
                Some(crash) => rig.engine.finish(task.id, crash, rig.now),
                None => rig.succeed(task),
            }
        }
        rig.commit();
    }
    assert_eq!((rig.letters, rig.done), (vec![(2, Code::HandlerCrashed)], vec![0, 1, 3]));
}

#[test]
fn a_stop_lets_handlers_finish_within_the_grace_and_blames_none_for_the_rest() {
    let mut rig = Rig::new(2);
    rig.arrive(0..3, |offset| offset);
    let tasks = rig.start_all();
    rig.engine.stop(rig.now);
    rig.succeed(&tasks[1]);
    assert!(rig.start_all().is_empty() && !rig.engine.is_closing());
    rig.run(20, |_| None);
    assert!(rig.engine.is_closing());
    assert_eq!(rig.engine.take_cancelled(), [tasks[0].id]);
    let progress = rig.stored.unwrap().sink_progress();
    assert_eq!((rig.done, progress.pending.0, progress.running), (vec![1], vec![0], None));
}

#[test]
fn deleted_records_are_named_and_their_last_offset_stays_unfinished() {
    let mut rig = Rig::new(8);
    rig.engine.suspend();
    assert_eq!(rig.assign(50).deleted, 0..50);
    assert_eq!(rig.stored.unwrap().offset, 49);
}
