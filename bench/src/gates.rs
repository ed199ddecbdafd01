//! One gate against the Kafka Streams gate in `peers/`, working off the same backlog, timed from outside.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use dropgate_testkit::{Kafka, Load, Server, Service, Site};

use crate::spread;
use crate::workload::Workload;

const ROUNDS: usize = 5;
const PARTITIONS: i32 = 8;
/// The part of the backlog that warms a contender up, and is not timed.
const WARM_UP: f64 = 0.3;
const LONGEST_RUN: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
enum Contender {
    Dropgate,
    /// With the contract's rules in cel-java.
    KafkaStreams,
}

struct Measured {
    per_second: f64,
    cpu_micros: f64,
    peak_megabytes: f64,
}

pub fn run() {
    let broker = Server::kafka();
    println!(
        "| record | gate | records a second | CPU, µs a record | peak memory, MB | Dropgate is faster by |\n| --- | --- | --- | --- | --- | --- |"
    );
    for (workload, records) in [(Workload::small(), 8_000_000), (Workload::medium(), 1_600_000)] {
        let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
        let (staging, load) = (site.topic("staging"), Load { datums: &workload.datums, records, per_second: 0 });
        site.kafka.create(&staging, PARTITIONS, &[("message.timestamp.type", "LogAppendTime")]);
        let writer = site.kafka.writer(&staging, &[("linger.ms", "50")]);
        (0..records).for_each(|number| writer.send(&load.record(number)));
        writer.write([]);

        let contenders = [Contender::Dropgate, Contender::KafkaStreams];
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|round| contenders.map(|contender| race(contender, round, &site, &workload, records)))
            .collect();
        let of = |at: usize, figure: fn(&Measured) -> f64| spread(rounds.iter().map(|round| figure(&round[at])));
        for (at, contender) in contenders.iter().enumerate() {
            let [rate, least, most] = of(at, |run| run.per_second / 1000.0);
            let (cpu, memory, ratio) = (
                of(at, |run| run.cpu_micros)[0],
                of(at, |run| run.peak_megabytes)[2],
                of(0, |run| run.per_second / 1000.0)[0] / rate,
            );
            println!(
                "| {} B | {contender:?} | {rate:.0}k ({least:.0}-{most:.0}) | {cpu:.1} | {memory:.0} | {ratio:.2} |",
                workload.mean_bytes()
            );
        }
        site.kafka.delete(&[&staging]);
    }
}

fn race(contender: Contender, round: usize, site: &Site, workload: &Workload, records: usize) -> Measured {
    let [group, sink, dead] =
        ["group", "sink", "dead"].map(|role| site.topic(&format!("{contender:?}-{round}-{role}")));
    [&sink, &dead].iter().for_each(|topic| site.kafka.create(topic, PARTITIONS, &[]));
    let gate = match contender {
        Contender::Dropgate => {
            site.configure(&format!("group = '{group}'\nsink = '{sink}'\ndead = '{dead}'"));
            site.start_gate("bench", &[])
        }
        Contender::KafkaStreams => {
            let libs = crate::cache().join("streams-libs");
            let mut java = Command::new(std::env::var_os("PEER_JAVA").unwrap_or("java".into()));
            java.args([
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                "-cp",
                &format!("{0}/classes:{0}/*", libs.display()),
                "Peer",
                "cel",
            ]);
            Service::start(
                java.args([&site.kafka.brokers, &site.topic("staging"), &sink, &dead, &group])
                    .arg(workload.schema_file())
                    .arg("lz4"),
            )
        }
    };
    let (committed, began) = (site.kafka.progress(&group, &site.topic("staging")), Instant::now());
    let reach = |goal: f64| loop {
        let done = committed().iter().sum::<i64>() as f64;
        if done >= goal {
            break (done, Instant::now(), cpu_seconds(&gate));
        }
        assert!(began.elapsed() < LONGEST_RUN, "{contender:?} does not finish");
        std::thread::sleep(Duration::from_millis(25));
    };
    let (from, to) = (reach(records as f64 * WARM_UP), reach(records as f64));
    let (count, peak_megabytes) = (to.0 - from.0, crate::peak_megabytes(gate.id()).unwrap());
    drop(gate);
    let measured = Measured {
        per_second: count / (to.1 - from.1).as_secs_f64(),
        cpu_micros: (to.2 - from.2) * 1e6 / count,
        peak_megabytes,
    };
    eprintln!("{contender:?}: {:.0} a second, {:.2} µs each", measured.per_second, measured.cpu_micros);

    // A figure counts only if each record went where it belongs, once.
    let mut seen = vec![false; records];
    for topic in [&sink, &dead] {
        site.kafka.visit(topic, "read_committed", |record| {
            assert_eq!(Load::is_bad(&record), *topic == dead);
            assert!(!std::mem::replace(&mut seen[Load::number(&record)], true), "{contender:?} doubled a record");
        });
    }
    assert!(seen.iter().all(|seen| *seen), "{contender:?} lost a record");
    site.kafka.delete(&[&sink, &dead]);
    measured
}

fn cpu_seconds(process: &Service) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    // User and system time, in hundredths, follow the name.
    stat.rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}
