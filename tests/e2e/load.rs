//! A steady load, with faults at even steps.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use dropgate_testkit::{Record, Service, Site, check_exactly_once, wait_until};

use crate::support::{classify, datum};

const PARTITIONS: usize = 8;
const PER_SECOND: u32 = 5_000;

/// Used round and round. The last of each 50 is bad.
static DATUMS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    (0..100).map(|at| datum("step_drop", &classify("lease", if at % 50 == 49 { 2.0 } else { 0.5 }))).collect()
});

/// A stream of `step_drop`s in which every fiftieth is bad.
pub struct Load {
    pub records: usize,
}

impl Load {
    /// Its key is its number.
    fn record(number: usize) -> Record {
        // Fifty in a row share a partition, so that every partition has bad ones.
        Record::framed(Site::STEP_DROP, &DATUMS[number % DATUMS.len()])
            .keyed(number.to_string())
            .on((number / 50 % PARTITIONS) as i32)
    }

    fn is_bad(record: &Record) -> bool {
        record.number() % 50 == 49
    }

    /// Stages the records while `fault` is called `faults` times, at even steps. Each call comes while records flow.
    pub fn run_with(&self, site: &Site, faults: usize, mut fault: impl FnMut(usize)) {
        let sent = AtomicUsize::new(0);
        let done = AtomicUsize::new(0);
        let step = self.records / (faults + 1);
        let writer = site.kafka.writer(&site.topic("staging"), &[]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for number in 0..self.records {
                    // A fault that takes long must not outlast the records, so they slow to a trickle until it is over.
                    let over = done.load(Relaxed);
                    if over < faults && number > (over + 1) * step + step / 2 {
                        std::thread::sleep(Duration::from_millis(15));
                    } else if number % 100 == 0 {
                        std::thread::sleep(Duration::from_secs(100) / PER_SECOND);
                    }
                    writer.send(&Self::record(number));
                    sent.store(number + 1, Relaxed);
                }
                writer.write([]);
            });
            let _finish = Finish(&done);
            for number in 0..faults {
                wait_until("the next fault is due", || sent.load(Relaxed) >= (number + 1) * step);
                assert!(sent.load(Relaxed) < self.records, "the load ended before fault {number}");
                fault(number);
                done.store(number + 1, Relaxed);
            }
        });
    }

    /// Waits for the gates, and checks every record.
    pub fn check(&self, site: &Site) {
        let (sink, dead) = site.drained();
        let staging = site.read("staging");
        assert_eq!((staging.len(), dead.len()), (self.records, self.records / 50));
        check_exactly_once(&staging, &sink, &dead, Self::is_bad).unwrap();
    }

    /// Configures the site for this load, and starts two gates that share its partitions.
    pub fn two_gates(site: &Site) -> [Service; 2] {
        site.configure(&format!("partitions = {PARTITIONS}"));
        let gates = ["a", "b"].map(|id| site.start_gate(id, &[]));
        wait_until("the gates share the partitions", || {
            gates.iter().all(|gate| gate.partitions().len() == PARTITIONS / 2)
        });
        gates
    }
}

/// Lets the load run out at full speed if a fault panics.
struct Finish<'a>(&'a AtomicUsize);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(usize::MAX, Relaxed);
    }
}
