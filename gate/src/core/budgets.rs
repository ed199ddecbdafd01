//! A worker's check of accepted drops against its route's budgets.
//!
//! A drop is refused only for drops that are committed, or that commit together with the refusal.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use dropgate_config::Budget;
use dropgate_schemas::{Code, Violation};
use parking_lot::Mutex;

use super::budget_counts::{BudgetCounts, Charge, Nearby};

/// The committed drops of one route, which all of a gate's workers share.
#[derive(Clone, Default)]
pub(crate) struct SharedBudgets {
    /// Keyed, so that no producer can find a value that counts as another's.
    hasher: RandomState,
    committed: Arc<Mutex<BudgetCounts>>,
}

/// What a drop takes from the budgets if it is accepted.
pub(super) struct Charges(Vec<Charge>);

pub(super) struct Budgets {
    budgets: Vec<Budget>,
    shared: SharedBudgets,
    /// The drops of the open transaction.
    uncommitted: BudgetCounts,
}

impl Budgets {
    pub fn new(budgets: Vec<Budget>, shared: SharedBudgets) -> Self {
        Self { budgets, shared, uncommitted: BudgetCounts::default() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.budgets.is_empty()
    }

    /// Checks a drop. `values` has its stamp's value for each budget, and a budget does not count a drop that has none.
    pub fn check<'d>(&mut self, values: impl Iterator<Item = Option<&'d [u8]>>, staged_at: i64) -> Result<Charges, Violation> {
        let mut charges = Vec::new();
        // Such a record has no time. All of them would fall into one window that never ends.
        if staged_at <= 0 {
            return Ok(Charges(charges));
        }
        for (index, (budget, value)) in self.budgets.iter().zip(values).enumerate() {
            let Some(value) = value else { continue };
            let charge = Charge::new(self.shared.hasher.hash_one((index, value)), staged_at as u64, budget.window);
            let mut nearby = Nearby::new(charge);
            self.shared.committed.lock().collect(&mut nearby);
            self.uncommitted.collect(&mut nearby);
            if nearby.fullest_window() >= u64::from(budget.drops) {
                return Err(over_budget(budget));
            }
            charges.push(charge);
        }
        Ok(Charges(charges))
    }

    /// Counts an accepted drop that has joined the open transaction.
    pub fn add(&mut self, Charges(charges): &Charges) {
        for charge in charges {
            self.uncommitted.add(*charge);
        }
    }

    pub fn on_committed(&mut self) {
        if !self.is_empty() {
            self.shared.committed.lock().add_all(std::mem::take(&mut self.uncommitted));
        }
    }

    /// Forgets the drops of a transaction that is not known to have committed.
    pub fn on_aborted(&mut self) {
        self.uncommitted = BudgetCounts::default();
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

    use super::*;

    const NOW: i64 = 1_790_000_000_000;

    /// A worker's budgets: two drops for each run, and three for each agent.
    fn worker(shared: &SharedBudgets) -> Budgets {
        let budget = |per: &str, drops| Budget { per: per.into(), drops, window: Duration::from_hours(1) };
        Budgets::new(vec![budget("run_id", 2), budget("agent", 3)], shared.clone())
    }

    fn offer(budgets: &mut Budgets, values: [Option<&str>; 2], staged_at: i64) -> Result<(), Violation> {
        let charges = budgets.check(values.into_iter().map(|value| value.map(str::as_bytes)), staged_at)?;
        budgets.add(&charges);
        Ok(())
    }

    fn accepted_of_five(budgets: &mut Budgets, run: Option<&str>, staged_at: i64) -> usize {
        (0..5).filter(|_| offer(budgets, [run, None], staged_at).is_ok()).count()
    }

    #[test]
    fn a_drop_that_one_budget_refuses_takes_nothing_from_another() {
        let mut budgets = worker(&SharedBudgets::default());
        let results = ["a", "a", "a", "b", "c"].map(|run| offer(&mut budgets, [Some(run), Some("a")], NOW));
        let paths = results.each_ref().map(|result| result.as_ref().err().map(|violation| violation.path.as_str()));
        assert_eq!(paths, [None, None, Some("/stamp/run_id"), None, Some("/stamp/agent")]);
        assert_eq!(results[2].as_ref().unwrap_err().message, "has used up its budget, which is 2 in 1h for each `run_id`");
    }

    #[test]
    fn only_committed_drops_count_for_other_workers_and_aborted_ones_for_none() {
        let shared = SharedBudgets::default();
        let mut first = worker(&shared);
        let mut second = worker(&shared);
        assert_eq!(accepted_of_five(&mut first, Some("a"), NOW), 2);
        assert_eq!(accepted_of_five(&mut second, Some("a"), NOW), 2, "the first's may yet abort");
        first.on_aborted();
        second.on_aborted();
        assert_eq!(accepted_of_five(&mut first, Some("a"), NOW), 2);
        first.on_committed();
        assert_eq!(accepted_of_five(&mut second, Some("a"), NOW), 0);
        assert_eq!(accepted_of_five(&mut second, Some("a"), NOW + 3_600_000), 2);
    }

    #[test]
    fn a_drop_with_no_value_or_no_time_is_not_counted() {
        let mut budgets = worker(&SharedBudgets::default());
        assert_eq!(accepted_of_five(&mut budgets, None, NOW), 5);
        assert_eq!(accepted_of_five(&mut budgets, Some("a"), -1), 5);
    }
}
