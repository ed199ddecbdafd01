//! What each role needs, as commands for Kafka's `kafka-acls.sh`.

use std::collections::{BTreeMap, BTreeSet};

use dropgate_config::Config;
use dropgate_config::TopicRole;

/// As Kafka names them, such as `User:gate`.
pub struct Principals {
    /// Without it, whoever alone may write to a sink is taken for the gate.
    pub gate: Option<String>,
    pub producers: Vec<String>,
    pub readers: Vec<String>,
    pub operators: Vec<String>,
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

/// The operations, by rule, kind of resource and name.
#[derive(Default)]
struct Grants(BTreeMap<(Rule, &'static str, String), BTreeSet<&'static str>>);

impl Grants {
    fn add(&mut self, rule: Rule, kind: &'static str, name: &str, operations: &[&'static str]) {
        self.0.entry((rule, kind, name.into())).or_default().extend(operations);
    }

    fn allow(&mut self, kind: &'static str, name: &str, operations: &[&'static str]) {
        self.add(Rule::Allow, kind, name, operations);
    }

    /// Resources with the same operations share a command.
    fn commands(self, config: &Config, principals: &[String]) -> Vec<String> {
        let mut shared = BTreeMap::<_, Vec<String>>::new();
        for ((rule, kind, name), operations) in self.0 {
            shared
                .entry((rule, operations))
                .or_default()
                .extend([kind.into(), name].into_iter().filter(|word| !word.is_empty()));
        }
        let command = |((rule, operations), resources): ((Rule, BTreeSet<_>), Vec<String>)| {
            let (mut words, who) =
                (vec!["--add"], if rule == Rule::Deny { "--deny-principal" } else { "--allow-principal" });
            words.extend(principals.iter().flat_map(|principal| [who, principal]));
            words.extend(operations.into_iter().flat_map(|operation| ["--operation", operation]));
            words.extend(resources.iter().map(String::as_str));
            words.extend(if rule == Rule::AllowPrefix { &["--resource-pattern-type", "prefixed"][..] } else { &[] });
            acl_command(config, &words)
        };
        shared.into_iter().filter(|_| !principals.is_empty()).map(command).collect()
    }
}

pub(super) fn acl_command(config: &Config, arguments: &[&str]) -> String {
    let start = ["kafka-acls.sh", "--bootstrap-server", config.brokers(), "--command-config", "admin.properties"];
    shell_words::join(start.iter().chain(arguments))
}

/// By role: the commands that let it use every feature that is meant for it.
pub fn acl_commands(config: &Config, principals: &Principals) -> Vec<(&'static str, Vec<String>)> {
    let [mut gate, mut producer, mut reader, mut operator, mut outsider] = std::array::from_fn(|_| Grants::default());
    for route in &config.routes {
        // Before it enforces, a gate looks whether the route has been observed.
        for lane in route.lanes().iter().chain([&route.observer()]) {
            gate.allow(GROUP, &lane.group, &["Read"]);
            operator.allow(GROUP, &lane.group, &["Describe"]);
            // A member of the gate's group would take partitions from it.
            outsider.add(Rule::Deny, GROUP, &lane.group, &["Read"]);
        }
        for (role, topic) in
            route.topics().into_iter().filter(|(role, _)| !route.observes || *role == TopicRole::Staging)
        {
            // The gate is also the HTTP door and the console, and it creates its topics and keeps them as configured.
            gate.allow(
                TOPIC,
                topic,
                if route.observes {
                    &["Read", "DescribeConfigs"]
                } else {
                    &["Read", "Write", "Create", "DescribeConfigs", "AlterConfigs"]
                },
            );
            operator.allow(TOPIC, topic, &["Read", "DescribeConfigs"]);
            match role {
                // To add partitions.
                TopicRole::Sink | TopicRole::Replays => gate.allow(TOPIC, topic, &["Alter"]),
                // To purge.
                TopicRole::Dead => operator.allow(TOPIC, topic, &["Delete"]),
                _ => {}
            }
        }
        if route.observes {
            continue;
        }
        let is_sink = |topic: &str| config.routes.iter().any(|other| other.sink == topic);
        for lane in route.lanes() {
            gate.add(Rule::AllowPrefix, TRANSACTION, &format!("{}.", lane.group), &["Write"]);
        }
        gate.allow(TRANSACTION, &route.ledger_writer(), &["Write"]);
        operator.allow(TRANSACTION, &route.ledger_writer(), &["Write"]);
        for topic in [route.replay_target(), &route.ledger].into_iter().filter(|topic| !is_sink(topic)) {
            operator.allow(TOPIC, topic, &["Write"]);
        }
        if !is_sink(&route.staging) {
            producer.allow(TOPIC, &route.staging, &["Write", "DescribeConfigs"]);
            producer.allow(TOPIC, &route.verdicts, &["Read"]);
        }
        reader.allow(TOPIC, &route.sink, &["Read"]);
    }
    // A reader's group is named by the reader.
    reader.allow(GROUP, "*", &["Read"]);
    // For `doctor`, which reads the ACLs.
    [&mut gate, &mut operator].into_iter().for_each(|grants| grants.allow("--cluster", "", &["Describe"]));
    let name = principals.gate.clone().unwrap_or("User:dropgate".into());
    let outsiders = Vec::from_iter(principals.readers.iter().filter(|reader| **reader != name).cloned());
    vec![
        ("gate", gate.commands(config, &[name])),
        ("producers", producer.commands(config, &principals.producers)),
        ("readers", [reader.commands(config, &principals.readers), outsider.commands(config, &outsiders)].concat()),
        ("operators", operator.commands(config, &principals.operators)),
    ]
}
