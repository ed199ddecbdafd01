//! The loss of one broker of three, under two gates and a steady trickle of records.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use dropgate_testkit::drops::{self, GOOD};
use dropgate_testkit::{Cluster, Kafka, Site, wait_until};

use crate::{number_from, spread, target};

const PARTITIONS: usize = 6;
const RECORD_INTERVAL: Duration = Duration::from_millis(5);
const CALM: Duration = Duration::from_secs(3);

pub fn run() {
    // A lost controller must first be replaced, so the cluster then notices later.
    let is_combined = std::env::var_os("BENCH_COMBINED").is_some();
    let cluster = if is_combined { Cluster::start() } else { Cluster::with_own_controller() };
    let site = Site::new(crate::dropgate(), Kafka::at(&cluster.direct()));
    site.configure(&format!("partitions = {PARTITIONS}"));
    wait_until("the brokers know of each other", || site.kafka.metadata().brokers().len() == 3);
    let gates = ["a", "b"].map(|id| site.start_gate(id, &[]).ready());
    let is_over = AtomicBool::new(false);
    println!("| broker | seconds until the cluster notices | until all partitions flow |\n| --- | --- | --- |");
    let (records, seconds) = std::thread::scope(|scope| {
        let producing = scope.spawn(|| produce(&site, &is_over));
        let losing = scope
            .spawn(|| Vec::from_iter((0..number_from("BENCH_FAULTS", 9)).map(|loss| lose(&site, &cluster, loss % 3))));
        let seconds = losing.join();
        is_over.store(true, SeqCst);
        (producing.join().unwrap(), seconds.unwrap())
    });
    site.until_drained();
    let mut numbers = Vec::from_iter(site.read("sink").iter().map(|record| drops::read(record).0));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..records), "each record is in the sink once");
    for gate in &gates {
        eprintln!("{}", gate.log());
    }
    println!();
    target("seconds until all partitions flow, at the median", spread(seconds)[0], ..=8.0);
}

/// Gives the number of records.
fn produce(site: &Site, is_over: &AtomicBool) -> usize {
    let settings = [("max.in.flight", "1"), ("topic.metadata.refresh.interval.ms", "500")];
    let writer = site.kafka.writer(&site.topic("staging"), &settings);
    let mut records = 0;
    while !is_over.load(SeqCst) {
        writer.send(&drops::numbered(Site::STEP_DROP, records, "stock", GOOD).on((records % PARTITIONS) as i32));
        records += 1;
        std::thread::sleep(RECORD_INTERVAL);
    }
    writer.write([]);
    records
}

/// Kills a broker, and gives the seconds until each partition has committed a record that was staged after that.
fn lose(site: &Site, cluster: &Cluster, node: usize) -> f64 {
    let staging = site.topic("staging");
    let survivor = Kafka::at(&cluster.nodes[(node + 1) % 3].address());
    std::thread::sleep(CALM);
    let began = Instant::now();
    cluster.nodes[node].command("kill");
    wait_until("the cluster notices", || survivor.metadata().brokers().len() == 2);
    let noticed = began.elapsed().as_secs_f64();
    // A client that has never known the lost broker does not wait for it.
    let observer = Kafka::at(&survivor.brokers);
    let ends = observer.ends(&staging);
    let committed = observer.progress(&site.group(), &staging);
    wait_until("all partitions flow", || committed().iter().zip(&ends).all(|(next, end)| next > end));
    let flowing = began.elapsed().as_secs_f64();
    println!("| {node} | {noticed:.1} | {flowing:.1} |");
    cluster.restart(node, &observer);
    flowing
}
