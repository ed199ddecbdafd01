//! What `dropgate run` adds to a command that does nothing.

use std::process::{Command, Stdio};
use std::time::Instant;

use dropgate_testkit::{Kafka, Server, Site, free_port};

use crate::spread;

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
    std::fs::remove_dir_all(bare).unwrap();
}
