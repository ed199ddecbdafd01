//! Runs and the bus, on real Kafka.

use std::collections::HashSet;
use std::net::TcpListener;

use dropgate_producer::built_in::Ending;
use dropgate_producer::{Client, Door, Run};
use dropgate_testkit::{Ran, Record, Service, Site, free_port, wait_until};
use serde_json::json;

use crate::run_endings::{end_of, returned, run_script, words};
use crate::run_stopping::{FAMILY, survivors};
use crate::support::*;

/// What another host sees.
fn from_afar(site: &Site) -> Vec<String> {
    words(&site.path(""), "--runs-dir elsewhere --since 1h")
}

#[test]
fn an_ending_waits_on_disk_while_the_bus_is_down_and_is_sent_once_by_a_flush_or_the_next_run() {
    let site = site();
    let _gate = site.gate();
    let folder = site.path("");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = format!("127.0.0.1:{}", free_port());
    for brokers in [&closed, &silent.local_addr().unwrap().to_string()] {
        let ran = Ran::of(&mut run_script(&folder, &format!("--brokers {brokers}"), "exit 1"), b"");
        assert!(returned(&ran).ending == Ending::Failed && ran.stderr.contains("waits on disk"), "{ran:?}");
    }
    site.run(&["runs", "flush", "--brokers", &closed]).failed_with("cannot reach Kafka");
    assert_eq!(words(&folder, &format!("--brokers {closed}")), ["failed", "failed"]);
    assert!(from_afar(&site).is_empty());

    let flushes = [(); 3].map(|()| Service::start(&mut site.command(&["runs", "flush"])));
    assert_eq!(flushes.map(|flush| flush.wait().lines(0)[0]["sent"].as_u64().unwrap()).iter().sum::<u64>(), 4);
    end_of(&folder, &format!("--brokers {closed} --preflight false"), "true");
    let unsent = || std::fs::read_dir(folder.join(".dropgate/runs/.unsent")).unwrap().count();
    let next = Service::start(&mut run_script(&folder, "", "until [ -f go ]; do sleep 0.02; done"));
    wait_until("the next run has sent it", || from_afar(&site) == ["failed", "failed", "refused", "running"]);
    site.write("go", "");
    next.wait();
    site.run(&["runs", "flush"]).lines(0);
    wait_until("its own ending is there", || from_afar(&site)[3] == "complete");
    let staged = site.kafka.read(&format!("{}-own.staging", site.name));
    assert_eq!((staged.iter().map(|record| &record.key).collect::<HashSet<_>>().len(), unsent()), (7, 0));
}

#[test]
fn on_the_bus_a_run_whose_runner_was_killed_is_running_and_then_lost() {
    let site = site();
    let _gate = site.gate();
    let folder = site.path("");
    let runner = Service::start(&mut run_script(&folder, "--timeout 10s --grace 100ms", &format!("{FAMILY}; wait")));
    wait_until("the bus knows of it", || folder.join("up").exists() && from_afar(&site) == ["running"]);
    runner.signal("KILL");
    runner.wait();
    assert_eq!([from_afar(&site), words(&folder, "")], [["running"], ["lost"]]);
    wait_until("its deadline has passed", || from_afar(&site) == ["lost"]);
    assert_eq!(survivors(&folder), 0);
}

#[test]
fn the_commands_own_drops_join_the_run() {
    let site = site();
    let _gate = site.gate();
    site.write("drop.json", json!(classified("lease", 0.5)).to_string());
    let script = format!("'{BINARY}' send --contract step_drop drop.json");
    assert_eq!(end_of(&site.path(""), "--agent reader --run-id r-7 --attempt 3", &script).ending, Ending::Complete);
    let stamp = &site.run(&["tail"]).lines(0)[0]["record"]["stamp"];
    assert_eq!(json!([stamp["agent"], stamp["run_id"], stamp["attempt"]]), json!(["reader", "r-7", 3]));
}

#[test]
fn a_record_that_cannot_be_read_hides_no_run() {
    let site = site();
    let _gate = site.gate();
    let sink = format!("{}-own.sink", site.name);
    let strays = (0..site.kafka.partitions(&sink)).map(|partition| Record::of("stray").on(partition));
    site.kafka.writer(&sink, &[]).write(&Vec::from_iter(strays));
    Ran::of(&mut run_script(&site.path(""), "", "exit 1"), b"");
    wait_until("the run is listed", || from_afar(&site) == ["failed"]);
    assert!(site.run(&["runs"]).stderr.contains("cannot be read"));
}

#[test]
fn each_run_that_a_wrapped_agent_opens_has_its_own_idempotency_keys() {
    const AS_AGENT: &str = "DROPGATE_TEST_AS_AGENT";
    // The test starts itself as the agent, since a test cannot safely change its own environment.
    if std::env::var_os(AS_AGENT).is_some() {
        let client = Client::connect().unwrap();
        let first = Run::new("a");
        let runs = [
            ("first", first.clone()),
            ("a retry of the first", first),
            ("second", Run::new("a")),
            ("whole run", Run::from_env().unwrap()),
            ("a retry in the whole run", Run::new("a").id("r-7")),
        ];
        for (question, run) in runs {
            drop(Door::open(&client, run).unwrap().prepare(&request(question)).idempotency_key("k").publish().unwrap());
        }
        return;
    }
    let site = one_partition();
    let _gate = site.gate();
    let mut wrapped = site.command(&["run", "--agent", "a", "--run-id", "r-7", "--"]);
    wrapped.arg(std::env::current_exe().unwrap()).arg("each_run_that_a_wrapped_agent_opens").env(AS_AGENT, "1");
    let ran = Ran::of(&mut wrapped, b"");
    assert_eq!(ran.code, 0, "{ran:?}");
    site.until_drained();
    let read = site.run(&["tail"]).lines(0);
    assert_eq!(Vec::from_iter(read.iter().map(|line| &line["record"]["question"])), ["first", "second", "whole run"]);
    assert!(read.iter().all(|line| line["record"]["stamp"]["run_id"] == "r-7"));
}
