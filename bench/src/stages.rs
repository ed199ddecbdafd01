//! Stages beside Quix Streams on one backlog, `trace` and `tail` on that backlog, and an idle stage's latency.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use dropgate_consumer::{Outputs, Received, Stage};
use dropgate_devkit::reference::{ResearchRequest, StepDrop};
use dropgate_producer::{Body, Door, Run};
use dropgate_testkit::{Kafka, Server, Service, Site, TIMEOUT, repository, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::doors::client;
use crate::workload::{DropIds, Workload};
use crate::{is_chosen, measure, rounds, spread, target};

const PARTITIONS: usize = 8;
const BACKLOG: usize = 1_000_000;
/// A contender runs this long from its first output, and the first part of that is not timed.
const RUNNING: Duration = Duration::from_secs(8);
const WARM_UP: f64 = 0.25;
const MODEL_SECONDS: f64 = 0.2;

#[derive(Clone, Copy)]
enum Contender {
    Quix,
    Python { concurrency: usize, wait: f64 },
    Rust,
}

const CONTENDERS: [(&str, Contender); 5] = [
    ("Quix Streams", Contender::Quix),
    ("Python", Contender::Python { concurrency: 256, wait: 0.0 }),
    ("Rust", Contender::Rust),
    ("Python with 256 waiting", Contender::Python { concurrency: 256, wait: MODEL_SECONDS }),
    ("Python with 2000 waiting", Contender::Python { concurrency: 2000, wait: MODEL_SECONDS }),
];

pub fn run() {
    let broker = Server::kafka();
    let workload = Workload::small().with_ids(DropIds::Unique);
    let site = new_site(&broker);
    let gate = site.gate();
    let writer = site.kafka.writer(&site.topic("staging"), &[("linger.ms", "50")]);
    for number in (0..).filter(|number| !workload.is_bad(*number)).take(BACKLOG) {
        writer.send(&workload.record(number, PARTITIONS));
    }
    writer.write([]);
    site.until_drained();
    // The outputs are of the inputs' contract, so a gate would feed them back.
    gate.stop();

    let race_all = |round| {
        CONTENDERS.map(|(name, one)| is_chosen("BENCH_CONTENDERS", name).then(|| race(&site, &workload, one, round)))
    };
    let all = Vec::from_iter((0..rounds()).map(race_all));
    println!("| stage | drops a second |\n| --- | --- |");
    let [quix, python, rust, at_256, at_2000] = std::array::from_fn(|at| {
        let [median, min, max] = spread(all.iter().map(|round| round[at].unwrap_or(f64::NAN)));
        println!("| {} | {median:.0} ({min:.0}-{max:.0}) |", CONTENDERS[at].0);
        median
    });
    println!();
    target("Python against Quix Streams", python / quix, 2.0..);
    target("Rust, drops a second", rust, 100_000.0..);
    target("share of the limit at 256", at_256 * MODEL_SECONDS / 256.0, 0.95..);
    target("share of the limit at 2,000", at_2000 * MODEL_SECONDS / 2000.0, 0.9..);

    let drop_id = String::from_utf8(workload.datum(BACKLOG / 2)[1..37].into()).unwrap();
    for line in [&format!("trace --drop {drop_id}"), "trace --stamp tenant=t7 --limit 100000", "tail --agent nobody"] {
        let runs = Vec::from_iter((0..rounds()).map(|_| measure(&site, line, 0)));
        let [.., megabytes] = spread(runs.iter().map(|run| run.1));
        target(&format!("seconds of `{line}`, in {megabytes:.0} MB"), spread(runs.iter().map(|run| run.0))[0], ..=3.0);
    }
    latency(&new_site(&broker));
}

fn new_site(broker: &Server) -> Site {
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    site.configure(&format!("partitions = {PARTITIONS}"));
    site.run(&["schemas", "gen", "python"]).lines(0);
    site
}

fn python_stage(site: &Site, name: &str, input: &str, concurrency: usize, wait: f64) -> Service {
    let mut python = Command::new(crate::cache().join("venv/bin/python"));
    python.arg(repository().join("bench/stage.py")).args([name, input, &concurrency.to_string(), &wait.to_string()]);
    Service::start(python.current_dir(site.path("")).env("PYTHONPATH", site.path("")))
}

/// Committed outputs a second, by the broker's timestamps in staging.
fn race(site: &Site, workload: &Workload, contender: Contender, round: usize) -> f64 {
    let staging = site.topic("staging");
    let before = site.kafka.ends(&staging);
    (0..).zip(&before).for_each(|(partition, end)| site.kafka.delete_records(&staging, partition, *end));
    let name = format!("stage-{round}-{}", before.iter().sum::<i64>());
    let let_run = || {
        wait_until("the first output is written", || site.kafka.ends(&staging) != before);
        std::thread::sleep(RUNNING);
    };
    let run_process = |process: Service| {
        let_run();
        process.stop();
    };
    match contender {
        Contender::Python { concurrency, wait } => {
            run_process(python_stage(site, &name, "StepDrop", concurrency, wait));
        }
        Contender::Quix => {
            let mut python = Command::new(crate::cache().join("quix-venv/bin/python"));
            python.arg(repository().join("bench/peers/python/quix_stage.py")).current_dir(site.path(""));
            python.args([&site.kafka.brokers, &site.topic("sink"), &staging, &name]).arg(workload.schema_file());
            run_process(Service::start(&mut python));
        }
        Contender::Rust => {
            let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
            let stage = Stage::new(&client(site), &name).concurrency(256);
            let copy = async |drop: Received<StepDrop>, out: Outputs| Ok(out.publish(&drop.body)?);
            let runtime = tokio::runtime::Runtime::new().unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| runtime.block_on(stage.run_until(copy, async { drop(stopped.await) })).unwrap());
                let_run();
                drop(stop);
            });
        }
    }
    let mut keys = HashSet::new();
    let mut times = Vec::new();
    site.kafka.visit(&staging, "read_committed", |record| {
        times.push(record.timestamp.unwrap());
        assert!(keys.insert(record.key), "an input has two outputs");
    });
    times.sort();
    // What is written while it stops is left out, as the warm-up is.
    let end = times[times.len() - 1].min(times[0] + RUNNING.as_millis() as i64);
    let start = times[0] + ((end - times[0]) as f64 * WARM_UP) as i64;
    // Outputs come in bursts, so the span runs from the start of one to the start of another.
    let [from, to] = [start, end].map(|time| start_of_burst(&times, time));
    (to - from) as f64 * 1000.0 / (times[to] - times[from]) as f64
}

/// The index of the first output after the longest pause in the half second before `time`.
fn start_of_burst(times: &[i64], time: i64) -> usize {
    let [from, to] = [time - 500, time].map(|time| times.partition_point(|other| *other < time).max(1));
    (from..=to).max_by_key(|at| times[*at] - times[at - 1]).unwrap()
}

/// From the moment at which a `read_committed` reader of the sink has an input until it has the output.
fn latency(site: &Site) {
    let _gate = site.gate();
    let _stage = python_stage(site, "idle", "ResearchRequest", 256, 0.0);
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", &site.kafka.brokers).set("group.id", "latency");
    let reader: BaseConsumer = settings.create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(&site.topic("sink"), 0, PARTITIONS as i32 - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    reader.assign(&partitions).unwrap();
    let door = Door::open(&client(site), Run::new("bench")).unwrap();
    let request = ResearchRequest::parse(r#"{"question": "q", "allowed_sources": [], "as_of": "2026-01-31"}"#).unwrap();
    // A poll also ends on an event that is no record.
    let arrival = || (0..10).find_map(|_| reader.poll(TIMEOUT)).unwrap().map(|_| Instant::now()).unwrap();
    let timed = (0..300).map(|_| {
        std::thread::sleep(Duration::from_millis(60));
        let sent = Instant::now();
        let _receipt = door.publish(&request).unwrap();
        let [input, output] = [arrival(), arrival()];
        [output - input, output - sent].map(|time| time.as_secs_f64() * 1000.0)
    });
    let timed = &Vec::from_iter(timed)[100..];
    let [median, _, worst] = spread(timed.iter().map(|times| times[0]));
    target(&format!("ms through an idle Python stage and its gate ({worst:.0} at worst)"), median, ..=30.0);
    println!(
        "- ms from the input's publish, so with both passes of the gate: {:.1}",
        spread(timed.iter().map(|times| times[1]))[0]
    );
}
