//! The console's pages in Chromium, on a route with 1,000,000 letters, 1,000 contracts and 50 running stages.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use dropgate_consumer::{Outputs, Received, Stage};
use dropgate_devkit::reference::StepDrop;
use dropgate_schemas::{Contracts, Judge, Lock};
use dropgate_testkit::{Kafka, Record, Server, Service, Site, repository, wait_until};
use serde_json::json;

use crate::doors::client;
use crate::workload::{DropIds, Workload};
use crate::{cpu_seconds, peak_megabytes, rounds, spread, target};

const LETTERS: usize = 1_000_000;
const CONTRACTS: usize = 1000;
const AGENTS: usize = 20;
const STAGES: usize = 50;
const PARTITIONS: usize = 8;
/// The pause between the drops that flow meanwhile. Every stage commits each, on the cores that the browser has too.
const DROP_INTERVAL: Duration = Duration::from_secs(10);

/// A page by its path, and a selector for its content.
struct Page {
    name: &'static str,
    path: &'static str,
    content: &'static str,
}

const TRACE: &str = "trace?run=run-777777";
const PAGES: [Page; 7] = [
    Page { name: "Fleet", path: "fleet", content: ".edge" },
    Page { name: "Dead letters", path: "letters", content: "tbody tr" },
    Page { name: "Trace", path: TRACE, content: "progress" },
    Page { name: "Contracts", path: "contracts", content: "tbody tr" },
    Page { name: "one contract", path: "contracts?name=kind_500", content: ".fields" },
    Page { name: "Runs", path: "runs", content: ".card .state" },
    Page { name: "Overview", path: "", content: ".tile" },
];
const COUNTS: Page = Page { name: "the first count of all letters", path: "", content: ".bars a" };
const WHOLE_TRACE: Page = Page { name: "a whole trace", path: TRACE, content: ".trace li" };

pub fn run() {
    let broker = Server::kafka();
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    site.configure("");
    write_contracts(&site);
    let gate = site.gate();
    stage_refused_drops(&site);
    gate.stop();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| run_stages(&site, &is_done));
        scope.spawn(|| publish_steadily(&site, &is_done));
        let timed = scope.spawn(|| time_pages(&site)).join();
        is_done.store(true, Ordering::Relaxed);
        timed.unwrap();
    });
}

fn write_contracts(site: &Site) {
    for number in 0..CONTRACTS {
        let contract = json!({
            "type": "record",
            "name": format!("Kind{number}"),
            "imports": ["types/stamp.v1.avsc"],
            "fields": [{"name": "stamp", "type": "fleet.Stamp"}, {"name": "text", "type": "string"}, {"name": "pages", "type": "int"}],
            "rules": [{"name": "has_pages", "check": "this.pages > 0", "message": "a document has pages"}],
        });
        site.write(&format!("contracts/kind_{number}.v1.avsc"), contract.to_string());
    }
    site.run(&["schemas", "lock"]).lines(0);
}

/// Every agent writes every contract, and each drop is of a run of its own.
fn stage_refused_drops(site: &Site) {
    let contracts = Contracts::load(&site.path("contracts")).unwrap();
    let lock = Lock::read(&site.path("contracts")).unwrap();
    let kinds = Vec::from_iter(contracts.iter().filter(|contract| contract.name.starts_with("kind_")));
    let ids = Vec::from_iter(kinds.iter().map(|contract| lock.verify(contract).unwrap().id));
    let writer = site.kafka.writer(&site.topic("staging"), &[("linger.ms", "50")]);
    let judge = Judge::default();
    for number in 0..LETTERS {
        let stamp = json!({
            "drop_id": format!("00000000-0000-4000-8000-{number:012}"),
            "run_id": format!("run-{number}"),
            "agent": format!("agent-{}", number / CONTRACTS % AGENTS),
            "produced_at": "2026-01-01T00:00:00Z",
        });
        let drop = json!({"stamp": stamp, "text": "a lease of some length ".repeat(6), "pages": 0});
        let datum = judge.encode(kinds[number % CONTRACTS], &(&drop).into()).unwrap();
        writer.send(&Record::framed(ids[number % CONTRACTS], &datum).on((number / 7 % PARTITIONS) as i32));
    }
    writer.write([]);
    site.until_drained();
}

fn run_stages(site: &Site, is_done: &AtomicBool) {
    let client = client(site);
    let stopped = async || {
        while !is_done.load(Ordering::Relaxed) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let handle = async |_: Received<StepDrop>, _: Outputs| Ok(());
    let stages = (0..STAGES).map(|number| Stage::new(&client, &format!("stage-{number}")).run_until(handle, stopped()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(futures_util::future::try_join_all(stages)).unwrap();
}

fn publish_steadily(site: &Site, is_done: &AtomicBool) {
    let workload = Workload::small().with_ids(DropIds::Unique);
    let writer = site.kafka.writer(&site.topic("staging"), &[]);
    let good = (0..).filter(|number| !workload.is_bad(*number));
    for number in good.take_while(|_| !is_done.load(Ordering::Relaxed)) {
        writer.write([&workload.record(number, PARTITIONS)]);
        std::thread::sleep(DROP_INTERVAL);
    }
}

fn time_pages(site: &Site) {
    let mut gate = site.gate();
    wait_until("the stages run", || {
        let stages = site.run(&["stages"]).lines(0);
        stages.iter().filter(|stage| stage["state"] == "running").count() == STAGES
    });
    let mut first_visits = Vec::new();
    for page in &PAGES {
        gate.stop();
        gate = site.gate();
        first_visits.push(open(&gate, page));
    }
    gate.stop();
    gate = site.gate();
    let long_reads = [COUNTS, WHOLE_TRACE].map(|page| (open(&gate, &page), page.name));
    println!("| page | seconds, on a gate that has never been asked | later |\n| --- | --- | --- |");
    let mut slowest: f64 = 0.0;
    for (page, first) in PAGES.iter().zip(first_visits) {
        let [later, min, max] = spread((0..rounds()).map(|_| open(&gate, page)));
        println!("| {} | {first:.2} | {later:.2} ({min:.2}-{max:.2}) |", page.name);
        slowest = slowest.max(first).max(later);
    }
    for (seconds, name) in long_reads {
        println!("| {name} | {seconds:.1} | |");
    }
    println!("\nWhile Fleet is open the gate takes {:.0}% of a core.", 100.0 * cpu_share_under_fleet(&gate));
    println!("Its peak memory is {:.0} MB.\n", peak_megabytes(gate.id()).unwrap());
    target("seconds until the slowest page opens", slowest, ..1.0);
}

fn open(gate: &Service, page: &Page) -> f64 {
    let mut browser = Command::new(crate::cache().join("venv/bin/python"));
    browser.arg(repository().join("bench/console.py")).args([&gate.url(&format!("/{}", page.path)), page.content]);
    let ran = browser.output().unwrap();
    assert!(ran.status.success(), "{}: {}", page.name, String::from_utf8_lossy(&ran.stderr));
    serde_json::from_slice(&ran.stdout).unwrap()
}

fn cpu_share_under_fleet(gate: &Service) -> f64 {
    let began = Instant::now();
    let cpu_before = cpu_seconds(gate);
    for _ in 0..15 {
        gate.json("/api/overview");
        assert_eq!(gate.json("/api/fleet")["consumers"].as_array().unwrap().len(), STAGES);
        std::thread::sleep(Duration::from_secs(1));
    }
    (cpu_seconds(gate) - cpu_before) / began.elapsed().as_secs_f64()
}
