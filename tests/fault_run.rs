//! The short fault run. It is a program of its own, so that its five servers have the machine to themselves.

use dropgate_testkit::{Fault, FaultRun};

#[test]
fn one_fault_of_each_kind_on_three_brokers_loses_and_doubles_nothing() {
    let findings = FaultRun { seed: 1, records: 60_000, documents: 2_000, faults: Fault::KINDS }
        .run(env!("CARGO_BIN_EXE_dropgate").as_ref());
    assert!(findings.flaws.0.is_empty(), "{:?}", findings.flaws);
    assert!(findings.totals.replayed > 60_000 / 53 && findings.totals.told[0] > 0, "{:?}", findings.totals);
    assert!(findings.pipeline.drops.is_sorted_by(|inputs, outputs| inputs < outputs), "{:?}", findings.pipeline);
    let keyed = &findings.totals.keyed;
    assert!(keyed.duplicates_across_versions > 0 && keyed.conflicts > 0, "{keyed:?}");
    assert!(findings.flaws_without_transactions.count("doubled") > 0, "the check cannot fail");
}
