//! The fault run at full size.

use std::time::Duration;

use dropgate_testkit::{Fault, FaultRun, Findings};

use crate::{number_from, spread, target};

pub fn run() {
    let seed = number_from("BENCH_SEED", 1) as u64;
    let faults = number_from("BENCH_FAULTS", 200);
    let Findings { totals, pipeline, flaws, flaws_without_transactions, recoveries } =
        FaultRun { seed, records: 50_000 * faults, documents: 100_000, faults }.run(&crate::dropgate());
    let seconds = |fault: &Fault| spread(recoveries[fault].iter().map(Duration::as_secs_f64));
    println!("| fault | times | seconds until all partitions flow |\n| --- | --- | --- |");
    for (fault, times) in &recoveries {
        let [median, min, max] = seconds(fault);
        println!("| {fault:?} | {} | {median:.1} ({min:.1}-{max:.1}) |", times.len());
    }
    println!("\n{totals:?}\n{pipeline:?}\n");
    target("seconds from a killed gate's restart, at worst", seconds(&Fault::GateKilled)[2], ..=3.0);
    target("seconds if it never returns, at worst", seconds(&Fault::GateKilledForGood)[2], ..=30.0);
    for kind in ["lost", "doubled", "keyed and lost", "keyed and in the sink twice"] {
        target(kind, flaws.count(kind) as f64, ..=0.0);
    }
    let mixed = "without exactly one run's outputs";
    target(
        "inputs of stages without exactly one run's outputs",
        (flaws.count(mixed) + flaws.count("without outputs")) as f64,
        ..=0.0,
    );
    println!(
        "- without transactions, {} outputs of stages are doubled",
        flaws_without_transactions.count("in the pipeline's sink twice")
    );
    target("doubled without transactions", flaws_without_transactions.count("doubled") as f64, 1.0..);
    assert!(flaws.0.is_empty(), "{flaws:?}");
}
