//! Contracts change under a running gate.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use dropgate_testkit::{Record, Service, Site, http, wait_until};
use serde_json::{Value, json};

use crate::mock_registry::{MockRegistry, Mood};
use crate::support::*;

fn contracts(gate: &Service) -> Value {
    gate.json("/healthz")["contracts"].take()
}

/// Makes a change, and waits until the gate has taken it up.
fn reloaded(gate: &Service, change: impl FnOnce()) {
    let before = contracts(gate)["hash"].take();
    change();
    wait_until("the contracts are reloaded", || contracts(gate)["hash"] != before);
}

fn is_accepted(site: &Site, record: &Record) -> bool {
    let before = site.read("sink").len();
    site.stage([record]);
    site.drained().0.len() > before
}

#[test]
fn a_change_is_taken_up_and_a_broken_set_is_refused_while_the_old_one_stays() {
    let site = one_partition();
    let gate = site.gate();
    assert!(!is_accepted(&site, &bad()));
    reloaded(&gate, || loosen(&site));
    let hash = contracts(&gate)["hash"].as_str().unwrap().to_owned();
    assert!(is_accepted(&site, &bad()) && gate.metric(&["dropgate_contracts_info", &hash]) == 1.0);

    let lock = fs::read_to_string(site.path("contracts/registry.lock")).unwrap();
    for (file, from, to, cause) in [
        ("types/stamp.v1.avsc", "this.attempt", "this.atempt", "did you mean `attempt`"),
        ("step_drop.v1.avsc", r#""name": "label""#, r#""name": "title2""#, "step_drop.v1"),
        ("registry.lock", r#""id": 5"#, r#""id": 55"#, "a lock only grows"),
    ] {
        edit(&site, file, from, to);
        wait_until(cause, || contracts(&gate)["problem"].as_str().is_some_and(|problem| problem.contains(cause)));
        assert!(is_accepted(&site, &bad()) && contracts(&gate)["hash"] == *hash && gate.get("/readyz").0 == 200);
        assert_eq!(gate.metric(&["dropgate_contracts_last_reload_successful"]), 0.0);
        edit(&site, file, to, from);
        wait_until("the mended set loads", || contracts(&gate)["problem"].is_null());
    }
    assert_eq!(lock, fs::read_to_string(site.path("contracts/registry.lock")).unwrap());

    let reloads = || gate.log().matches("reloaded the contracts").count();
    let before = reloads();
    gate.signal("HUP");
    wait_until("SIGHUP reloads", || reloads() > before);
    gate.stop();
}

#[test]
fn a_configmaps_swap_brings_a_new_contract_to_the_gate_its_door_and_its_registry_at_once() {
    let site = one_partition();
    let copy = |to: &str| {
        assert!(
            Command::new("cp").args(["-r", "contracts", to]).current_dir(site.path("")).status().unwrap().success()
        );
    };
    fs::create_dir(site.path("mounted")).unwrap();
    copy("mounted/..old");
    site.write("contracts/note.v1.avsc", r#"{"type": "record", "name": "Note", "stamped": false, "fields": []}"#);
    let note_schema = format!("/registry/schemas/ids/{}", site.lock_new());
    loosen(&site);
    copy("mounted/..new");
    let link = |name: &str| symlink(format!("..data/{name}"), site.path("mounted").join(name)).unwrap();
    symlink("..old", site.path("mounted/..data")).unwrap();
    for entry in fs::read_dir(site.path("mounted/..old")).unwrap() {
        link(entry.unwrap().file_name().to_str().unwrap());
    }

    let gate = site.start_gate("a", &["--contracts", "mounted"]).ready();
    let post = |contract: &str, body: Value| {
        http("POST", &gate.url(&format!("/v1/drops/{contract}")), &body.to_string()).unwrap().0
    };
    let probe = || [post("note", json!({})), post("step_drop", json!(classified("a", 2.0))), gate.get(&note_schema).0];
    assert_eq!(probe(), [404, 422, 404]);
    reloaded(&gate, || {
        symlink("..new", site.path("mounted/..data_tmp")).unwrap();
        fs::rename(site.path("mounted/..data_tmp"), site.path("mounted/..data")).unwrap();
        link("note.v1.avsc");
        fs::remove_dir_all(site.path("mounted/..old")).unwrap();
    });
    assert_eq!(probe(), [200, 200, 200]);
}

#[test]
fn a_reload_needs_no_registry_for_the_ids_that_were_known() {
    let site = site();
    let registry = MockRegistry::start();
    registry.add(Site::STEP_DROP, json!({"schema": step_drop_text()}));
    site.configure(&format!("partitions = 1\n[registry]\nurl = '{}'", registry.url));
    let gate = site.gate();
    assert!(!is_accepted(&site, &bad()));
    registry.turn(Mood::RefusesConnections);
    reloaded(&gate, || loosen(&site));
    assert!(is_accepted(&site, &bad()));
    wait_until("the metrics tell of the registry", || gate.metric(&["dropgate_registry_up"]) == 0.0);
    registry.turn(Mood::Well);
    wait_until("and of its return", || gate.metric(&["dropgate_registry_up"]) == 1.0);
}
