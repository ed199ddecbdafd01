//! A gate and its HTTP door 20 ms away from their broker, in each direction.

use std::time::{Duration, Instant};

use dropgate_testkit::{Kafka, Relay, Server, Site, http_with};
use serde_json::json;

use crate::contenders::Contender;
use crate::gates::{Case, USUAL, race, site_with_backlog};
use crate::{rounds, spread, target};

const EACH_WAY: Duration = Duration::from_millis(20);
const REQUESTS: usize = 15;
const BACKLOG: Case = Case { records: 1_500_000, ..USUAL };

pub fn run() {
    let (broker, relay) = Server::kafka_with_relay();
    relay.set_delay(EACH_WAY);
    let workload = (BACKLOG.workload)();
    let mut site = site_with_backlog(&broker, &workload, &BACKLOG);
    site.reach_kafka_through(&relay);
    let rates =
        (0..rounds()).map(|round| race(Contender::Dropgate, round, &site, &workload, &BACKLOG).per_second / 1000.0);
    let [rate, min, max] = spread(rates);
    println!("A backlog of 220 B records in 8 partitions: {rate:.0} ({min:.0}-{max:.0}) thousand a second.\n");
    println!("| drops | round trips, the first time | then |\n| --- | --- | --- |");
    let [many, one] = round_trips(&broker, &relay);
    println!();
    target("round trips for 1,000 drops on 64 partitions", many, ..=40.0);
    target("round trips for one drop", one, ..=6.0);
}

/// The medians from a request until all of its drops are accepted, for 1,000 drops and for one.
fn round_trips(broker: &Server, relay: &Relay) -> [f64; 2] {
    let mut site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    site.configure("partitions = 64");
    site.reach_kafka_through(relay);
    let gate = site.gate();
    let url = gate.url("/v1/drops/step_drop");
    let line = json!({"document_id": "d", "payload": {"kind": "classify", "label": "lease", "confidence": 0.5}});
    let publish = |drops: usize| {
        // Each request finds the gate at rest.
        std::thread::sleep(Duration::from_millis(300));
        let began = Instant::now();
        let answer =
            http_with("POST", &url, &[("content-type", "application/jsonl")], &format!("{line}\n").repeat(drops));
        assert_eq!(answer.unwrap().0, 200);
        began.elapsed().div_duration_f64(2 * EACH_WAY)
    };
    // This opens the door.
    publish(1);
    [1000, 1].map(|drops| {
        let first = publish(drops);
        let [median, min, max] = spread((0..REQUESTS).map(|_| publish(drops)));
        println!("| {drops} | {first:.1} | {median:.1} ({min:.1}-{max:.1}) |");
        median
    })
}
