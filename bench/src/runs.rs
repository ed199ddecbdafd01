//! What `dropgate run` adds to a command that does nothing, and what a long history costs `dropgate runs`.

use std::process::{Command, Stdio};
use std::time::Instant;

use dropgate_testkit::{Kafka, Server, Site, drops, free_port};
use serde_json::Value;

use crate::{measure, spread};

const ROUNDS: usize = 101;

pub fn run() {
    let broker = Server::kafka();
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    let _gate = site.gate();
    let closed = format!("127.0.0.1:{}", free_port());
    // On a disk, since a run syncs its files.
    let bare = crate::cache().join("bench-runs");
    std::fs::create_dir_all(&bare).unwrap();
    let wrapped = |options: &[&str], home: &str| {
        let mut command = Command::new(crate::dropgate());
        command.arg("run").args(options).args(["--runs-dir", home, "--", "true"]).current_dir(&bare);
        command
    };
    let contenders = [
        ("`true` alone", Command::new("true")),
        ("`dropgate run -- true`, no bus", wrapped(&[], "none")),
        ("the same, bus down", wrapped(&["--brokers", &closed], "down")),
        ("the same, bus up", wrapped(&["--config", site.path("dropgate.toml").to_str().unwrap()], "up")),
    ];
    println!("| command | ms |\n| --- | --- |");
    for (name, mut command) in contenders {
        let [median, min, max] = spread((0..ROUNDS).map(|_| {
            let began = Instant::now();
            assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
            began.elapsed().as_secs_f64() * 1000.0
        }));
        println!("| {name} | {median:.1} ({min:.1}-{max:.1}) |");
    }
    assert_eq!(std::fs::read_dir(bare.join("up/.unsent")).unwrap().count(), 0);
    let folder = std::fs::read_dir(bare.join("none")).unwrap().map(|entry| entry.unwrap().path().join("result.json"));
    let result = folder.filter_map(|file| std::fs::read(file).ok()).next().unwrap();
    std::fs::remove_dir_all(bare).unwrap();
    list_newest(&site, serde_json::from_slice(&result).unwrap());
}

/// Fills the sink with copies of one run's result.
fn list_newest(site: &Site, mut result: Value) {
    println!("\n| runs | `runs --limit 1`, seconds | peak memory, MB |\n| --- | --- | --- |");
    for numbers in [0..20_000, 20_000..200_000, 200_000..1_000_000] {
        let total = numbers.end;
        let line = |number| {
            result["stamp"]["drop_id"] = drops::drop_id(number).into();
            result["stamp"]["run_id"] = format!("run-{number}").into();
            format!("{result}\n")
        };
        site.write("results.jsonl", String::from_iter(numbers.map(line)));
        measure(site, "send --route dropgate --contract door_return results.jsonl", 0);
        let (seconds, megabytes) = measure(site, "runs --limit 1", 0);
        println!("| {total} | {seconds:.1} | {megabytes:.0} |");
    }
}
