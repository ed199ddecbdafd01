//! Projects that share a cluster, and branches that share a lock.

use std::fs;
use std::path::Path;
use std::process::Command;

use dropgate_testkit::{Kafka, Ran, Service, wait_until};
use serde_json::{Value, json};

use crate::support::*;

fn command(folder: &Path, line: &str) -> Command {
    let mut command = dropgate(folder, &["--output", "json"]);
    command.args(line.split(' '));
    command
}

fn run(folder: &Path, line: &str) -> Ran {
    Ran::of(&mut command(folder, line), b"")
}

#[test]
fn two_new_projects_on_one_cluster_share_no_drops_runs_or_transactional_ids() {
    let kafka = Kafka::shared();
    let root = tempfile::tempdir().unwrap();
    let unique = &noise(32)[..10];
    let names = ["shop", "lab"].map(|name| format!("{name}-{unique}"));
    let folders = names.each_ref().map(|name| root.path().join(name));
    let mut gates = Vec::new();
    for (name, folder) in names.iter().zip(&folders) {
        run(root.path(), &format!("init {name}")).lines(0);
        let edit = |file: &str, from: &str, to: &str| {
            fs::write(folder.join(file), fs::read_to_string(folder.join(file)).unwrap().replace(from, to)).unwrap();
        };
        edit("dropgate.toml", "localhost:9092", &kafka.brokers);
        // Each has its own shape of `summary.v1`, which the other's gate would refuse.
        edit("contracts/summary.v1.avsc", "Summary", &name.replace('-', "_"));
        run(folder, "schemas lock").lines(0);
        gates.push(Service::start(&mut command(folder, "gate --id gate-0 --listen 127.0.0.1:0")));
    }
    gates.iter().for_each(Service::until_ready);

    for (name, folder) in names.iter().zip(&folders) {
        let good = fs::read_to_string(folder.join("examples/good.json")).unwrap().replace('\n', "");
        let drops = (0..10).map(|number| good.replace("6f1c0b8e", &format!("{number:08}")) + "\n");
        fs::write(folder.join("ten.jsonl"), String::from_iter(drops)).unwrap();
        run(folder, "send --contract summary ten.jsonl").lines(0);
        run(folder, "send --contract summary examples/bad.json").lines(1);
        assert_eq!(run(folder, &format!("run --agent {name} -- true")).code, 0);
    }
    for ((name, folder), gate) in names.iter().zip(&folders).zip(&gates) {
        assert_eq!(kafka.read(&format!("{name}.sink")).len(), 10);
        wait_until("the door's refusal and the run's two events have passed", || {
            run(folder, "tail --route dropgate").lines(0).len() == 3
        });
        let runs = run(folder, "runs --runs-dir none").lines(0);
        assert_eq!(Value::from_iter(runs.iter().map(|run| run["agent"].clone())), json!([name]));
        assert!(!gate.log().contains("starting again"), "{}", gate.log());
    }
}

#[test]
fn two_branches_lock_different_ids_and_one_command_merges_their_locks() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path();
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]).args(line.split(' '));
        Ran::of(git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(folder), b"").code
    };
    let lock_and_commit = || {
        let id = run(folder, "schemas lock").lines(0)[0]["id"].clone();
        assert_eq!([git("add ."), git("commit -m contract")], [0, 0]);
        id
    };
    let add = |name: &str| {
        let contract =
            json!({"type": "record", "name": name, "stamped": false, "fields": [{"name": "cents", "type": "long"}]});
        fs::write(folder.join(format!("contracts/{name}.v1.avsc")), contract.to_string()).unwrap();
        lock_and_commit()
    };
    run(folder, "init --name billing").lines(0);
    assert_eq!(git("init -b main"), 0);
    let summary = lock_and_commit();
    assert_eq!(git("branch refunds"), 0);
    let charge = add("charge");
    assert_eq!(git("checkout refunds"), 0);
    let refund = add("refund");
    assert_ne!(charge, refund);

    assert_eq!(git("merge main"), 1);
    for line in ["gate", "schemas lock --check"] {
        run(folder, line).failed_with("conflict markers; run `dropgate schemas lock`");
    }
    assert!(run(folder, "schemas lock").lines(0).is_empty(), "no contract needs a new id");
    let lock: Value = serde_json::from_slice(&fs::read(folder.join("contracts/registry.lock")).unwrap()).unwrap();
    let ids = lock["schemas"].as_array().unwrap().iter().map(|entry| entry["id"].clone());
    assert_eq!(Vec::from_iter(ids), [summary, charge, refund]);
}
