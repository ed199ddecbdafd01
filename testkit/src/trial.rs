//! Faults under load. The tests run these small, and the benchmark at full size.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::{Record, Server, Service, Site, check_books, wait_until};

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

    pub fn number(record: &Record) -> usize {
        str::from_utf8(record.key.as_deref().unwrap()).unwrap().parse().unwrap()
    }

    pub fn is_bad(record: &Record) -> bool {
        Self::number(record) % 50 == 49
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

fn until_it_commits(gate: &Service) {
    let before = gate.metric(&["dropgate_records_total"]);
    wait_until("the gate commits records", || gate.metric(&["dropgate_records_total"]) > before);
}

/// Kills one of two gates five times, each time in mid-transaction. Gives the time from each restart to its first
/// commit, and how many records the kills left behind in aborted transactions.
pub fn crash_trial(site: &Site, load: &Load<'_>) -> (Vec<Duration>, usize) {
    let [mut victim, _survivor] = Load::two_gates(site);
    let mut resumed = Vec::new();
    load.run_with(site, 5, |_| {
        until_it_commits(&victim);
        site.freeze_in_transaction(&victim);
        victim.signal("KILL");
        let restarted = Instant::now();
        victim = site.start_gate("a", &[]);
        until_it_commits(&victim);
        resumed.push(restarted.elapsed());
    });
    load.check(site);
    let mut written = 0;
    ["sink", "dead"].iter().for_each(|role| site.kafka.visit(&site.topic(role), "read_uncommitted", |_| written += 1));
    assert!(written > load.records, "no kill cut a transaction short");
    (resumed, written - load.records)
}

/// Stops the only broker cleanly and then kills it, with two gates that nobody touches. Gives the time from each
/// return of the broker until both gates commit again.
pub fn broker_restart_trial(site: &Site, broker: &Server, load: &Load<'_>) -> Vec<Duration> {
    let (gates, mut resumed) = (Load::two_gates(site), Vec::new());
    load.run_with(site, 2, |number| {
        broker.command(["stop", "kill"][number]);
        gates.iter().for_each(|gate| wait_until("the gate notices", || gate.get("/readyz").0 == 503));
        broker.command("start");
        let restarted = Instant::now();
        gates.iter().for_each(until_it_commits);
        resumed.push(restarted.elapsed());
    });
    load.check(site);
    gates.iter().for_each(Service::until_ready);
    resumed
}
