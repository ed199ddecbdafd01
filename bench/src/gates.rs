//! The contenders work off the same backlog in turn, timed from outside.

use std::time::{Duration, Instant};

use dropgate_testkit::{Kafka, Server, Site};

use crate::contenders::{Contender, Entry};
use crate::workload::Workload;
use crate::{cpu_seconds, rounds, spread, target};

/// A contender is warm after this part of the backlog or this long, and is then timed to the end or for this long.
const WARM_UP: (f64, Duration) = (0.3, Duration::from_secs(7));
const TIMED: Duration = Duration::from_secs(5);
const LONGEST_RUN: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub workload: fn() -> Workload,
    pub records: usize,
    pub partitions: usize,
    pub codec: &'static str,
}

pub const USUAL: Case =
    Case { name: "220 B", workload: Workload::small, records: 5_000_000, partitions: 8, codec: "lz4" };
const CASES: [Case; 7] = [
    USUAL,
    Case { name: "1.9 KB", workload: Workload::medium, records: 1_200_000, ..USUAL },
    Case { name: "60 KB", workload: Workload::large, records: 45_000, ..USUAL },
    Case { name: "100% refused", workload: Workload::all_refused, ..USUAL },
    Case { name: "1 partition", partitions: 1, ..USUAL },
    Case { name: "64 partitions", partitions: 64, ..USUAL },
    Case { name: "uncompressed", codec: "none", ..USUAL },
];

#[derive(Clone, Copy)]
pub struct Measured {
    pub per_second: f64,
    pub cpu_micros: f64,
    pub peak_megabytes: f64,
}

pub fn run() {
    let broker = Server::kafka();
    let contenders = Contender::chosen();
    let mut medians = Vec::new();
    println!(
        "| case | gate | thousand records a second | CPU, µs a record | peak memory, MB |\n| --- | --- | --- | --- | --- |"
    );
    for case in CASES.iter().filter(|case| crate::is_chosen("BENCH_CASES", case.name)) {
        let workload = (case.workload)();
        let site = site_with_backlog(&broker, &workload, case);
        if medians.is_empty() {
            // The broker's code is compiled as it runs, which would slow whoever goes first.
            race(Contender::Floor, rounds(), &site, &workload, case);
        }
        let all = Vec::from_iter((0..rounds()).map(|round| {
            Vec::from_iter(
                contenders.iter().map(|one| one.runs_in(round).then(|| race(*one, round, &site, &workload, case))),
            )
        }));
        for (at, contender) in contenders.iter().enumerate() {
            let of =
                |figure: fn(&Measured) -> f64| spread(all.iter().filter_map(|round| round[at].as_ref().map(figure)));
            let [per_second, min, max] = of(|run| run.per_second / 1000.0);
            let [cpu_micros, ..] = of(|run| run.cpu_micros);
            let [.., peak_megabytes] = of(|run| run.peak_megabytes);
            let [rate, min, max] =
                [per_second, min, max].map(|rate| format!("{rate:.0$}", if rate < 10.0 { 2 } else { 0 }));
            println!(
                "| {} | {} | {rate} ({min}-{max}) | {cpu_micros:.2} | {peak_megabytes:.0} |",
                case.name,
                contender.name()
            );
            medians.push((case.name, *contender, Measured { per_second, cpu_micros, peak_megabytes }));
        }
        site.kafka.delete(&[&site.topic("staging")]);
    }
    judge_targets(&medians);
}

pub fn site_with_backlog(broker: &Server, workload: &Workload, case: &Case) -> Site {
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    let staging = site.topic("staging");
    site.kafka.create(&staging, case.partitions as i32, &[("message.timestamp.type", "LogAppendTime")]);
    let writer = site.kafka.writer(&staging, &[("linger.ms", "50"), ("compression.type", case.codec)]);
    for number in 0..case.records {
        writer.send(&workload.record(number, case.partitions));
    }
    writer.write([]);
    site
}

fn judge_targets(medians: &[(&str, Contender, Measured)]) {
    let of = |case: &str, who| medians.iter().find(|found| (found.0, found.1) == (case, who)).map(|found| found.2);
    println!();
    for (case, faster, leaner) in [("220 B", 2.5, 0.7), ("1.9 KB", 3.0, 0.5), ("60 KB", 3.0, 0.5)] {
        let Some(ours) = of(case, Contender::Dropgate) else { continue };
        let as_data =
            [Contender::Streams, Contender::GoCel].into_iter().filter_map(|who| Some(of(case, who)?.per_second));
        if let Some(fastest) = as_data.reduce(f64::max) {
            target(
                &format!("{case}: rate against the fastest peer that reads contracts as data"),
                ours.per_second / fastest,
                faster..,
            );
        }
        if let Some(by_hand) = of(case, Contender::GoByHand) {
            target(&format!("{case}: rate against Go by hand"), ours.per_second / by_hand.per_second, 1.0..);
            target(&format!("{case}: CPU against Go by hand"), ours.cpu_micros / by_hand.cpu_micros, ..=leaner);
        }
    }
    if let [Some(usual), Some(refused)] = ["220 B", "100% refused"].map(|case| of(case, Contender::Dropgate)) {
        target("rate with 100% refused against 2%", refused.per_second / usual.per_second, 0.5..);
    }
    let peaks = medians.iter().filter(|found| found.1 == Contender::Dropgate).map(|found| found.2.peak_megabytes);
    peaks.reduce(f64::max).into_iter().for_each(|peak| target("peak memory, MB", peak, ..=200.0));
}

pub fn race(contender: Contender, round: usize, site: &Site, workload: &Workload, case: &Case) -> Measured {
    let entry = contender.start(site, round, workload, case.codec);
    let began = Instant::now();
    let all = case.records as f64;
    let committed = site.kafka.progress(&entry.group, &site.topic("staging"));
    // Each reading is taken just after a commit.
    let commit_at = |goal: f64, time: Duration| {
        let waiting = Instant::now();
        let mut before = committed().iter().sum::<i64>() as f64;
        loop {
            let done = committed().iter().sum::<i64>() as f64;
            if done == all || done > before && (done >= goal || waiting.elapsed() >= time) {
                break (done, Instant::now(), cpu_seconds(&entry.process));
            }
            assert!(began.elapsed() < LONGEST_RUN, "{contender:?} does not get on: {}", entry.process.log());
            before = done;
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    commit_at(1.0, Duration::ZERO);
    let from = commit_at(all * WARM_UP.0, WARM_UP.1);
    let to = commit_at(all, TIMED);
    let count = to.0 - from.0;
    let peak_megabytes = crate::peak_megabytes(entry.process.id()).unwrap();
    let judged = committed();
    let measured = Measured {
        per_second: count / (to.1 - from.1).as_secs_f64(),
        cpu_micros: (to.2 - from.2) * 1e6 / count,
        peak_megabytes,
    };
    eprintln!(
        "{}, {contender:?}: {:.0} a second, {:.2} µs each, {peak_megabytes:.0} MB",
        case.name, measured.per_second, measured.cpu_micros
    );
    check_output(contender, entry, site, workload, &judged);
    measured
}

/// A figure counts only if each record before `judged` is where it belongs, once, with its bytes.
fn check_output(
    contender: Contender,
    Entry { process, sink, dead, .. }: Entry,
    site: &Site,
    workload: &Workload,
    judged: &[i64],
) {
    drop(process);
    // The markers of the last commit may be on their way.
    std::thread::sleep(Duration::from_millis(200));
    let mut seen = Vec::from_iter(judged.iter().map(|end| vec![false; (*end).max(0) as usize]));
    for topic in [&sink, &dead] {
        site.kafka.visit(topic, "read_committed", |record| {
            let (_, partition, offset) = record.origin();
            let number = record.number();
            assert_eq!(
                workload.is_bad(number) && contender != Contender::Floor,
                *topic == dead,
                "{contender:?} misjudged a record"
            );
            assert!(record.value.unwrap()[5..] == *workload.datum(number), "{contender:?} changed a record");
            let was_seen = seen[partition as usize].get_mut(offset as usize).map(|seen| std::mem::replace(seen, true));
            assert_ne!(was_seen, Some(true), "{contender:?} doubled a record");
        });
    }
    assert!(seen.iter().flatten().all(|seen| *seen), "{contender:?} lost a record");
    site.kafka.delete(&[&sink, &dead]);
}
