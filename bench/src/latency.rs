//! From a producer's send until a `read_committed` reader of the sink has the record, at 1,000 records a second.

use std::time::{Duration, Instant};

use dropgate_testkit::{Kafka, Server, Site, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::contenders::Contender;
use crate::workload::Workload;
use crate::{cpu_seconds, rounds, spread, target};

const PARTITIONS: usize = 8;
/// A backlog comes first, then paced records that are not timed, then those that are.
const RECORDS: [usize; 3] = [100_000, 3_000, 7_000];
const IDLE: Duration = Duration::from_secs(20);

pub fn run() {
    let broker = Server::kafka();
    let workload = Workload::small();
    let contenders = Contender::chosen();
    let site = || Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    let all = Vec::from_iter(
        (0..rounds()).map(|_| Vec::from_iter(contenders.iter().map(|one| measure(*one, &site(), &workload)))),
    );
    println!("| gate | median, ms | 99th percentile, ms |\n| --- | --- | --- |");
    let mut ours = None;
    let mut best = [f64::INFINITY; 2];
    for (at, contender) in contenders.iter().enumerate() {
        let figures = [0, 1].map(|which| spread(all.iter().map(|round| round[at][which])));
        let [median, tail] = figures.map(|[middle, min, max]| format!("{middle:.1} ({min:.1}-{max:.1})"));
        println!("| {} | {median} | {tail} |", contender.name());
        match contender {
            Contender::Dropgate => ours = Some(figures),
            Contender::Floor => {}
            _ => best = [0, 1].map(|which| best[which].min(figures[which][0])),
        }
    }
    println!();
    if let Some(ours) = ours.filter(|_| best[0].is_finite()) {
        target("median latency against the best peer's", ours[0][0] / best[0], ..=0.5);
        target("99th percentile against the best peer's", ours[1][0] / best[1], ..=0.5);
    }
    let site = site();
    let gate = site.gate();
    let before = cpu_seconds(&gate);
    std::thread::sleep(IDLE);
    target("an idle gate, % of a core", 100.0 * (cpu_seconds(&gate) - before) / IDLE.as_secs_f64(), ..2.0);
}

/// The median and the 99th percentile, in milliseconds.
fn measure(contender: Contender, site: &Site, workload: &Workload) -> [f64; 2] {
    let staging = site.topic("staging");
    let [backlog, untimed, timed] = RECORDS;
    site.kafka.create(&staging, PARTITIONS as i32, &[("message.timestamp.type", "LogAppendTime")]);
    site.kafka
        .writer(&staging, &[])
        .write(&Vec::from_iter((0..backlog).map(|number| workload.record(number, PARTITIONS))));
    let entry = contender.start(site, 0, workload, "lz4");
    let committed = site.kafka.progress(&entry.group, &staging);
    wait_until("the backlog is gone", || committed().iter().sum::<i64>() == backlog as i64);

    let mut settings = ClientConfig::new();
    let reader: BaseConsumer = settings
        .set("bootstrap.servers", &site.kafka.brokers)
        .set("group.id", "bench")
        .set("enable.auto.commit", "false")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    (0..PARTITIONS as i32)
        .for_each(|partition| partitions.add_partition_offset(&entry.sink, partition, Offset::End).unwrap());
    reader.assign(&partitions).unwrap();
    let writer = site.kafka.writer(&staging, &[("linger.ms", "0"), ("socket.nagle.disable", "true")]);
    let numbers = backlog..backlog + untimed + timed;
    let is_timed = |number: usize| number >= backlog + untimed && !workload.is_bad(number);
    let began = Instant::now();
    let mut received = Vec::new();
    let sent = std::thread::scope(|scope| {
        let sending = scope.spawn(|| {
            let paced = numbers.clone().map(|number| {
                std::thread::sleep(Duration::from_millis((number - backlog) as u64).saturating_sub(began.elapsed()));
                let record = workload.record(number, 1).on((number % PARTITIONS) as i32);
                let now = Instant::now();
                writer.send(&record);
                now
            });
            Vec::from_iter(paced)
        });
        let expected = numbers.clone().filter(|number| is_timed(*number)).count();
        while received.len() < expected {
            let record = reader.poll(Duration::from_secs(30)).expect("a record comes").unwrap();
            let number: usize = str::from_utf8(record.key().unwrap()).unwrap().parse().unwrap();
            received.extend(is_timed(number).then(|| (number, Instant::now())));
        }
        sending.join().unwrap()
    });
    let mut millis =
        Vec::from_iter(received.iter().map(|(number, at)| (*at - sent[number - backlog]).as_secs_f64() * 1000.0));
    millis.sort_by(f64::total_cmp);
    let figures = [millis[millis.len() / 2], millis[millis.len() * 99 / 100]];
    eprintln!("{contender:?}: {figures:.1?} ms");
    drop(entry.process);
    site.kafka.delete(&[&staging, &entry.sink, &entry.dead]);
    figures
}
