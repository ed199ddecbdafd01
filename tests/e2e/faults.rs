//! Exactly once under crashes, freezes, rebalances and broker failures.

use std::fs;
use std::os::unix::fs::FileExt;

use dropgate_testkit::{Kafka, Server, Service, Site, wait_until};

use crate::load::Load;
use crate::support::*;

fn until_it_commits(gate: &Service) {
    let before = gate.metric(&["dropgate_records_total"]);
    wait_until("the gate commits records", || gate.metric(&["dropgate_records_total"]) > before);
}

#[test]
fn a_gate_that_is_killed_again_and_again_loses_and_doubles_nothing() {
    let site = site();
    let load = Load { records: 60_000 };
    let [mut victim, _survivor] = Load::two_gates(&site);
    load.run_with(&site, 5, |_| {
        until_it_commits(&victim);
        site.freeze_in_transaction(&victim);
        victim.signal("KILL");
        victim = site.start_gate("a", &[]);
        until_it_commits(&victim);
    });
    load.check(&site);
    let mut written = 0;
    for role in ["sink", "dead"] {
        site.kafka.visit(&site.topic(role), "read_uncommitted", |_| written += 1);
    }
    assert!(written > load.records, "no kill cut a transaction short");
}

#[test]
fn a_gate_with_several_threads_shares_its_partitions_among_them_and_is_as_exact() {
    let site = site();
    let load = Load { records: 30_000 };
    site.configure("partitions = 8");
    site.set("threads = 3");
    let mut gate = site.gate();
    wait_until("its threads share the partitions", || gate.log().contains(r#""partitions":"[0, 3, 6]""#));
    load.run_with(&site, 2, |_| {
        site.freeze_in_transaction(&gate);
        gate.signal("KILL");
        gate = site.start_gate("a", &[]);
        wait_until("it has all partitions again", || gate.partitions().len() == 8);
    });
    load.check(&site);
}

#[test]
fn a_restart_of_the_broker_needs_no_operator() {
    let broker = Server::kafka();
    let site = Site::new(BINARY, Kafka::at(&broker.address()));
    let load = Load { records: 45_000 };
    let gates = Load::two_gates(&site);
    load.run_with(&site, 2, |number| {
        broker.command(["stop", "kill"][number]);
        for gate in &gates {
            wait_until("the gate notices", || gate.get("/readyz").0 == 503);
        }
        broker.command("start");
        gates.iter().for_each(until_it_commits);
    });
    load.check(&site);
    gates.iter().for_each(Service::until_ready);
}

#[test]
fn gates_join_and_stop_under_load_and_a_stop_aborts_nothing() {
    let site = site();
    let load = Load { records: 30_000 };
    let [first, second] = Load::two_gates(&site);
    let mut running = vec![first, second];
    load.run_with(&site, 3, |turn| {
        running.remove(0).stop();
        wait_until("the gate that stays has all partitions", || running[0].partitions().len() == 8);
        running.push(site.start_gate(&format!("new-{turn}"), &[]).ready());
    });
    load.check(&site);
    let mut written = 0;
    site.kafka.visit(&site.topic("sink"), "read_uncommitted", |_| written += 1);
    assert_eq!(written, load.records / 50 * 49);
}

#[test]
fn a_gate_frozen_in_mid_transaction_is_fenced_and_rejoins() {
    let site = site();
    let load = Load { records: 40_000 };
    site.configure("partitions = 8");
    let frozen = site.gate();
    let mut other = None;
    load.run_with(&site, 1, |_| {
        site.freeze_in_transaction(&frozen);
        let successor = other.insert(site.start_gate("b", &[]));
        wait_until("the other gate takes over", || {
            successor.partitions().len() == 8 && successor.metric(&["dropgate_records_total"]) > 0.0
        });
        frozen.signal("CONT");
        wait_until("the thawed gate rejoins", || successor.partitions().len() == 4 && frozen.partitions().len() == 4);
    });
    load.check(&site);
    assert!(frozen.metric(&["dropgate_transactions_total", "aborted"]) > 0.0);
    frozen.until_ready();
}

#[test]
fn two_gates_with_one_id_fence_each_other_but_stay_exact() {
    let site = site();
    let load = Load { records: 10_000 };
    site.configure("partitions = 8");
    let gate = site.gate();
    load.run_with(&site, 1, |_| {
        let twin = site.start_gate("a", &[]);
        wait_until("both have been fenced", || [&gate, &twin].iter().all(|one| one.log().contains("starting again")));
    });
    load.check(&site);
}

#[test]
fn a_gate_waits_for_its_broker_and_never_skips_a_batch_that_it_cannot_fetch() {
    let broker = Server::kafka();
    let site = Site::new(BINARY, Kafka::at(&broker.address()));
    broker.command("kill");
    let gate = site.start_gate("a", &[]);
    gate.until_troubled_by("cannot reach Kafka");
    broker.command("start");
    gate.ready().stop();

    let writer = site.kafka.writer(&site.topic("staging"), &[("compression.type", "none")]);
    for record in &[good(), good().keyed("the damaged batch"), good(), good().on(1)] {
        writer.write([record]);
    }
    let segment = broker.data().join(format!("{}-0/00000000000000000000.log", site.topic("staging")));
    let at = fs::read(&segment).unwrap().windows(7).position(|bytes| bytes == b"damaged").unwrap() as u64;
    let segment = fs::File::options().write(true).open(segment).unwrap();
    segment.write_all_at(b"D", at).unwrap();

    let gate = site.start_gate("a", &[]);
    gate.until_troubled_by("cannot fetch");
    wait_until("the other partition flows", || site.read("sink").iter().any(|record| record.partition == 1));
    assert!(site.read("sink").iter().all(|record| record.origin().2 == 0), "nothing behind the damage is forwarded");
    assert_eq!(gate.metric(&["dropgate_held_partitions"]), 1.0);
    segment.write_all_at(b"d", at).unwrap();
    assert_eq!(settle(&site, |_| false).0.len(), 4);
    gate.until_ready();
}
