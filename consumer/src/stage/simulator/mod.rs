//! Members of one stage against a model of Kafka, with seeded crashes, rebalances, lost commits and outages.
//!
//! Checkpoints go through their stored form, and only the group's generation fences a member, as in Kafka.

mod checks;
mod cluster;
mod coverage;
mod member;
mod world;

use coverage::Coverage;
use world::World;

const SEEDS: u64 = 400;

#[test]
fn each_input_counts_once_and_in_order_under_any_faults() {
    let mut seen = Coverage::default();
    for seed in 0..SEEDS {
        World::new(seed).run(&mut seen).unwrap_or_else(|flaw| panic!("seed {seed}: {flaw}"));
    }
    let Coverage { kills, crash_letters, fenced_commits, commits_in_doubt, pauses, outages, replays } = seen;
    let counts = [kills, crash_letters, fenced_commits, commits_in_doubt, pauses, outages, replays];
    assert!(counts.iter().all(|count| *count >= 20), "{seen:?}");
}
