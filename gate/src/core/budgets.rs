//! A worker's check of accepted drops against its route's budgets.
//!
//! A drop is refused only for drops that are committed, or that commit together with the refusal.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use dropgate_config::Budget;
use dropgate_records::RecordView;
use dropgate_schemas::{Code, Violation};
use parking_lot::Mutex;

use super::budget_counts::{BudgetCounts, Charge, Nearby};

/// The committed drops of one lane, which all of a gate's workers share.
#[derive(Clone, Default)]
pub(crate) struct SharedBudgets {
    /// Keyed, so that no producer can find a value that counts as another's.
    hasher: RandomState,
    committed: Arc<Mutex<Counted>>,
}

#[derive(Default)]
struct Counted {
    counts: BudgetCounts,
    /// By partition: the offset of the last drop that was counted.
    last_offsets: BTreeMap<i32, i64>,
}

/// What a drop takes from the budgets if it is accepted.
pub(super) struct Charges(Vec<Charge>);

pub(super) struct Budgets {
    budgets: Vec<Budget>,
    shared: SharedBudgets,
    /// The drops of the open transaction.
    uncommitted: Counted,
}

impl Budgets {
    pub fn new(budgets: Vec<Budget>, shared: SharedBudgets) -> Self {
        Self { budgets, shared, uncommitted: Counted::default() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.budgets.is_empty()
    }

    /// Checks a drop. `values` has its stamp's value for each budget, and a budget does not count a drop that has none.
    pub fn check<'d>(
        &mut self,
        record: &impl RecordView,
        values: impl Iterator<Item = Option<&'d [u8]>>,
    ) -> Result<Charges, Violation> {
        let mut charges = Vec::new();
        // Such a record has no time. All of them would fall into one window that never ends.
        if record.timestamp() <= 0 {
            return Ok(Charges(charges));
        }
        let mut committed = self.shared.committed.lock();
        // The group's offsets have gone back, so the counts may hold drops that are about to be judged again.
        if committed.last_offsets.get(&record.partition()).is_some_and(|last| record.offset() <= *last) {
            *committed = Counted::default();
        }
        for (index, (budget, value)) in self.budgets.iter().zip(values).enumerate() {
            let Some(value) = value else { continue };
            let hash = self.shared.hasher.hash_one((index, value));
            let charge = Charge::new(hash, record.timestamp() as u64, budget.window);
            let mut nearby = Nearby::new(charge);
            committed.counts.collect(&mut nearby);
            self.uncommitted.counts.collect(&mut nearby);
            if nearby.fullest_window() >= u64::from(budget.drops) {
                drop(committed);
                return Err(over_budget(budget));
            }
            charges.push(charge);
        }
        Ok(Charges(charges))
    }

    /// Counts an accepted drop that has joined the open transaction.
    pub fn add(&mut self, record: &impl RecordView, Charges(charges): &Charges) {
        self.uncommitted.last_offsets.insert(record.partition(), record.offset());
        for charge in charges {
            self.uncommitted.counts.add(*charge);
        }
    }

    pub fn on_committed(&mut self) {
        let Counted { counts, last_offsets } = std::mem::take(&mut self.uncommitted);
        if !last_offsets.is_empty() {
            let mut committed = self.shared.committed.lock();
            committed.counts.add_all(counts);
            committed.last_offsets.extend(last_offsets);
        }
    }

    /// Forgets the drops of a transaction that is not known to have committed.
    pub fn on_aborted(&mut self) {
        self.uncommitted = Counted::default();
    }
}

fn over_budget(budget: &Budget) -> Violation {
    let Budget { per, drops, .. } = budget;
    let message = format!("has used up its budget, which is {drops} in {} for each `{per}`", budget.window_text());
    Violation::new(Code::OverBudget, format!("/stamp/{per}"), message)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use dropgate_records::OwnedRecord;

    use super::*;

    const NOW: i64 = 1_790_000_000_000;

    /// A worker on one partition, with budgets of two drops for each run and three for each agent.
    struct Worker {
        budgets: Budgets,
        next: OwnedRecord,
    }

    impl Worker {
        fn new(shared: &SharedBudgets, partition: i32) -> Self {
            let budget = |per: &str, drops| Budget { per: per.into(), drops, window: Duration::from_hours(1) };
            Self {
                budgets: Budgets::new(vec![budget("run_id", 2), budget("agent", 3)], shared.clone()),
                next: OwnedRecord { partition, timestamp: NOW, ..OwnedRecord::default() },
            }
        }

        fn offer(&mut self, values: [Option<&str>; 2]) -> Result<(), Violation> {
            self.next.offset += 1;
            let charges = self.budgets.check(&self.next, values.into_iter().map(|value| value.map(str::as_bytes)))?;
            self.budgets.add(&self.next, &charges);
            Ok(())
        }

        fn accepted_of_five(&mut self, run: Option<&str>) -> usize {
            (0..5).filter(|_| self.offer([run, None]).is_ok()).count()
        }
    }

    #[test]
    fn a_drop_that_one_budget_refuses_takes_nothing_from_another() {
        let mut worker = Worker::new(&SharedBudgets::default(), 0);
        let results = ["a", "a", "a", "b", "c"].map(|run| worker.offer([Some(run), Some("a")]).err());
        let paths = results.each_ref().map(|result| result.as_ref().map(|violation| violation.path.as_str()));
        assert_eq!(paths, [None, None, Some("/stamp/run_id"), None, Some("/stamp/agent")]);
        assert_eq!(results[2].as_ref().unwrap().message, "has used up its budget, which is 2 in 1h for each `run_id`");
    }

    #[test]
    fn only_committed_drops_count_for_other_workers_and_aborted_ones_for_none() {
        let shared = SharedBudgets::default();
        let mut first = Worker::new(&shared, 0);
        let mut second = Worker::new(&shared, 1);
        assert_eq!(first.accepted_of_five(Some("a")), 2);
        assert_eq!(second.accepted_of_five(Some("a")), 2, "the first's may yet abort");
        first.budgets.on_aborted();
        second.budgets.on_aborted();
        assert_eq!(first.accepted_of_five(Some("a")), 2);
        first.budgets.on_committed();
        assert_eq!(second.accepted_of_five(Some("a")), 0);
        second.next.timestamp += 3_600_000;
        assert_eq!(second.accepted_of_five(Some("a")), 2);
    }

    #[test]
    fn drops_that_are_judged_again_after_their_commit_do_not_count_against_themselves() {
        let mut worker = Worker::new(&SharedBudgets::default(), 0);
        for _ in 0..2 {
            worker.next.offset = 0;
            assert_eq!(worker.accepted_of_five(Some("a")), 2);
            worker.budgets.on_committed();
        }
    }

    #[test]
    fn a_drop_with_no_value_or_no_time_is_not_counted() {
        let mut worker = Worker::new(&SharedBudgets::default(), 0);
        assert_eq!(worker.accepted_of_five(None), 5);
        worker.next.timestamp = -1;
        assert_eq!(worker.accepted_of_five(Some("a")), 5);
    }
}
