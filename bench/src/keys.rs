//! The cost of keyed drops: their rate against others, the memory of their keys, and the time to take those over.

use std::time::{Duration, Instant};

use dropgate_testkit::{Server, Site, wait_until};

use crate::contenders::Contender;
use crate::gates::{Measured, USUAL, race, site_with_backlog};
use crate::workload::{DropIds, Workload};
use crate::{megabytes, rounds, spread, target};

/// The time after which a gate has given back the memory that it needed only to start.
const SETTLING_TIME: Duration = Duration::from_secs(3);

struct Side {
    name: &'static str,
    workload: Workload,
    site: Site,
    races: Vec<Measured>,
}

struct Takeover {
    seconds: f64,
    megabytes: f64,
}

pub fn run() {
    let broker = Server::kafka();
    let mut sides = [("without a key", DropIds::Unique), ("keyed", DropIds::Keyed)].map(|(name, ids)| {
        let workload = Workload::small().with_ids(ids);
        Side { name, site: site_with_backlog(&broker, &workload, &USUAL), workload, races: Vec::new() }
    });
    // The broker's code is compiled as it runs, which would slow whoever goes first.
    race(Contender::Floor, 0, &sides[0].site, &sides[0].workload, &USUAL);
    for round in 0..rounds() {
        for side in &mut sides {
            side.races.push(race(Contender::Dropgate, round, &side.site, &side.workload, &USUAL));
        }
    }
    let takeovers = sides.each_ref().map(take_over);

    println!("| drops | thousand a second | CPU, µs each | peak MB | takeover, s | MB after it |");
    println!("| --- | --- | --- | --- | --- | --- |");
    for (side, takeovers) in sides.iter().zip(&takeovers) {
        let [rate, min, max] = spread(side.races.iter().map(|race| race.per_second / 1000.0));
        let [cpu, ..] = spread(side.races.iter().map(|race| race.cpu_micros));
        let [.., peak] = spread(side.races.iter().map(|race| race.peak_megabytes));
        let [.., seconds] = spread(takeovers.iter().map(|takeover| takeover.seconds));
        let [.., resident] = spread(takeovers.iter().map(|takeover| takeover.megabytes));
        let name = side.name;
        println!("| {name} | {rate:.0} ({min:.0}-{max:.0}) | {cpu:.2} | {peak:.0} | {seconds:.2} | {resident:.0} |");
    }
    println!();
    let ratios = sides[0].races.iter().zip(&sides[1].races).map(|(plain, keyed)| keyed.per_second / plain.per_second);
    target("the rate of keyed drops against others", spread(ratios)[0], 0.75..);
    let [plain, keyed] = takeovers.each_ref().map(|all| spread(all.iter().map(|takeover| takeover.megabytes))[0]);
    target("MB for 1,000,000 keys", keyed - plain, ..=64.0);
    target(
        "seconds to take them over, at worst",
        spread(takeovers[1].iter().map(|takeover| takeover.seconds))[2],
        ..=3.0,
    );
}

/// One gate works off the whole backlog. Then new gates start in turn, each with a retry waiting in every partition.
fn take_over(Side { site, workload, .. }: &Side) -> Vec<Takeover> {
    let entry = Contender::Dropgate.start(site, rounds(), workload, "lz4");
    let staging = site.topic("staging");
    let committed = site.kafka.progress(&entry.group, &staging);
    let until_drained = |ends: Vec<i64>| wait_until("staging is drained", || committed() == ends);
    until_drained(site.kafka.ends(&staging));
    let last_records = (0..USUAL.partitions).map(|run| workload.record(USUAL.records + 50 * run, USUAL.partitions));
    let retries = Vec::from_iter(last_records);
    site.stage(&retries);
    until_drained(site.kafka.ends(&staging));
    entry.process.stop();
    let is_keyed = !retries[0].headers.is_empty();

    let mut takeovers = Vec::new();
    for round in 0..rounds() {
        site.stage(&retries);
        let ends = site.kafka.ends(&staging);
        let began = Instant::now();
        let gate = site.start_gate(&format!("successor-{round}"), &[]);
        until_drained(ends);
        let seconds = began.elapsed().as_secs_f64();
        std::thread::sleep(SETTLING_TIME);
        takeovers.push(Takeover { seconds, megabytes: megabytes(gate.id(), "VmRSS:").unwrap() });
        if is_keyed {
            assert_eq!(gate.metric(&["dropgate_duplicates_total"]), retries.len() as f64);
            assert!(gate.metric(&["dropgate_remembered_keys"]) >= 999_000.0);
        }
        gate.stop();
    }
    site.kafka.delete(&[&entry.sink, &entry.dead]);
    takeovers
}
