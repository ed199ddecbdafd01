//! The contracts that a client may publish, each under its tool's name.

use std::collections::BTreeMap;
use std::sync::Arc;

use dropgate_bus::Project;
use dropgate_schemas::Contract;

use super::names::tool_name;
use super::options::McpOptions;
use crate::door::resolve_version;

/// One tool that publishes.
pub(super) struct Target {
    pub tool: String,
    pub contract: Arc<Contract>,
    pub route: String,
}

/// The live versions of one contract on one route.
struct Offer<'p> {
    route: &'p str,
    /// Whether other routes offer the contract too, so that the tools' names have the route.
    is_shared: bool,
    /// The oldest first. There is at least one.
    versions: Vec<Arc<Contract>>,
}

impl Offer<'_> {
    fn tool(&self, version: Option<u32>) -> String {
        tool_name(&self.versions[0].name, version, self.is_shared.then_some(self.route))
    }

    fn target(&self, contract: &Arc<Contract>, version: Option<u32>) -> Target {
        Target { tool: self.tool(version), contract: contract.clone(), route: self.route.into() }
    }

    /// The version that the bare name means at the HTTP door or, if that is not on offer, the newest.
    fn current(&self, project: &Project) -> &Arc<Contract> {
        let newest = &self.versions[self.versions.len() - 1];
        if self.versions.len() == 1 {
            return newest;
        }
        let Ok(resolved) = resolve_version(project, &newest.name, Some(self.route)) else { return newest };
        self.versions.iter().find(|contract| contract.version == resolved.version).unwrap_or(newest)
    }
}

fn offers<'p>(project: &'p Project, options: &McpOptions) -> Vec<Offer<'p>> {
    let is_wanted = |contract: &Contract| {
        let is_meant = |wanted: &String| Contract::is_meant_by(wanted, &contract.name, contract.version);
        options.contracts.is_empty() || options.contracts.iter().any(is_meant)
    };
    let mut by_name = BTreeMap::<String, BTreeMap<&str, Vec<Arc<Contract>>>>::new();
    for route in &project.config.routes {
        // A route that only observes gives no verdicts.
        if route.is_built_in() || route.observes || options.route.as_ref().is_some_and(|only| *only != route.name) {
            continue;
        }
        for contract in project.judged_on(route).iter().filter(|contract| !contract.retired && is_wanted(contract)) {
            by_name.entry(contract.name.clone()).or_default().entry(&route.name).or_default().push(contract.clone());
        }
    }
    let mut offers = Vec::new();
    for by_route in by_name.into_values() {
        let is_shared = by_route.len() > 1;
        offers.extend(by_route.into_iter().map(|(route, versions)| Offer { route, is_shared, versions }));
    }
    offers
}

/// The tools to list, ordered by name: a bare name for the current version, and a versioned one for each other. It may block.
pub(super) fn list(project: &Project, options: &McpOptions) -> Vec<Target> {
    let mut targets = Vec::new();
    for offer in offers(project, options) {
        let current = offer.current(project).version;
        for contract in &offer.versions {
            targets.push(offer.target(contract, Some(contract.version).filter(|version| *version != current)));
        }
    }
    targets.sort_by(|a, b| a.tool.cmp(&b.tool));
    targets.dedup_by(|a, b| a.tool == b.tool);
    targets
}

/// The tool of this name. A versioned name works for as long as its version is live, listed or not. It may block.
pub(super) fn find(project: &Project, options: &McpOptions, tool: &str) -> Option<Target> {
    offers(project, options).iter().find_map(|offer| {
        if offer.tool(None) == tool {
            return Some(offer.target(offer.current(project), None));
        }
        let contract = offer.versions.iter().find(|contract| offer.tool(Some(contract.version)) == tool)?;
        Some(offer.target(contract, Some(contract.version)))
    })
}

#[cfg(test)]
mod tests {
    use dropgate_bus::Registry;
    use dropgate_config::Config;
    use dropgate_schemas::{Contracts, Lock};
    use serde_json::json;

    use super::*;

    /// `note` has the versions 1 (retired), 2 and 3, and `memo` has one. The routes are copies of the default one.
    fn project(routes: &[&str]) -> Project {
        let contract = |name: &str, version: u32, retired: bool| {
            let fields = json!([{"name": format!("{name}{version}"), "type": "int"}]);
            let text = json!({"type": "record", "name": "R", "stamped": false, "retired": retired, "fields": fields});
            Arc::new(Contract::from_text(&format!("{name}.v{version}.avsc"), &text.to_string()).unwrap())
        };
        let contracts = [
            contract("note", 1, true),
            contract("note", 2, false),
            contract("note", 3, false),
            contract("memo", 1, false),
        ];
        let mut config = Config::default();
        let template = config.routes.remove(0);
        for name in routes {
            let mut route = template.clone();
            route.name = name.to_string();
            config.routes.push(route);
        }
        Project::new(config, &Contracts::from_iter(contracts), Registry::BuiltIn(Lock::default())).unwrap()
    }

    fn listed(project: &Project, options: &McpOptions) -> Vec<String> {
        list(project, options)
            .iter()
            .map(|target| format!("{} {} {}", target.tool, target.contract, target.route))
            .collect()
    }

    #[test]
    fn each_live_version_is_listed_once_and_none_that_is_retired_or_built_in() {
        let project = project(&["eu"]);
        let options = McpOptions::default();
        let expected = ["publish_memo memo.v1 eu", "publish_note note.v3 eu", "publish_note_v2 note.v2 eu"];
        assert_eq!(listed(&project, &options), expected);
        let found = |tool| find(&project, &options, tool).map(|target| target.contract.version);
        assert_eq!(["publish_note", "publish_note_v3", "publish_note_v2"].map(found), [Some(3), Some(3), Some(2)]);
        assert_eq!(["publish_note_v1", "publish_door_refusal"].map(found), [None, None]);
    }

    #[test]
    fn a_client_that_names_a_version_gets_no_other() {
        let project = project(&["eu"]);
        let options = McpOptions { contracts: vec!["note.v2".into()], ..McpOptions::default() };
        assert_eq!(listed(&project, &options), ["publish_note note.v2 eu"]);
        assert!(["publish_note_v3", "publish_memo"].iter().all(|tool| find(&project, &options, tool).is_none()));
    }

    #[test]
    fn a_contract_on_several_routes_has_a_tool_for_each_unless_the_client_names_one() {
        let project = project(&["eu", "us"]);
        let options = McpOptions { contracts: vec!["memo".into()], ..McpOptions::default() };
        assert_eq!(listed(&project, &options), ["publish_memo_on_eu memo.v1 eu", "publish_memo_on_us memo.v1 us"]);
        assert!(find(&project, &options, "publish_memo").is_none());
        assert_eq!(listed(&project, &McpOptions { route: Some("us".into()), ..options }), ["publish_memo memo.v1 us"]);
    }
}
