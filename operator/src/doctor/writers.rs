//! Checks that the gate, and nobody else, may write to a sink or a contracts topic.

use std::collections::BTreeSet;

use dropgate_bus::{Acl, BusError};
use dropgate_config::{Config, Route};

use super::check::{Check, Findings, Grade};
use super::grants::{Principals, acl_command};

/// The name of the sink's check.
pub const SINK_WRITERS: &str = "sink_writers";

const ANYONE: &str = "User:*";

/// A topic's rules, or `None` if the cluster has no authorizer.
type Acls = Result<Option<Vec<Acl>>, BusError>;

pub(super) fn check(config: &Config, route: &Route, principals: &Principals, acls: Acls) -> Vec<Check> {
    check_topic(SINK_WRITERS, &route.sink, config, route, principals, acls)
}

/// Whoever may write there can make the gates admit a contract. If there are no rules to read, the sink's check says so.
pub(super) fn check_contracts(config: &Config, route: &Route, principals: &Principals, acls: Acls) -> Vec<Check> {
    if route.is_built_in() || !matches!(acls, Ok(Some(_))) {
        return Vec::new();
    }
    check_topic("contracts_writers", &route.contracts_topic, config, route, principals, acls)
}

/// Whoever may write there can give a stage any record. An operator may, and the doctor cannot tell who else is one.
pub(super) fn check_requeued(config: &Config, route: &Route, principals: &Principals, acls: Acls) -> Vec<Check> {
    let Ok(Some(rules)) = acls else { return Vec::new() };
    let topic = &route.stage_topics.requeued;
    let agents = || principals.producers.iter().chain(&principals.readers).chain(&principals.stages);
    let is_agent = |principal: &String| {
        let has_other_role = principals.operators.contains(principal) || principals.gate.as_ref() == Some(principal);
        principal == ANYONE || agents().any(|agent| agent == principal) && !has_other_role
    };
    let mut findings = Findings::new("requeued_writers", Some(route));
    for rule in allowed_writes(&rules).into_iter().filter(|rule| is_agent(&rule.principal)) {
        let message =
            format!("{} may write to {topic}, and so give a stage a record that no gate has judged", rule.principal);
        findings.add_with_commands(Grade::Failed, message, vec![revoke_command(config, rule, topic)]);
    }
    findings.found
}

fn is_write(rule: &&Acl) -> bool {
    matches!(rule.operation, "Write" | "All")
}

fn is_denied(rules: &[Acl], principal: &str, host: &str) -> bool {
    rules.iter().filter(is_write).any(|rule| {
        !rule.allows && [principal, ANYONE].contains(&&*rule.principal) && ["*", host].contains(&&*rule.host)
    })
}

fn allowed_writes(rules: &[Acl]) -> Vec<&Acl> {
    rules.iter().filter(is_write).filter(|rule| rule.allows && !is_denied(rules, &rule.principal, &rule.host)).collect()
}

fn check_topic(
    name: &'static str,
    topic: &str,
    config: &Config,
    route: &Route,
    principals: &Principals,
    acls: Acls,
) -> Vec<Check> {
    let failed = |message: String| {
        let mut findings = Findings::new(name, Some(route));
        findings.add(Grade::Failed, message);
        findings.found
    };
    let rules = match acls {
        Ok(Some(rules)) => rules,
        Ok(None) => {
            return failed(format!(
                "the cluster has no authorizer, so anyone may write to {topic}; set authorizer.class.name"
            ));
        }
        Err(cause) => return failed(cause.to_string()),
    };
    let allowed = allowed_writes(&rules);

    let gate = match &principals.gate {
        Some(gate) => gate.as_str(),
        None => match &possible_gates(&allowed, principals)[..] {
            [gate] => *gate,
            [] => return failed(format!("no rule lets a gate, and it alone, write to {topic}")),
            all => return failed(format!("{} may all write to {topic}; name the gate with --gate", all.join(" and "))),
        },
    };

    let mut findings = Findings::new(name, Some(route));
    for rule in allowed.iter().filter(|rule| rule.principal != gate) {
        let Acl { principal, pattern, .. } = rule;
        let wildcard = if rule.is_prefix { "*" } else { "" };
        let message =
            format!("{principal} may write to {topic} around the gate ({gate}), by a rule for {pattern}{wildcard}");
        findings.add_with_commands(Grade::Failed, message, vec![revoke_command(config, rule, topic)]);
    }
    if !allowed.iter().any(|rule| [gate, ANYONE].contains(&&*rule.principal)) || is_denied(&rules, gate, "*") {
        findings.add(Grade::Failed, format_args!("no rule lets the gate ({gate}) write to {topic}"));
    }
    findings.or_ok(format_args!("only {gate} may write to {topic}, super users aside"))
}

/// The writers that are not known to have another role.
fn possible_gates<'a>(allowed: &[&'a Acl], principals: &Principals) -> Vec<&'a str> {
    let mut writers: BTreeSet<&str> = allowed.iter().map(|rule| rule.principal.as_str()).collect();
    writers.remove(ANYONE);
    for other in
        principals.producers.iter().chain(&principals.readers).chain(&principals.stages).chain(&principals.operators)
    {
        writers.remove(other.as_str());
    }
    writers.into_iter().collect()
}

/// Denying leaves a principal its other topics. A rule for everyone is removed, since a denial would hit the gate too.
fn revoke_command(config: &Config, rule: &Acl, topic: &str) -> String {
    if rule.principal != ANYONE {
        let arguments = ["--add", "--deny-principal", &rule.principal, "--operation", "Write", "--topic", topic];
        return acl_command(config, &arguments);
    }
    let pattern_type = if rule.is_prefix { "prefixed" } else { "literal" };
    let mut arguments = vec!["--remove", "--force", "--allow-principal", ANYONE, "--allow-host", &rule.host];
    arguments.extend([
        "--operation",
        rule.operation,
        "--topic",
        &rule.pattern,
        "--resource-pattern-type",
        pattern_type,
    ]);
    acl_command(config, &arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(principal: &str, allows: bool) -> Acl {
        let pattern = "drops.sink".into();
        Acl { principal: principal.into(), host: "*".into(), operation: "Write", allows, pattern, is_prefix: false }
    }

    fn only_result(rules: Option<Vec<Acl>>) -> Check {
        let config = Config::default();
        let principals = Principals { producers: vec!["User:agent".into()], ..Principals::default() };
        let [result] = check(&config, &config.routes[0], &principals, Ok(rules)).try_into().unwrap();
        result
    }

    #[test]
    fn a_single_writer_is_taken_for_the_gate() {
        assert_eq!(only_result(Some(vec![rule("User:gate", true)])).grade, Grade::Ok);
        let with_denied = vec![rule("User:gate", true), rule("User:other", true), rule("User:other", false)];
        assert_eq!(only_result(Some(with_denied)).grade, Grade::Ok);
    }

    #[test]
    fn another_writer_fails_with_the_command_that_stops_it() {
        for (writer, expected) in [("User:agent", "--add --deny-principal User:agent"), (ANYONE, "--remove --force")] {
            let result = only_result(Some(vec![rule("User:gate", true), rule(writer, true)]));
            assert_eq!(result.grade, Grade::Failed);
            assert!(result.commands[0].contains(expected), "{result:?}");
        }
    }

    #[test]
    fn a_sink_without_one_clear_gate_fails() {
        for rules in [None, Some(Vec::new()), Some(vec![rule("User:a", true), rule("User:b", true)])] {
            assert_eq!(only_result(rules).grade, Grade::Failed);
        }
    }
}
