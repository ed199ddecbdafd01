//! The ACLs that each role needs, as commands for Kafka's `kafka-acls.sh`.

use std::collections::{BTreeMap, BTreeSet};

use dropgate_config::{Config, Route, StageTopics, TopicRole};
use serde::Serialize;

/// The principals of each role as Kafka names them, such as `User:gate`.
#[derive(Default)]
pub struct Principals {
    /// Without it, whoever alone may write to a sink is taken for the gate.
    pub gate: Option<String>,
    pub producers: Vec<String>,
    pub readers: Vec<String>,
    pub stages: Vec<String>,
    pub operators: Vec<String>,
}

/// The commands that let a role use every feature that is meant for it.
#[derive(Debug, Serialize)]
pub struct RoleCommands {
    pub role: &'static str,
    pub commands: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    Allow,
    AllowPrefix,
    Deny,
}

const TOPIC: &str = "--topic";
const GROUP: &str = "--group";
const TRANSACTION: &str = "--transactional-id";
const CLUSTER: &str = "--cluster";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    rule: Rule,
    /// The option for the kind of resource.
    kind: &'static str,
    /// Empty for the cluster.
    name: String,
}

#[derive(Default)]
struct Grants {
    operations: BTreeMap<Target, BTreeSet<&'static str>>,
}

impl Grants {
    fn add(&mut self, rule: Rule, kind: &'static str, name: &str, operations: &[&'static str]) {
        self.operations.entry(Target { rule, kind, name: name.into() }).or_default().extend(operations);
    }

    fn allow(&mut self, kind: &'static str, name: &str, operations: &[&'static str]) {
        self.add(Rule::Allow, kind, name, operations);
    }

    /// Resources with the same rule and operations share a command.
    fn commands(&self, config: &Config, principals: &[String]) -> Vec<String> {
        if principals.is_empty() {
            return Vec::new();
        }
        let mut grouped = BTreeMap::<_, Vec<&Target>>::new();
        for (target, operations) in &self.operations {
            grouped.entry((target.rule, operations)).or_default().push(target);
        }
        let mut commands = Vec::new();
        for ((rule, operations), targets) in grouped {
            let principal_option = if rule == Rule::Deny { "--deny-principal" } else { "--allow-principal" };
            let mut arguments = vec!["--add"];
            arguments.extend(principals.iter().flat_map(|principal| [principal_option, principal]));
            arguments.extend(operations.iter().flat_map(|operation| ["--operation", operation]));
            for target in targets {
                arguments.push(target.kind);
                if !target.name.is_empty() {
                    arguments.push(&target.name);
                }
            }
            if rule == Rule::AllowPrefix {
                arguments.extend(["--resource-pattern-type", "prefixed"]);
            }
            commands.push(acl_command(config, &arguments));
        }
        commands
    }
}

pub(super) fn acl_command(config: &Config, arguments: &[&str]) -> String {
    let start = ["kafka-acls.sh", "--bootstrap-server", config.brokers(), "--command-config", "admin.properties"];
    shell_words::join(start.iter().chain(arguments))
}

/// The route's topics. A route that only observes uses staging alone.
pub(super) fn topics_in_use(route: &Route) -> impl Iterator<Item = (TopicRole, &str)> {
    route.topics().into_iter().filter(|(role, _)| !route.observes || *role == TopicRole::Staging)
}

#[derive(Default)]
struct Roles {
    gate: Grants,
    producer: Grants,
    reader: Grants,
    stage: Grants,
    operator: Grants,
    /// For all who may join groups, unless they have the gate's principal.
    group_denials: Grants,
}

impl Roles {
    fn add_route(&mut self, config: &Config, route: &Route) {
        // Before it enforces, a gate looks whether the route has been observed.
        for lane in route.lanes().iter().chain([&route.observer()]) {
            self.gate.allow(GROUP, &lane.group, &["Read"]);
            self.operator.allow(GROUP, &lane.group, &["Describe"]);
            // A member of the gate's group would take partitions from it.
            self.group_denials.add(Rule::Deny, GROUP, &lane.group, &["Read"]);
        }
        for (role, topic) in topics_in_use(route) {
            self.gate.allow(TOPIC, topic, &["Read", "DescribeConfigs"]);
            if !route.observes {
                // The gate is also the HTTP door and the console, and it creates and configures its topics.
                self.gate.allow(TOPIC, topic, &["Write", "Create", "AlterConfigs"]);
            }
            self.operator.allow(TOPIC, topic, &["Read", "DescribeConfigs"]);
            match role {
                // To add partitions.
                TopicRole::Sink | TopicRole::Replays => self.gate.allow(TOPIC, topic, &["Alter"]),
                // To purge.
                TopicRole::Dead | TopicRole::Failed | TopicRole::Requeued => {
                    self.operator.allow(TOPIC, topic, &["Delete"]);
                }
                _ => {}
            }
        }
        if route.observes {
            return;
        }
        for lane in route.lanes() {
            self.gate.add(Rule::AllowPrefix, TRANSACTION, &format!("{}.", lane.group), &["Write"]);
        }
        self.gate.allow(TRANSACTION, &route.ledger_writer(), &["Write"]);
        self.operator.allow(TRANSACTION, &route.ledger_writer(), &["Write"]);
        let is_sink = |topic: &str| config.routes.iter().any(|other| other.sink == topic);
        let StageTopics { stages, failed, requeued } = &route.stage_topics;
        for topic in [route.replay_target(), &route.ledger, requeued, stages] {
            if !is_sink(topic) {
                self.operator.allow(TOPIC, topic, &["Write"]);
            }
        }
        if !is_sink(&route.staging) {
            self.producer.allow(TOPIC, &route.staging, &["Write", "DescribeConfigs"]);
            self.producer.allow(TOPIC, &route.verdicts, &["Read"]);
            self.stage.allow(TOPIC, &route.staging, &["Write", "DescribeConfigs"]);
        }
        for reading in [&mut self.reader, &mut self.stage] {
            reading.allow(TOPIC, &route.sink, &["Read"]);
            reading.allow(TOPIC, failed, &["Write", "DescribeConfigs"]);
            reading.allow(TOPIC, requeued, &["Read"]);
        }
        self.stage.allow(TOPIC, stages, &["Read", "Write"]);
        self.stage.add(Rule::AllowPrefix, TRANSACTION, &route.stage_transactional_prefix(), &["Write"]);
        if !route.is_built_in() {
            for agent in [&mut self.producer, &mut self.reader, &mut self.stage] {
                agent.allow(TOPIC, &route.contracts_topic, &["Read"]);
            }
        }
    }
}

pub fn acl_commands(config: &Config, principals: &Principals) -> Vec<RoleCommands> {
    let mut roles = Roles::default();
    for route in &config.routes {
        roles.add_route(config, route);
    }
    // A reader's group is named by the reader.
    roles.reader.allow(GROUP, "*", &["Read"]);
    roles.stage.allow(GROUP, "*", &["Read"]);
    // For their lag, and for `stages reset` and `stages forget`.
    roles.gate.allow(GROUP, "*", &["Describe"]);
    roles.operator.allow(GROUP, "*", &["Describe"]);
    match &config.project {
        Some(project) => roles.operator.add(Rule::AllowPrefix, GROUP, &format!("{project}."), &["Read", "Delete"]),
        None => roles.operator.allow(GROUP, "*", &["Read"]),
    }
    // For `doctor`, which reads the ACLs.
    roles.gate.allow(CLUSTER, "", &["Describe"]);
    roles.operator.allow(CLUSTER, "", &["Describe"]);

    let gate = principals.gate.clone().unwrap_or("User:dropgate".into());
    let with_denials = |grants: &Grants, principals: &[String]| {
        let others: Vec<String> = principals.iter().filter(|principal| **principal != gate).cloned().collect();
        [grants.commands(config, principals), roles.group_denials.commands(config, &others)].concat()
    };
    vec![
        RoleCommands { role: "gate", commands: roles.gate.commands(config, std::slice::from_ref(&gate)) },
        RoleCommands { role: "producers", commands: roles.producer.commands(config, &principals.producers) },
        RoleCommands { role: "readers", commands: with_denials(&roles.reader, &principals.readers) },
        RoleCommands { role: "stages", commands: with_denials(&roles.stage, &principals.stages) },
        RoleCommands { role: "operators", commands: with_denials(&roles.operator, &principals.operators) },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_of_each_role() -> Principals {
        let named = |name: &str| vec![format!("User:{name}")];
        Principals { gate: None, producers: named("p"), readers: named("r"), stages: named("s"), operators: named("o") }
    }

    #[test]
    fn only_the_gate_may_write_to_the_sink() {
        let principals = one_of_each_role();
        let writes_sink = |command: &String| command.contains("--operation Write") && command.contains("drops.sink");
        let mut roles = acl_commands(&Config::default(), &principals);
        roles.retain(|role| role.commands.iter().any(writes_sink));
        assert_eq!(Vec::from_iter(roles.iter().map(|role| role.role)), ["gate"]);
    }

    #[test]
    fn everyone_reads_the_contracts_and_only_operators_the_keys_and_the_gate_alone_writes_both() {
        let principals = one_of_each_role();
        let allowed = |operation: &str, topic: &str| {
            let grants = |command: &String| command.contains(operation) && command.contains(topic);
            let roles = acl_commands(&Config::default(), &principals).into_iter();
            Vec::from_iter(roles.filter(|role| role.commands.iter().any(grants)).map(|role| role.role))
        };
        assert_eq!(allowed("Read", "drops.contracts"), ["gate", "producers", "readers", "stages", "operators"]);
        assert_eq!(allowed("Read", "drops.keys"), ["gate", "operators"]);
        assert_eq!(allowed("Write", "drops.contracts"), ["gate"]);
        assert_eq!(allowed("Write", "drops.keys"), ["gate"]);
    }

    #[test]
    fn a_reader_with_the_gates_principal_is_not_denied_the_gates_group() {
        let has_denial = |reader: &str| {
            let principals = Principals { readers: vec![reader.into()], ..Principals::default() };
            let roles = acl_commands(&Config::default(), &principals);
            roles.iter().flat_map(|role| &role.commands).any(|command| command.contains("--deny-principal"))
        };
        assert!(has_denial("User:search"));
        assert!(!has_denial("User:dropgate"));
    }
}
