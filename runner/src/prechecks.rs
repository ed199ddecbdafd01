//! All that can refuse a run before anything is started.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use dropgate_config::Config;
use dropgate_producer::input;
use dropgate_schemas::{Contract, Limits};
use regex::Regex;

use crate::Plan;
use crate::reaper::Exit;
use crate::relay::{Relay, streams_are_one};
use crate::supervision::{Cancellation, Cause, Supervised, signal_name};

pub fn report_contract(plan: &Plan, config: &Config) -> Result<Option<(Arc<Contract>, Limits)>> {
    let Some(name) = &plan.contract else { return Ok(None) };
    let contract = input::contract_named(name, &config.contracts)?;
    ensure!(!contract.retired, "{contract} is retired");
    Ok(Some((contract, config.limits)))
}

pub fn check_brief(path: &Path) -> Result<()> {
    let name = path.display();
    // Reading a pipe would leave the command nothing.
    ensure!(path.is_file(), "the brief {name} is not a file");
    let text = fs::read_to_string(path).with_context(|| format!("cannot read the brief {name} as UTF-8"))?;
    ensure!(!text.trim_start_matches('\u{feff}').trim().is_empty(), "the brief {name} is empty");
    // A name, perhaps with a filter. Nested JSON has a quote there.
    let placeholder = Regex::new(r#"\{\{\s*[^\s{}"'][^{}\n]{0,80}\s*\}\}"#)?;
    match placeholder.find(&text) {
        Some(found) => {
            let line = text[..found.start()].matches('\n').count() + 1;
            bail!("the brief {name} has an unfilled {} on line {line}", found.as_str())
        }
        None => Ok(()),
    }
}

/// A cancelled check is no refusal: the run then ends as cancelled.
pub fn preflight(plan: &Plan, relay: &Relay, cancellation: &Cancellation) -> Result<()> {
    let Some(script) = &plan.preflight else { return Ok(()) };
    let mut check = Supervised::start(&["sh".into(), "-c".into(), script.clone()], plan.grace, |command| {
        command.envs(plan.run.to_env()).stdin(Stdio::null()).stdout(std::io::stderr());
        if streams_are_one() { relay.connect(command) } else { Ok(()) }
    })
    .context("cannot start the preflight")?;
    let cause = check.wait(plan.timeout, cancellation, || {});
    check.stop();
    match cause {
        Cause::Exited(Exit::Code(0)) | Cause::Cancelled(_) => Ok(()),
        Cause::Exited(Exit::Code(code)) => bail!("the preflight exited with {code}"),
        Cause::Exited(Exit::Signal(signal)) => bail!("the preflight was ended by {}", signal_name(signal)),
        Cause::Deadline => bail!("the preflight outlasted the timeout"),
        Cause::ReaperDied => bail!("the preflight's reaper was killed"),
    }
}
