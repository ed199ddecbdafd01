//! A gate's memory over twenty minutes: two rounds of steady traffic, floods of names, and a stalled sink.

use std::time::{Duration, Instant};

use dropgate_testkit::drops::{self, BAD, GOOD};
use dropgate_testkit::{Checker, Cluster, Kafka, Record, Site};

use crate::{megabytes, number_from, spread, target};

const PER_SECOND: usize = 5000;
const PARTITIONS: i32 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Steady,
    FloodOfSchemaIds,
    FloodOfAgents,
    StalledSink,
    Recovery,
}

const PHASES: [Phase; 5] =
    [Phase::Steady, Phase::FloodOfSchemaIds, Phase::FloodOfAgents, Phase::StalledSink, Phase::Recovery];

/// One that must be refused has a key.
fn record(phase: Phase, number: usize) -> Record {
    let record = match phase {
        Phase::FloodOfSchemaIds => drops::numbered(1000 + number as u32, number, "agent", GOOD).keyed(""),
        Phase::FloodOfAgents => drops::numbered(Site::STEP_DROP, number, &format!("agent-{number}"), BAD).keyed(""),
        _ => drops::numbered(Site::STEP_DROP, number, "agent", GOOD),
    };
    record.on(number as i32 % PARTITIONS)
}

pub fn run() {
    let cluster = Cluster::start();
    let site = || Site::new(crate::dropgate(), Kafka::at(&cluster.direct()));
    // This gives the cluster its coordinators. The sink gets a broker that has no other job.
    site().gate().stop();
    let site = site();
    let busy = ["__transaction_state", "__consumer_offsets"].map(|topic| site.kafka.leader(topic));
    let stalling = (0..3).find(|node| !busy.contains(node)).unwrap();
    for (role, node) in [("staging", busy[0]), ("dead", busy[0]), ("sink", stalling)] {
        site.kafka.create_on(node as i32, &site.topic(role), PARTITIONS);
    }
    site.edit("dropgate.toml", &cluster.direct(), &cluster.relayed());
    let gate = site.gate();
    let writer = site.kafka.writer(&site.topic("staging"), &[]);
    let relay = &cluster.relays[stalling];
    let mut numbers = 0..;
    let seconds = number_from("BENCH_MINUTES", 20) * 60 / (2 * PHASES.len());
    let mut live_through = |phase| {
        if phase == Phase::StalledSink {
            relay.lose_answers();
        }
        let samples = spread((0..seconds).map(|_| {
            let began = Instant::now();
            numbers.by_ref().take(PER_SECOND).for_each(|number| writer.send(&record(phase, number)));
            // An open console has the gate count its letters by name.
            for path in ["/metrics", "/api/overview"] {
                drop(gate.get(path));
            }
            std::thread::sleep(Duration::from_secs(1).saturating_sub(began.elapsed()));
            megabytes(gate.id(), "VmRSS:").unwrap()
        }));
        if phase == Phase::StalledSink {
            relay.cut();
            relay.mend();
        }
        eprintln!("{phase:?}: {samples:.0?} MB");
        samples
    };
    let rounds = [(); 2].map(|()| PHASES.map(&mut live_through));
    println!("| MB | first round | second round |\n| --- | --- | --- |");
    for (at, phase) in PHASES.iter().enumerate() {
        let cells = rounds.map(|round| round[at]).map(|[median, _, max]| format!("{median:.0}, at most {max:.0}"));
        println!("| {phase:?} | {} |", cells.join(" | "));
    }
    println!();
    let [first, second] = rounds.map(|round| round[PHASES.len() - 1][0]);
    target("memory at the end, against half-way", second / first, ..=1.1);
    target("peak memory, MB", crate::peak_megabytes(gate.id()).unwrap(), ..=200.0);

    writer.write([]);
    site.until_drained();
    let mut checker = Checker::default();
    site.kafka.visit(&site.topic("staging"), "read_committed", |record| checker.staged(&record, record.key.is_some()));
    for role in ["sink", "dead"] {
        site.kafka.visit(&site.topic(role), "read_committed", |record| checker.copied(&record, role == "sink"));
    }
    let flaws = checker.close();
    assert!(flaws.0.is_empty(), "{flaws:?}");
}
