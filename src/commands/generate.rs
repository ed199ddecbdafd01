//! `schemas gen`.

use anyhow::{Result, bail};
use dropgate_config::Scope;
use dropgate_schemas::Contracts;
use dropgate_schemas::codegen::{FileState, Language, generate, synchronize};
use serde_json::json;

use crate::cli::{Common, GenArgs};
use crate::output::Output;
use crate::status::Status;

pub fn run(common: &Common, arguments: &GenArgs, out: &mut Output) -> Result<Status> {
    let folder = common.config(Scope::Offline)?.contracts;
    let language = arguments.language;
    let contracts = if arguments.built_in { Contracts::built_in().clone() } else { Contracts::load(&folder)? };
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
