//! `schemas gen`.

use anyhow::{Result, bail};
use dropgate_config::{Config, Scope};
use dropgate_schemas::Contracts;
use dropgate_schemas::codegen::{FileState, Language, generate, synchronize};
use serde_json::json;

use crate::cli::{Common, GenArgs};
use crate::output::Output;
use crate::status::Status;

pub fn run(common: &Common, arguments: &GenArgs, out: &mut Output) -> Result<Status> {
    let config = common.config(Scope::Offline)?;
    let folder = &config.contracts;
    let language = arguments.language;
    let mut contracts = if arguments.built_in { Contracts::built_in().clone() } else { Contracts::load(folder)? };
    if config.is_given && !arguments.built_in && matches!(language, Language::Rust | Language::Python) {
        contracts = with_routes(&contracts, &config);
    }
    if language == Language::Avsc
        && arguments.out.canonicalize().is_ok_and(|out| Some(out) == folder.canonicalize().ok())
    {
        bail!("the generated files would replace the contracts themselves; choose another --out");
    }
    let states = synchronize(&arguments.out, language, &generate(&contracts, language), !arguments.check)?;
    for (path, state) in &states {
        let path = path.strip_prefix(".").unwrap_or(path).display().to_string();
        let description = match state {
            FileState::Current => "is up to date",
            FileState::Written => "was written",
            FileState::Stale => "is stale; run this without --check",
            FileState::Orphaned => "belongs to no live contract; delete it",
        };
        out.result(&json!({"file": path, "state": state}), || [format!("{path} {description}")])?;
    }
    Ok(Status::success_if(!arguments.check || states.iter().all(|(_, state)| *state == FileState::Current)))
}

/// Each contract names its project and its only route, so that a program without the config finds them on the cluster.
fn with_routes(contracts: &Contracts, config: &Config) -> Contracts {
    let mut named = Vec::new();
    for mut contract in contracts.iter().cloned() {
        if let Some(project) = &config.project {
            contract = contract.with_project(project.as_str());
        }
        if let Some(route) = config.only_route_of(&contract) {
            contract = contract.with_route(route.cluster_name());
        }
        named.push(contract);
    }
    named.into_iter().collect()
}
