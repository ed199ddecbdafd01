//! The check of what a route's gates have published against this project.

use dropgate_bus::{Project, TopicSettings, now_millis};
use dropgate_config::Route;
use dropgate_records::published::Published;

use super::check::{Check, Findings, Grade};
use crate::agreement::id_conflicts;

pub(super) fn check(project: &Project, route: &Route, topic: &TopicSettings) -> Vec<Check> {
    let Some(log) = project.log_of(route) else { return Vec::new() };
    let mut findings = Findings::new("contracts", Some(route));
    if let Err(cause) = log.await_loaded() {
        findings.add(Grade::Failed, cause);
        return findings.found;
    }
    match id_conflicts(project, route) {
        Ok(conflicts) => {
            for conflict in conflicts {
                findings.add(Grade::Failed, conflict);
            }
        }
        Err(cause) => findings.add(Grade::Warning, format_args!("the ids were not compared: {cause}")),
    }
    if !topic.compacted {
        let advice = "so heartbeats pile up, and doors open ever more slowly; set cleanup.policy=compact";
        findings.add(Grade::Warning, format_args!("{} is not compacted, {advice}", route.contracts_topic));
    }
    let own_hash = project.contracts.hash();
    let gates = log.read(live_gates);
    for LiveGate { id, hash } in gates.iter().filter(|gate| gate.hash != own_hash) {
        findings
            .add(Grade::Warning, format_args!("the gate {id} has the contracts {hash}, and this folder {own_hash}"));
    }
    let ids: Vec<&str> = gates.iter().map(|gate| gate.id.as_str()).collect();
    let live = if ids.is_empty() { "no gate is live".into() } else { format!("live gates: {}", ids.join(", ")) };
    findings.or_ok(format_args!("the ids agree with the route's; {live}"))
}

struct LiveGate {
    id: String,
    /// That of its contracts folder.
    hash: String,
}

fn live_gates(published: &Published) -> Vec<LiveGate> {
    let now = now_millis();
    let mut live = Vec::new();
    for gate in published.gates().filter(|gate| gate.is_live_at(now)) {
        if let Some(set) = published.set(&gate.presence.set) {
            live.push(LiveGate { id: gate.presence.gate.clone(), hash: set.hash.clone() });
        }
    }
    live
}
