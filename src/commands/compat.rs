//! `schemas compat`.

use anyhow::Result;
use dropgate_config::Scope;
use dropgate_schemas::{Contract, Contracts, Direction, Incompatibility, Lock, compat};

use crate::cli::{Common, CompatArgs, CompatMode};
use crate::output::{Output, count, note};
use crate::status::Status;

pub fn run(common: &Common, arguments: &CompatArgs, out: &mut Output) -> Result<Status> {
    let folder = common.config(Scope::Offline)?.contracts;
    let names = &arguments.names;
    let contracts = Contracts::load(&folder)?;
    let lock = Lock::read(&folder)?;
    contracts.require_known(names)?;
    let is_chosen = |name: &str, version: u32| {
        names.is_empty() || names.iter().any(|chosen| Contract::is_meant_by(chosen, name, version))
    };
    let directions: &[_] = match arguments.mode {
        CompatMode::Backward => &[Direction::Backward],
        CompatMode::Forward => &[Direction::Forward],
        CompatMode::Full => &[Direction::Backward, Direction::Forward],
    };
    let chosen: Vec<&Contract> = contracts
        .iter()
        .map(|contract| &**contract)
        .filter(|contract| is_chosen(&contract.name, contract.version))
        .collect();
    let released = lock.iter().filter(|locked| is_chosen(&locked.contract, locked.version));
    let (pairs, breaks) = compat(&folder, &chosen, released, directions);
    let is_counted = |found: &Incompatibility| !found.retired || !names.is_empty();
    for found in &breaks {
        out.result(found, || lines(found, is_counted(found)))?;
    }
    out.flush()?;
    let counted = breaks.iter().filter(|found| is_counted(found)).count();
    note(&format!("{} of versions compared, {}", count(pairs as u64, "pair"), count(counted as u64, "break")));
    Ok(Status::success_if(counted == 0))
}

fn lines(Incompatibility { older, newer, found, file, line, .. }: &Incompatibility, is_counted: bool) -> [String; 3] {
    let is_backward = found.direction == Direction::Backward;
    let reader = if is_backward { newer } else { older };
    let writer = if is_backward { older } else { newer };
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let aside = if is_counted { "" } else { " (retired, so not counted)" };
    [
        format!("{}{line}: readers of {reader} cannot read {writer}{aside}", file.display()),
        format!("  at {}: {}", if found.path.is_empty() { "the root" } else { &found.path }, found.message),
        format!("  fix: {}", found.fix),
    ]
}
