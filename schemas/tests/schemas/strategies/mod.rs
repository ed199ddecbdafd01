//! The proptest strategies for schemas, datums and rules, and the runner for properties.

pub mod datums;
pub mod rules;
pub mod schemas;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRunner};

/// Checks `property` on `cases` values, and panics with the smallest failing value that it can find.
///
/// The seed is fixed, so every run is the same. Set `PROPTEST_RNG_SEED` to try another.
pub fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let defaults = ProptestConfig::default();
    let rng_seed = match defaults.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        chosen => chosen,
    };
    let config = ProptestConfig {
        cases,
        rng_seed,
        // The default, ChaCha, is slow in a build without optimization.
        rng_algorithm: RngAlgorithm::XorShift,
        failure_persistence: None,
        // Each simpler schema needs fresh datums and rules, so shrinking takes far more steps than the default allows.
        max_shrink_iters: 1_000_000,
        max_shrink_time: 60_000,
        ..defaults
    };
    if let Err(error) = TestRunner::new(config).run(&strategy, property) {
        panic!("{error}");
    }
}
