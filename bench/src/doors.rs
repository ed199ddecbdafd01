//! Each door and each typed reader, with one gate, and confluent-kafka's Python serializer beside them.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Instant;

use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::StepDrop;
use dropgate_producer::{Client, Door, Outcome, Overrides, Run, aio};
use dropgate_schemas::Judge;
use dropgate_schemas::typed::from_datum;
use dropgate_testkit::{Kafka, Server, Service, Site, TIMEOUT, http_with, repository};

use crate::spread;
use crate::workload::Workload;

const ROUNDS: usize = 3;
const REQUEST_BYTES: usize = 1 << 20;

/// What was measured, and its microseconds a drop.
type Figures = Vec<(String, f64)>;

pub fn run() {
    let broker = Server::kafka();
    let mut table = BTreeMap::<String, String>::new();
    let mut heading = String::from("| µs a drop |");
    for (workload, count) in [(Workload::small(), 100_000), (Workload::medium(), 20_000), (Workload::large(), 1000)] {
        let passing = workload.datums.iter().enumerate().filter(|(number, _)| number % 50 != 49);
        let bodies: Vec<StepDrop> =
            passing.map(|(_, datum)| from_datum(&mut Judge::default(), datum).unwrap().1).collect();
        let rounds: Vec<Figures> = (0..ROUNDS).map(|_| round(&broker, &bodies, count)).collect();
        for (at, (name, _)) in rounds[0].iter().enumerate() {
            let [median, min, max] = spread(rounds.iter().map(|figures| figures[at].1));
            *table.entry(name.clone()).or_default() += &format!(" {median:.1} ({min:.1}-{max:.1}) |");
        }
        heading += &format!(" {} B |", workload.mean_bytes());
    }
    println!("{heading}\n| --- | --- | --- | --- |");
    for (name, cells) in &table {
        println!("| {name} |{cells}");
    }
}

fn round(broker: &Server, bodies: &[StepDrop], count: usize) -> Figures {
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    site.configure("");
    let gate = site.gate();
    let lines: Vec<String> = bodies.iter().map(|body| serde_json::to_string(body).unwrap() + "\n").collect();
    let figures = [
        rust(&site, bodies, count),
        rust_async(&site, bodies, count),
        python(&site, &gate, &lines, count),
        http(&gate, &lines, count),
    ]
    .concat();
    gate.stop();
    site.kafka.delete(&["staging", "sink"].map(|role| site.topic(role)).each_ref().map(String::as_str));
    figures
}

fn timed(name: &str, count: usize, work: impl FnOnce()) -> (String, f64) {
    let began = Instant::now();
    work();
    (name.into(), began.elapsed().as_secs_f64() * 1e6 / count as f64)
}

pub fn client(site: &Site) -> Client {
    Client::connect_with(&Overrides { file: Some(site.path("dropgate.toml")), ..Overrides::default() }).unwrap()
}

fn rust(site: &Site, bodies: &[StepDrop], count: usize) -> Figures {
    let client = client(site);
    let door = Door::open(&client, Run::new("bench")).unwrap();
    let publish = |count| {
        let receipts: Vec<_> = bodies.iter().cycle().take(count).map(|body| door.publish(body).unwrap()).collect();
        assert!(receipts.iter().all(|receipt| matches!(receipt.wait(TIMEOUT), Outcome::Accepted { .. })));
    };
    publish(count / 10);
    let pipelined = timed("Rust door, until accepted", count, || publish(count));
    let alone = timed("Rust door, one at a time", 100, || (0..100).for_each(|_| publish(1)));
    let mut reader = Reader::<StepDrop>::open(&client, "rust").unwrap();
    let mut read = || {
        assert!(matches!(reader.next(TIMEOUT).unwrap(), Some(Item::Drop(_))));
        reader.finish().unwrap();
    };
    read();
    vec![pipelined, alone, timed("Rust reader", count, || (0..count).for_each(|_| read()))]
}

fn rust_async(site: &Site, bodies: &[StepDrop], count: usize) -> Figures {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let client = client(site);
    let door = runtime.block_on(aio::Door::open(&client, Run::new("bench"))).unwrap();
    let publish = async |count| {
        let mut receipts = Vec::new();
        for body in bodies.iter().cycle().take(count) {
            receipts.push(door.publish(body).await.unwrap());
        }
        for receipt in receipts {
            assert!(matches!(receipt.await, Outcome::Accepted { .. }));
        }
    };
    runtime.block_on(publish(count / 10));
    let pipelined = timed("Rust door in tokio, until accepted", count, || runtime.block_on(publish(count)));
    let mut reader = runtime.block_on(dropgate_consumer::aio::Reader::<StepDrop>::open(&client, "tokio")).unwrap();
    let mut read = async |count| {
        for _ in 0..count {
            assert!(matches!(reader.recv().await.unwrap(), Item::Drop(_)));
            reader.finish().unwrap();
        }
    };
    runtime.block_on(read(1));
    vec![pipelined, timed("Rust reader in tokio", count, || runtime.block_on(read(count)))]
}

fn python(site: &Site, gate: &Service, lines: &[String], count: usize) -> Figures {
    site.write("bodies.jsonl", lines.concat());
    for language in ["python", "avsc"] {
        site.run(&["schemas", "gen", language]).lines(0);
    }
    let mut python = Command::new(crate::cache().join("venv/bin/python"));
    python.arg(repository().join("bench/doors.py")).current_dir(site.path("")).env("PYTHONPATH", site.path(""));
    let ran = python
        .args([count.to_string(), site.kafka.brokers.clone(), site.topic("staging"), gate.url("/registry")])
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    site.until_drained();
    serde_json::from_slice(&ran.stdout).unwrap()
}

fn http(gate: &Service, lines: &[String], count: usize) -> Figures {
    let url = gate.url("/v1/drops/step_drop");
    let post = |kind, body: &str| assert_eq!(http_with("POST", &url, &[("content-type", kind)], body).unwrap().0, 200);
    let per_request = (REQUEST_BYTES * lines.len() / lines.concat().len()).min(lines.len());
    let body = lines[..per_request].concat();
    let requests = count.div_ceil(per_request);
    post("application/jsonl", &body);
    vec![
        timed("HTTP door, JSON Lines", requests * per_request, || {
            (0..requests).for_each(|_| post("application/jsonl", &body));
        }),
        timed("HTTP door, one at a time", 100, || lines[..100].iter().for_each(|line| post("application/json", line))),
    ]
}
