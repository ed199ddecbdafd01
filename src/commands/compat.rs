use anyhow::Result;
use dropgate_config::Scope;
use dropgate_schemas::{Contract, Contracts, Direction, Incompatibility, Lock, compat};

use crate::Finding;
use crate::cli::{Common, CompatArgs, CompatMode};
use crate::output::{Output, count, note};

pub fn run(common: &Common, arguments: &CompatArgs, out: &mut Output) -> Result<Finding> {
    let (folder, names) = (common.config(Scope::Offline)?.contracts, &arguments.names);
    let (contracts, lock) = (Contracts::load(&folder)?, Lock::read(&folder)?);
    contracts.require_known(names)?;
    let is_chosen = |name: &str, version: u32| {
        names.is_empty() || names.iter().any(|chosen| Contract::is_meant_by(chosen, name, version))
    };
    let directions: &[_] = match arguments.mode {
        CompatMode::Backward => &[Direction::Backward],
        CompatMode::Forward => &[Direction::Forward],
        CompatMode::Full => &[Direction::Backward, Direction::Forward],
    };
    let chosen: Vec<&Contract> =
        contracts.iter().map(|own| &**own).filter(|own| is_chosen(&own.name, own.version)).collect();
    let released = lock.iter().filter(|locked| is_chosen(&locked.contract, locked.version));
    let (pairs, breaks) = compat(&folder, &chosen, released, directions);
    let counts = |found: &Incompatibility| !found.retired || !names.is_empty();
    for found in &breaks {
        out.result(found, || lines(found, counts(found)))?;
    }
    out.flush()?;
    let counted = breaks.iter().filter(|found| counts(found)).count();
    note(&format!("{} of versions compared, {}", count(pairs as u64, "pair"), count(counted as u64, "break")));
    Ok(Finding::well_if(counted == 0))
}

fn lines(Incompatibility { older, newer, found, file, line, .. }: &Incompatibility, counts: bool) -> [String; 3] {
    let (reader, writer) = if found.direction == Direction::Backward { (newer, older) } else { (older, newer) };
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let aside = if counts { "" } else { " (retired, so not counted)" };
    [
        format!("{}{line}: readers of {reader} cannot read {writer}{aside}", file.display()),
        format!("  at {}: {}", if found.path.is_empty() { "the root" } else { &found.path }, found.message),
        format!("  fix: {}", found.fix),
    ]
}
