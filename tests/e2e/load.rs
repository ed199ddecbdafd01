//! A steady load, with faults at even steps.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use dropgate_testkit::{Record, Service, Site, check_books, wait_until};

const PARTITIONS: usize = 8;

/// A stream of `step_drop`s in which every fiftieth is bad.
pub struct Load<'a> {
    /// Used round and round. Their number is a multiple of 50, and the last of each 50 is bad.
    pub datums: &'a [Vec<u8>],
    pub records: usize,
    pub per_second: usize,
}

impl Load<'_> {
    /// Its key is its number.
    pub fn record(&self, number: usize) -> Record {
        // Fifty in a row share a partition, so that every partition has bad ones.
        Record::framed(Site::STEP_DROP, &self.datums[number % self.datums.len()])
            .keyed(number.to_string())
            .on((number / 50 % PARTITIONS) as i32)
    }

    pub fn is_bad(record: &Record) -> bool {
        record.number() % 50 == 49
    }

    /// Stages the records while `fault` is called `faults` times, at even steps. Each call comes while records flow.
    pub fn run_with(&self, site: &Site, faults: usize, mut fault: impl FnMut(usize)) {
        let (sent, done, step) = (AtomicUsize::new(0), AtomicUsize::new(0), self.records / (faults + 1));
        let writer = site.kafka.writer(&site.topic("staging"), &[]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for number in 0..self.records {
                    // A fault that takes long must not outlast the records, so they slow to a trickle until it is over.
                    let over = done.load(Relaxed);
                    if over < faults && number > (over + 1) * step + step / 2 {
                        std::thread::sleep(Duration::from_millis(15));
                    } else if number % 100 == 0 {
                        std::thread::sleep(Duration::from_secs(100) / self.per_second as u32);
                    }
                    writer.send(&self.record(number));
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
        let ((sink, dead), staging) = (site.drained(), site.read("staging"));
        assert_eq!((staging.len(), dead.len()), (self.records, self.records / 50));
        check_books(&staging, &sink, &dead, Self::is_bad).unwrap();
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
