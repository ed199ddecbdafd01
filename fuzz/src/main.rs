//! Runs the target that `FUZZ_TARGET` names under libFuzzer.

#![no_main]

use std::sync::LazyLock;

use dropgate_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("run this through scripts/fuzz");
    TARGETS.iter().find(|target| target.name == name).expect("the name of a target")
});

libfuzzer_sys::fuzz_target!(
    init: {
        // libFuzzer's hook aborts on any panic, even on one in the interpreter that the judge catches.
        drop(std::panic::take_hook());
        let corpus = std::env::args().next_back().expect("the corpus folder");
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            std::fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
        }
    },
    |input: &[u8]| (TARGET.check)(input)
);
