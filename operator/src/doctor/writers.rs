//! Whether the gate, and nobody else, may write to a sink.

use std::collections::BTreeSet;

use dropgate_bus::{Acl, Admin};
use dropgate_config::{Config, Route};

use super::grants::acl_command;
use super::{Check, Grade, Principals};

const ANYONE: &str = "User:*";

pub(super) fn check(admin: &Admin, config: &Config, route: &Route, principals: &Principals) -> Vec<Check> {
    let sink = &route.sink;
    let check = |grade, message, commands| Check {
        check: "sink_writers",
        route: Some(route.name.clone()),
        grade,
        message,
        commands,
    };
    let failed = |message| vec![check(Grade::Failed, message, Vec::new())];
    let rules = match admin.acls(sink) {
        Ok(Some(rules)) => Vec::from_iter(rules.into_iter().filter(|rule| matches!(rule.operation, "Write" | "All"))),
        Ok(None) => {
            return failed(format!(
                "the cluster has no authorizer, so anyone may write to {sink}; set authorizer.class.name"
            ));
        }
        Err(cause) => return failed(cause.to_string()),
    };
    let is_denied = |principal: &str, host: &str| {
        rules.iter().any(|rule| {
            !rule.allows && [principal, ANYONE].contains(&&*rule.principal) && ["*", host].contains(&&*rule.host)
        })
    };
    let allowed = Vec::from_iter(rules.iter().filter(|rule| rule.allows && !is_denied(&rule.principal, &rule.host)));
    let others = [&principals.producers, &principals.readers, &principals.operators];
    let is_other = |name: &&str| *name == ANYONE || others.iter().copied().flatten().any(|other| other == name);
    let candidates = BTreeSet::from_iter(allowed.iter().map(|rule| &*rule.principal).filter(|name| !is_other(name)));
    let gate = match (principals.gate.as_deref(), &Vec::from_iter(candidates)[..]) {
        (Some(gate), _) | (None, &[gate]) => gate,
        (None, []) => return failed(format!("no rule lets a gate, and it alone, write to {sink}")),
        (None, all) => {
            return failed(format!("{} may all write to {sink}; name the gate with --gate", all.join(" and ")));
        }
    };
    let stranger = |rule: &&Acl| {
        let (principal, pattern) =
            (&rule.principal, format!("{}{}", rule.pattern, if rule.is_prefix { "*" } else { "" }));
        let message = format!("{principal} may write to {sink} around the gate ({gate}), by a rule for {pattern}");
        check(Grade::Failed, message, vec![shut_out(config, rule, sink)])
    };
    let mut checks = Vec::from_iter(allowed.iter().filter(|rule| rule.principal != gate).map(stranger));
    if !allowed.iter().any(|rule| [gate, ANYONE].contains(&&*rule.principal)) || is_denied(gate, "*") {
        checks.extend(failed(format!("no rule lets the gate ({gate}) write to {sink}")));
    }
    if checks.is_empty() {
        checks.push(check(Grade::Ok, format!("only {gate} may write to {sink}, super users aside"), Vec::new()));
    }
    checks
}

/// Denying leaves a principal its other topics. Denying everyone would shut out the gate too.
fn shut_out(config: &Config, rule: &Acl, sink: &str) -> String {
    if rule.principal != ANYONE {
        return acl_command(
            config,
            &["--add", "--deny-principal", &rule.principal, "--operation", "Write", "--topic", sink],
        );
    }
    let kind = if rule.is_prefix { "prefixed" } else { "literal" };
    let who = ["--remove", "--force", "--allow-principal", ANYONE, "--allow-host", &rule.host];
    acl_command(
        config,
        &[&who[..], &["--operation", rule.operation, "--topic", &rule.pattern, "--resource-pattern-type", kind]]
            .concat(),
    )
}
