//! The fault trials at full size. Each panics unless every record is accounted for.

use std::time::Duration;

use dropgate_testkit::{Kafka, Load, Server, Site, broker_restart_trial, crash_trial};

use crate::workload::Workload;

const RECORDS: usize = 1_000_000;

fn with_load(trial: impl FnOnce(&Site, &Server, &Load<'_>)) {
    let (workload, broker) = (Workload::small(), Server::kafka());
    let site = Site::new(crate::dropgate(), Kafka::at(&broker.address()));
    trial(&site, &broker, &Load { datums: &workload.datums, records: RECORDS, per_second: 100_000 });
    println!("Each of the {RECORDS} drops is in the right topic exactly once, in order, with its bytes unchanged.");
}

fn seconds(times: &[Duration]) -> String {
    times.iter().map(|time| format!("{:.1}", time.as_secs_f64())).collect::<Vec<_>>().join(", ")
}

pub fn crash() {
    with_load(|site, _, load| {
        let (resumed, aborted) = crash_trial(site, load);
        println!(
            "Five kills left {aborted} records in aborted transactions. Seconds from restart to first commit: {}.",
            seconds(&resumed)
        );
    });
}

pub fn restart() {
    with_load(|site, broker, load| {
        let resumed = broker_restart_trial(site, broker, load);
        println!(
            "Seconds from the broker's return until both gates commit, after SIGTERM and after SIGKILL: {}.",
            seconds(&resumed)
        );
    });
}
