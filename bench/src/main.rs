//! The benchmarks behind docs/performance.md. `bench/run` prepares what they need.

mod doors;
mod faults;
mod gates;
mod judge;
mod letters;
mod runs;
mod workload;

use std::path::PathBuf;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BENCHMARKS: [(&str, fn()); 7] = [
    ("judge", judge::run),
    ("gates", gates::run),
    ("doors", doors::run),
    ("letters", letters::run),
    ("runs", runs::run),
    ("crash", faults::crash),
    ("restart", faults::restart),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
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
    std::env::current_exe().unwrap().with_file_name("dropgate")
}

fn cache() -> PathBuf {
    std::env::var_os("DROPGATE_CACHE").expect("run this through bench/run").into()
}

/// `None` once the process has ended.
fn peak_megabytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().trim_end_matches(" kB");
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// The median, the least and the greatest.
fn spread(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    [values[values.len() / 2], values[0], values[values.len() - 1]]
}
