//! Checks a deployment from outside. It changes nothing.

mod check;
mod contracts;
mod grants;
mod topic_commands;
mod topics;
mod writers;

use dropgate_bus::{Admin, BusError, Project, Registry};
use dropgate_config::{Config, Route, TopicRole};

use check::Findings;
pub use check::{Check, Grade};
pub use grants::{Principals, RoleCommands, acl_commands};
pub use topic_commands::{TopicCommand, topic_commands};
use topics::Topic;
pub use writers::SINK_WRITERS;

struct Cluster {
    admin: Admin,
    brokers: usize,
}

/// Runs every check.
pub fn examine(project: &Project, principals: &Principals) -> Vec<Check> {
    let config = &project.config;
    let cluster = connect(config);
    let mut checks = check_connection(config, cluster.as_ref().err());
    checks.extend(check_registry(project));
    if let Ok(cluster) = cluster {
        for route in &config.routes {
            checks.extend(check_route(&cluster, project, route, principals));
        }
    }
    checks
}

fn connect(config: &Config) -> Result<Cluster, BusError> {
    let admin = Admin::connect(config)?;
    let brokers = admin.broker_count(&config.routes[0].staging)?;
    Ok(Cluster { admin, brokers })
}

fn check_connection(config: &Config, failure: Option<&BusError>) -> Vec<Check> {
    let mut findings = Findings::new("connection", None);
    let protocol = config.kafka.get("security.protocol").map_or("PLAINTEXT".into(), |name| name.to_uppercase());
    if let Some(cause) = failure {
        findings.add(Grade::Failed, cause);
    } else if protocol == "SASL_PLAINTEXT" {
        findings.add(Grade::Warning, "records and credentials cross the network unencrypted; use SASL_SSL");
    }
    findings.or_ok(format_args!("{} answers over {protocol}", config.brokers()))
}

fn check_registry(project: &Project) -> Vec<Check> {
    let mut findings = Findings::new("registry", None);
    let routes = &project.config.routes;
    if let Err(cause) = project.registry.probe(&routes[0].staging) {
        findings.add(Grade::Failed, cause);
        return findings.found;
    }
    for route in routes {
        // Without the built-in contracts the gate still works, but runs and doors' refusals are not reported.
        let grade = if route.is_built_in() { Grade::Warning } else { Grade::Failed };
        for contract in project.contracts_of(route).iter().filter(|contract| !contract.retired) {
            if let Err(cause) = project.registry.id_of(contract, &route.staging) {
                findings.add(grade, cause);
            }
        }
    }
    let registry = if matches!(project.registry, Registry::BuiltIn(_)) { "registry.lock" } else { "the registry" };
    findings.or_ok(format_args!("{registry} has every live contract"))
}

fn check_route(cluster: &Cluster, project: &Project, route: &Route, principals: &Principals) -> Vec<Check> {
    let config = &project.config;
    let mut findings = Findings::new("topics", Some(route));
    let mut found = Vec::new();
    for (role, name) in grants::topics_in_use(route) {
        let describe = || -> Result<Topic<'_>, BusError> {
            let hint = if route.observes { "" } else { "; `dropgate gate` creates it, or says why not" };
            let layout = cluster.admin.layout(name)?;
            let layout = layout.ok_or_else(|| BusError::MissingTopic { topic: name.into() }.advise(hint))?;
            Ok(Topic { role, name, layout, settings: cluster.admin.settings(name)? })
        };
        match describe() {
            Ok(topic) => found.push(topic),
            Err(cause @ BusError::TopicDenied { .. }) if role.is_optional() => {
                findings.add(Grade::Warning, cause.advise("; run the script of `dropgate doctor --acls`"));
            }
            Err(cause) => findings.add(Grade::Failed, cause),
        }
    }
    topics::check_safety(route, &found, cluster.brokers, &mut findings);
    let mut checks = findings.or_ok("all exist, with leaders and safe settings");
    if route.observes {
        return checks;
    }
    let is_found = |role: TopicRole| found.iter().any(|topic| topic.role == role);
    if route.topics().iter().all(|(role, _)| role.is_optional() || is_found(*role)) {
        checks.extend(topics::check_retention(route, &found));
        checks.extend(topics::check_drift(config, route, &found, |topic, key, value| {
            cluster.admin.objection_to(topic, key, value)
        }));
        checks.extend(topics::check_sizes(route, &found));
    }
    if let Some(topic) = found.iter().find(|topic| topic.role == TopicRole::Contracts) {
        checks.extend(contracts::check(project, route, &topic.settings));
        checks.extend(writers::check_contracts(config, route, principals, cluster.admin.acls(topic.name)));
    }
    if let Some(topic) = found.iter().find(|topic| topic.role == TopicRole::Requeued) {
        checks.extend(writers::check_requeued(config, route, principals, cluster.admin.acls(topic.name)));
    }
    checks.extend(writers::check(config, route, principals, cluster.admin.acls(&route.sink)));
    checks
}
