//! What idle routes cost.

use std::time::{Duration, Instant};

use dropgate_testkit::{Kafka, Server, Service, Site};

use crate::{cpu_seconds, megabytes, number_from, target};

const START_TIMEOUT: Duration = Duration::from_secs(600);
/// A route closes its producer after 30 idle seconds.
const SETTLING: Duration = Duration::from_secs(45);
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);

pub fn run() {
    let broker = Server::kafka();
    let routes = number_from("BENCH_ROUTES", 100);
    let scrapes = number_from("BENCH_SCRAPES", 4) as u32;
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    let others = (1..routes).map(|number| format!("[[route]]\nname = '{}-{number}'\npartitions = 2\n", site.name));
    site.configure(&format!("partitions = 2\n{}", String::from_iter(others)));
    let began = Instant::now();
    let gate = site.start_gate("a", &[]);
    while gate.get("/readyz").0 != 200 {
        assert!(began.elapsed() < START_TIMEOUT, "{}", gate.log());
        std::thread::sleep(Duration::from_millis(500));
    }
    println!("{routes} new routes are ready after {:.0} s.\n", began.elapsed().as_secs_f64());
    std::thread::sleep(SETTLING);
    let warnings = || gate.log().matches(r#""level":"WARN""#).count();
    let earlier_warnings = warnings();
    println!("| | % of a core | MB | threads | open files |\n| --- | --- | --- | --- | --- |");
    let idle = observe(&gate, "idle", || std::thread::sleep(scrapes * SCRAPE_INTERVAL));
    observe(&gate, "scraped every 15 s", || {
        for _ in 0..scrapes {
            assert_eq!(gate.get("/metrics").0, 200);
            std::thread::sleep(SCRAPE_INTERVAL);
        }
    });
    println!();
    target("% of a core for each 100 idle routes", idle.percent * 100.0 / routes as f64, ..=10.0);
    target("MB for each 100", idle.megabytes * 100.0 / routes as f64, ..=200.0);
    target("warnings", (warnings() - earlier_warnings) as f64, ..=0.0);
}

struct Cost {
    percent: f64,
    megabytes: f64,
}

fn observe(gate: &Service, name: &str, during: impl FnOnce()) -> Cost {
    let began = Instant::now();
    let before = cpu_seconds(gate);
    during();
    let percent = 100.0 * (cpu_seconds(gate) - before) / began.elapsed().as_secs_f64();
    let megabytes = megabytes(gate.id(), "VmRSS:").unwrap();
    let [threads, files] =
        ["task", "fd"].map(|kind| std::fs::read_dir(format!("/proc/{}/{kind}", gate.id())).unwrap().count());
    println!("| {name} | {percent:.1} | {megabytes:.0} | {threads} | {files} |");
    Cost { percent, megabytes }
}
