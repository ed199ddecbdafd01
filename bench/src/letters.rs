//! An operator's commands on 1,000,000 dead letters, while the gate runs.

use std::time::Instant;

use dropgate_testkit::{Kafka, Server, Service, Site, wait_until};

use crate::workload::Workload;
use crate::{measure, rounds, spread};

const LETTERS: usize = 1_000_000;

const PATCH: &str = r#"[{"op": "replace", "path": "/stamp/attempt", "value": 2}]"#;

pub fn run() {
    let broker = Server::kafka();
    let workload = Workload::small();
    let rounds: Vec<_> =
        (0..rounds()).map(|_| [false, true].map(|mends| round(&broker, &workload, mends)).concat()).collect();
    println!("| command | seconds | peak memory, MB |\n| --- | --- | --- |");
    for (at, (name, ..)) in rounds[0].iter().enumerate() {
        let [seconds, min, max] = spread(rounds.iter().map(|round| round[at].1));
        let [.., memory] = spread(rounds.iter().map(|round| round[at].2));
        println!("| {name} | {seconds:.2} ({min:.2}-{max:.2}) | {memory:.0} |");
    }
}

/// A rule refuses every record. It is then dropped, or else the records are mended to meet it.
fn round(broker: &Server, workload: &Workload, mends: bool) -> Vec<(&'static str, f64, f64)> {
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    site.configure("");
    let file = "contracts/types/stamp.v1.avsc";
    let lenient = std::fs::read_to_string(site.path("contracts/types/stamp.v1.avsc")).unwrap();
    site.write(file, lenient.replace("this.attempt >= 1", "this.attempt >= 2"));
    site.write("fix.json", PATCH);
    let mut gate = site.gate();
    let writer = site.kafka.writer(&site.topic("staging"), &[("linger.ms", "50")]);
    (0..)
        .filter(|number| !workload.is_bad(*number))
        .map(|number| workload.record(number, 8))
        .take(LETTERS)
        .for_each(|record| writer.send(&record));
    writer.write([]);
    site.until_drained();
    let timed = |name, line: &str| {
        let (seconds, memory) = measure(&site, line, 0);
        (name, seconds, memory)
    };
    let figures = if mends {
        vec![
            timed("`dlq export`", "dlq export"),
            timed("`dlq replay --exec cat --dry-run`", "dlq replay --exec cat --dry-run --force"),
            timed("`dlq replay --patch`", "dlq replay --all --patch fix.json"),
        ]
    } else {
        let first_page = page(&gate, "the console's first page, on a gate that has never been asked", "", 50);
        let summary = timed("`dlq summary`", "dlq summary");
        gate.stop();
        site.write(file, lenient);
        gate = site.gate();
        let backtest = timed("`backtest`", "backtest");
        let replay = timed("`dlq replay`", "dlq replay --all");
        site.until_drained();
        let began = Instant::now();
        wait_until("the letters are counted", || gate.json("/api/overview")["letters"]["total"] == 0);
        let count =
            ("the console's first count", began.elapsed().as_secs_f64(), crate::peak_megabytes(gate.id()).unwrap());
        vec![
            first_page,
            count,
            page(&gate, "its first page of open letters, with all replayed", "", 0),
            page(&gate, "its first page of replayed ones", "state=replayed", 50),
            summary,
            backtest,
            replay,
            timed("`dlq summary`, all replayed", "dlq summary --state all"),
            timed("`audit`", "audit"),
        ]
    };
    site.until_drained();
    let mut landed = 0;
    site.kafka.visit(&site.topic("sink"), "read_committed", |_| landed += 1);
    assert_eq!(landed, LETTERS);
    gate.stop();
    site.kafka.delete(&["staging", "sink", "dead"].map(|role| site.topic(role)).each_ref().map(String::as_str));
    figures
}

/// The memory is the gate's.
fn page(gate: &Service, name: &'static str, filter: &str, letters: usize) -> (&'static str, f64, f64) {
    let began = Instant::now();
    let page = gate.json(&format!("/api/letters?{filter}"));
    assert!(page["letters"].as_array().unwrap().len() == letters && page["next"].is_null() == (letters == 0));
    (name, began.elapsed().as_secs_f64(), crate::peak_megabytes(gate.id()).unwrap())
}
