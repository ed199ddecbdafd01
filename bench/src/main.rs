//! The benchmarks behind docs/performance.md. `bench/run` prepares what they need.

mod commands;
mod console;
mod contenders;
mod distance;
mod doors;
mod failover;
mod faults;
mod floor;
mod gates;
mod judge;
mod keys;
mod latency;
mod letters;
mod routes;
mod runs;
mod soak;
mod stages;
mod workload;

use std::fmt::Debug;
use std::ops::RangeBounds;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use dropgate_testkit::{Service, Site};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BENCHMARKS: [(&str, fn()); 15] = [
    ("judge", judge::run),
    ("gates", gates::run),
    ("keys", keys::run),
    ("latency", latency::run),
    ("distance", distance::run),
    ("routes", routes::run),
    ("doors", doors::run),
    ("stages", stages::run),
    ("letters", letters::run),
    ("console", console::run),
    ("commands", commands::run),
    ("runs", runs::run),
    ("failover", failover::run),
    ("faults", faults::run),
    ("soak", soak::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if wanted.first().is_some_and(|first| first == "--floor") {
        return floor::serve(&wanted[1..]);
    }
    if let Some(unknown) = wanted.iter().find(|name| BENCHMARKS.iter().all(|(known, _)| known != name)) {
        eprintln!("there is no benchmark `{unknown}`; there are: {}", BENCHMARKS.map(|(name, _)| name).join(", "));
        std::process::exit(2);
    }
    for (name, run) in BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name)) {
        println!("\n## {name}\n");
        run();
    }
}

fn dropgate() -> PathBuf {
    let built = || std::env::current_exe().unwrap().with_file_name("dropgate");
    std::env::var_os("BENCH_DROPGATE").map_or_else(built, PathBuf::from)
}

fn cache() -> PathBuf {
    std::env::var_os("DROPGATE_CACHE").expect("run this through bench/run").into()
}

fn number_from(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |number| number.parse().unwrap())
}

fn rounds() -> usize {
    number_from("BENCH_ROUNDS", 3)
}

/// Whether a variable that lists names between commas is unset, or has this one.
fn is_chosen(variable: &str, name: &str) -> bool {
    std::env::var(variable).ok().is_none_or(|names| names.split(',').any(|one| one == name))
}

fn target(name: &str, figure: f64, wanted: impl RangeBounds<f64> + Debug) {
    println!("- {}: {name}: {figure:.2}, wanted {wanted:?}", if wanted.contains(&figure) { "met" } else { "MISSED" });
}

/// The seconds and the peak megabytes of a command that exits with `code`.
fn measure(site: &Site, line: &str, code: i32) -> (f64, f64) {
    let began = Instant::now();
    let mut peak = 0.0;
    let mut child =
        site.command(&Vec::from_iter(line.split(' '))).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    loop {
        if let Some(status) = child.try_wait().unwrap() {
            assert_eq!(status.code(), Some(code), "{line}");
            return (began.elapsed().as_secs_f64(), peak);
        }
        peak = peak_megabytes(child.id()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn cpu_seconds(process: &Service) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    // User and system time, in hundredths, follow the name.
    let times = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// `None` once the process has ended.
fn peak_megabytes(process: u32) -> Option<f64> {
    megabytes(process, "VmHWM:")
}

fn megabytes(process: u32, measure: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(measure))?.trim().trim_end_matches(" kB");
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// The median, the least and the greatest.
fn spread(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    [values[values.len() / 2], values[0], values[values.len() - 1]]
}
