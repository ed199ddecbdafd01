//! What the tests and the benchmarks share. It drives the `dropgate` binary from outside, and shares no code with it.

mod checker;
mod cluster;
pub mod drops;
mod fault_run;
mod kafka;
mod process;
mod record;
mod relay;
mod server;
mod site;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use checker::{Checker, Flaws, check_exactly_once};
pub use cluster::Cluster;
pub use fault_run::{Fault, FaultRun, Findings, KeyedTotals, PipelineTotals, Totals};
pub use kafka::{Kafka, Writer};
pub use process::{Ran, Service, http, http_with};
pub use record::Record;
pub use relay::Relay;
pub use server::{Server, free_port};
pub use site::Site;

/// Generous, since it only bounds a failure.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting until {what}");
        pause_after_probe(asked);
    }
}

/// Slow probes are made less often, or they would take the cores from what they wait for.
fn pause_after_probe(asked: Instant) {
    std::thread::sleep((3 * asked.elapsed()).clamp(Duration::from_millis(20), Duration::from_millis(250)));
}

/// Waits until `remaining` gives 0. A backlog may take long, so the time limit is on each step forward.
#[track_caller]
pub fn wait_for_progress(what: &str, mut remaining: impl FnMut() -> i64) {
    let mut least = remaining();
    while least > 0 {
        // The brokers share their cores with all else.
        std::thread::sleep(Duration::from_millis(50));
        least = eventually(what, || Some(remaining()).filter(|now| *now < least));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
