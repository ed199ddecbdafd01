//! Checks a deployment from outside. It changes nothing.

mod grants;
mod writers;

use std::fmt::Display;

use dropgate_bus::{Admin, BusError, Project, Registry, TopicLayout, TopicPlan, TopicSettings, unsafe_settings};
use dropgate_config::TopicRole;
use dropgate_config::{Config, Route};
use serde::Serialize;

pub use grants::{Principals, acl_commands};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    /// It works, with a risk that may have been chosen.
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub check: &'static str,
    pub route: Option<String>,
    pub grade: Grade,
    pub message: String,
    /// Shell commands that mend it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

/// One check of one route. With nothing found, it says what holds.
struct Findings(Vec<(Grade, String)>);

impl Findings {
    fn add_if(&mut self, applies: bool, grade: Grade, message: impl Display) {
        self.0.extend(applies.then(|| (grade, message.to_string())));
    }

    fn into_checks(mut self, check: &'static str, route: Option<&Route>, otherwise: impl Display) -> Vec<Check> {
        self.add_if(self.0.is_empty(), Grade::Ok, otherwise);
        let route = route.map(|route| route.name.clone());
        self.0
            .into_iter()
            .map(|(grade, message)| Check { check, route: route.clone(), grade, message, commands: Vec::new() })
            .collect()
    }
}

struct Topic<'a> {
    role: TopicRole,
    name: &'a str,
    layout: TopicLayout,
    settings: TopicSettings,
}

pub fn examine(project: &Project, principals: &Principals) -> Vec<Check> {
    let config = &project.config;
    let reach = || {
        let admin = Admin::connect(config)?;
        Ok::<_, BusError>((admin.broker_count(&config.routes[0].staging)?, admin))
    };
    let (reached, mut found) = (reach(), Findings(Vec::new()));
    let protocol = config.kafka.get("security.protocol").map_or("PLAINTEXT".into(), |name| name.to_uppercase());
    match &reached {
        Ok(_) => found.add_if(
            protocol == "SASL_PLAINTEXT",
            Grade::Warning,
            "records and credentials cross the network unencrypted; use SASL_SSL",
        ),
        Err(cause) => found.add_if(true, Grade::Failed, cause),
    }
    let mut checks =
        found.into_checks("connection", None, format_args!("{} answers over {protocol}", config.brokers()));
    checks.extend(registry(project));
    let Ok((brokers, admin)) = reached else { return checks };
    for route in &config.routes {
        let (topics, found) = survey(&admin, route, brokers);
        checks.extend(found.into_checks("topics", Some(route), "all exist, with leaders and safe settings"));
        if !route.observes {
            if topics.len() == route.topics().len() {
                checks.extend(retention(&topics).into_checks("retention", Some(route), "no record expires"));
                checks.extend(drifts(config, route, &topics));
                checks.extend(sizes(&topics).into_checks(
                    "sizes",
                    Some(route),
                    "whatever staging takes fits the sink and the dead letters",
                ));
            }
            checks.extend(writers::check(&admin, config, route, principals));
        }
    }
    checks
}

fn registry(project: &Project) -> Vec<Check> {
    let (mut found, routes) = (Findings(Vec::new()), &project.config.routes);
    match project.registry.probe(&routes[0].staging) {
        Err(cause) => found.add_if(true, Grade::Failed, cause),
        Ok(()) => {
            for route in routes {
                for contract in project.contracts_of(route).iter().filter(|contract| !contract.retired) {
                    // Without these the gate still works, but runs and doors' refusals are not reported.
                    let grade = if route.is_built_in() { Grade::Warning } else { Grade::Failed };
                    found
                        .0
                        .extend(project.registry.id_of(contract, &route.staging).err().map(|cause| (grade, cause.0)));
                }
            }
        }
    }
    let place = if matches!(project.registry, Registry::BuiltIn(_)) { "registry.lock" } else { "the registry" };
    found.into_checks("registry", None, format_args!("{place} has every live contract"))
}

fn survey<'a>(admin: &Admin, route: &'a Route, brokers: usize) -> (Vec<Topic<'a>>, Findings) {
    let (mut topics, mut found) = (Vec::<Topic<'_>>::new(), Findings(Vec::new()));
    for (role, name) in route.topics().into_iter().filter(|(role, _)| !route.observes || *role == TopicRole::Staging) {
        let hint = if route.observes { "" } else { "; `dropgate gate` creates it, or says why not" };
        let missing = || BusError::MissingTopic { topic: name.into() }.advise(hint);
        match admin.layout(name).and_then(|layout| Ok((layout.ok_or_else(missing)?, admin.settings(name)?))) {
            Ok((layout, settings)) => topics.push(Topic { role, name, layout, settings }),
            Err(cause) => found.add_if(true, Grade::Failed, cause),
        }
    }
    let needed =
        topics.iter().find(|topic| topic.role == TopicRole::Staging).map_or(0, |staging| staging.layout.partitions());
    for Topic { role, name, layout, settings } in &topics {
        let grade = if route.observes { Grade::Warning } else { Grade::Failed };
        found.0.extend(unsafe_settings(*role, name, layout, settings).into_iter().map(|hazard| (grade, hazard)));
        found.add_if(
            layout.has_leader.contains(&false),
            Grade::Failed,
            format_args!("a partition of {name} has no leader"),
        );
        let is_narrow = matches!(*role, TopicRole::Sink | TopicRole::Replays) && layout.partitions() < needed;
        found.add_if(is_narrow, Grade::Failed, format_args!("{name} needs {needed} partitions, as staging has"));
        let is_frail = brokers >= 3 && (layout.replicas < 3 || settings.min_in_sync < 2);
        found.add_if(
            is_frail,
            Grade::Warning,
            format_args!("one broker's loss can lose records of {name}; give it 3 replicas and min.insync.replicas=2"),
        );
    }
    (topics, found)
}

fn retention(topics: &[Topic<'_>]) -> Findings {
    let mut found = Findings(Vec::new());
    for Topic { role, name, settings, .. } in topics {
        let by_time = settings.retention.map(|time| format!("after {}", humantime::format_duration(time)));
        let Some(limit) = by_time.or(settings.retention_bytes.map(|bytes| format!("past {bytes} bytes a partition")))
        else {
            continue;
        };
        let (grade, consequence) = match *role {
            TopicRole::Staging | TopicRole::Replays => (Grade::Warning, "judged or not"),
            TopicRole::Dead => (Grade::Warning, "open letters too"),
            TopicRole::Sink => (Grade::Warning, "read or not"),
            TopicRole::Ledger => {
                (Grade::Failed, "and work on dead letters then stops; set retention.ms and retention.bytes to -1")
            }
            _ => continue,
        };
        found.add_if(true, grade, format_args!("the {role} topic {name} deletes records {limit}, {consequence}"));
    }
    found
}

/// The settings that are not as the config says. [`retention`] reports the ledger's.
fn drifts(config: &Config, route: &Route, topics: &[Topic<'_>]) -> Vec<Check> {
    let mut checks = Vec::new();
    for Topic { role, name, settings, .. } in topics.iter().filter(|topic| topic.role != TopicRole::Ledger) {
        let plan = TopicPlan { config, route, role: *role, name };
        checks.extend(plan.drifts(settings, None).into_iter().map(|drift| Check {
            check: if drift.key == "retention.ms" { "retention" } else { "sizes" },
            route: Some(route.name.clone()),
            grade: if drift.is_corrected { Grade::Failed } else { Grade::Warning },
            message: format!("{name} has {}={}, and the config asks for {}", drift.key, drift.actual, drift.wanted),
            commands: vec![plan.command(&drift)],
        }));
    }
    checks
}

fn sizes(topics: &[Topic<'_>]) -> Findings {
    let (mut found, staged) = (Findings(Vec::new()), topics[0].settings.max_bytes);
    // The gate's headers come on top.
    let needed = staged + 2 * dropgate_records::Refusal::MAX_BYTES;
    for Topic { role, name, settings, .. } in topics {
        let consequence = match *role {
            TopicRole::Sink => "a valid record can be refused as unforwardable",
            TopicRole::Dead => "a letter can be truncated",
            _ => continue,
        };
        let message = format!(
            "{name} takes {} bytes and staging {staged}, so {consequence}; set its max.message.bytes to {needed} or more",
            settings.max_bytes
        );
        found.add_if(settings.max_bytes < needed, Grade::Warning, message);
    }
    found
}
