use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use rand::rngs::SmallRng;

use super::cluster::Coverage;
use super::plan::{FaultRates, Loss, Plan};
use super::world;

/// Runs the seeds on all cores, and gives the coverage of each. It fails with the seeds that break a promise.
fn run(seeds: Range<u64>, make_plan: impl Fn(&mut SmallRng) -> Plan + Sync) -> Vec<Coverage> {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let run_share = |first: usize| {
        let mut coverage = Vec::new();
        for seed in seeds.clone().skip(first).step_by(threads) {
            coverage.push(catch_unwind(AssertUnwindSafe(|| world::run(seed, &make_plan, false))).map_err(|_| seed)?);
        }
        Ok::<_, u64>(coverage)
    };
    let shares = thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|first| scope.spawn(move || run_share(first))));
        Vec::from_iter(running.into_iter().map(|share| share.join().unwrap()))
    });
    if let Some(seed) = shares.iter().filter_map(|share| share.as_ref().err()).min() {
        panic!("the seed {seed} fails; run this test with DROPGATE_SEED={seed} and --nocapture for its trace");
    }
    shares.into_iter().flatten().flatten().collect()
}

/// The same, after tracing the seed that `DROPGATE_SEED` names.
fn simulate(seeds: Range<u64>, make_plan: impl Fn(&mut SmallRng) -> Plan + Sync) -> Vec<Coverage> {
    if let Ok(seed) = std::env::var("DROPGATE_SEED") {
        world::run(seed.parse().expect("DROPGATE_SEED is a number"), &make_plan, true);
    }
    run(seeds, make_plan)
}

/// The number of runs in which something happened.
fn runs_with(coverage: &[Coverage], count: impl Fn(&Coverage) -> u64) -> usize {
    coverage.iter().filter(|run| count(run) > 0).count()
}

#[test]
fn every_seed_is_exactly_once_and_in_order() {
    let coverage = simulate(0..10_000, Plan::random);
    for (path, runs) in [
        ("a refused batch", runs_with(&coverage, |run| run.refused_batches)),
        ("a truncated letter", runs_with(&coverage, |run| run.truncated_letters)),
        ("a commit after a rebalance", runs_with(&coverage, |run| run.stale_commits)),
        ("a fenced producer", runs_with(&coverage, |run| run.fenced_calls)),
        ("lost markers", runs_with(&coverage, |run| run.lost_markers)),
        ("copies after a doubtful commit", runs_with(&coverage, |run| run.copies_found)),
        ("a replaced worker", runs_with(&coverage, |run| run.replaced_workers)),
        ("a question where to start", runs_with(&coverage, |run| run.questions)),
        ("a partition without an owner", runs_with(&coverage, |run| run.rejoins)),
        ("a duplicate", runs_with(&coverage, |run| run.duplicates)),
        ("a key with another body", runs_with(&coverage, |run| run.reused_keys)),
        ("a drop over its budget", runs_with(&coverage, |run| run.over_budget)),
        ("two gates that claim one key", runs_with(&coverage, |run| run.lost_claims)),
    ] {
        println!("{runs} runs had {path}");
        assert!(runs >= 100, "only {runs} runs had {path}");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let outcome = || format!("{:?}", run(0..50, Plan::random));
    assert_eq!(outcome(), outcome());
}

#[test]
fn bisection_finds_the_record_that_a_broker_refuses_in_a_batch() {
    let plan = Plan { has_large_records: true, is_sink_small: true, are_limits_visible: false, ..Plan::calm() };
    let coverage = simulate(0..100, |_| plan.clone());
    assert!(runs_with(&coverage, |run| run.refused_batches) > 80);
}

#[test]
fn a_refusal_that_the_settings_show_costs_no_other_record_its_batch() {
    let plan = Plan { has_large_records: true, is_sink_small: true, is_dead_topic_small: true, ..Plan::calm() };
    let coverage = simulate(0..100, |_| plan.clone());
    assert!(runs_with(&coverage, |run| run.truncated_letters) > 80);
    assert_eq!(runs_with(&coverage, |run| run.refused_batches + run.problems), 0);
}

#[test]
fn the_watchdog_replaces_a_worker_whose_call_hangs_and_no_other() {
    let plan = Plan { rates: FaultRates { hang: 0.05, ..FaultRates::default() }, ..Plan::calm() };
    assert!(runs_with(&simulate(0..100, |_| plan.clone()), |run| run.replaced_workers) > 80);
    assert_eq!(runs_with(&simulate(0..100, |_| Plan::calm()), |run| run.replaced_workers), 0);
}

#[test]
fn one_gate_lets_no_more_than_the_budget_pass() {
    let plan = Plan { keyed_share: 0.8, budget: Some(1), ..Plan::calm() };
    let coverage = simulate(0..100, |_| plan.clone());
    assert!(runs_with(&coverage, |run| run.over_budget) > 80);
    assert_eq!(runs_with(&coverage, |run| run.passed_beyond_budget), 0);
}

#[test]
fn a_rebalance_is_not_reported_as_a_problem() {
    let plan = Plan { gates: 2, rates: FaultRates { rebalance: 0.01, ..FaultRates::default() }, ..Plan::calm() };
    let coverage = simulate(0..100, |_| plan.clone());
    assert!(runs_with(&coverage, |run| run.stale_commits) > 30);
    assert_eq!(runs_with(&coverage, |run| run.problems), 0);
}

#[test]
fn the_gate_asks_where_to_start_after_a_loss_and_resumes_exactly() {
    for (loss, min_runs) in [(Loss::Offsets, 90), (Loss::Topic, 90), (Loss::Records, 1)] {
        let coverage = simulate(0..100, |_| Plan { gates: 2, loss: Some(loss), ..Plan::calm() });
        assert!(runs_with(&coverage, |run| run.questions) >= min_runs, "{loss:?}");
    }
}
