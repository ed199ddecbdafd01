//! `check`.

use anyhow::Result;
use dropgate_config::Scope;
use dropgate_producer::input;
use dropgate_schemas::{Judge, Violation};
use serde::Serialize;

use crate::cli::{Common, Input};
use crate::status::Status;

use crate::output::{Output, count, note, with_violations};

#[derive(Serialize)]
struct Checked<'a> {
    source: &'a str,
    ok: bool,
    violations: &'a [Violation],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [Violation],
}

pub fn run(common: &Common, input: &Input, out: &mut Output) -> Result<Status> {
    let config = common.config(Scope::Offline)?;
    let contract = input::contract_named(&input.contract, &config.contracts)?;
    let mut judge = Judge::new(config.limits);
    let mut records = 0;
    let mut refused = 0;
    let left_out = input::for_each(&input.files, &contract, &config.limits, &mut |source, item| {
        let verdict = item.judge(&contract, &mut judge);
        records += 1;
        refused += u64::from(!verdict.passed());
        let checked = Checked {
            source: &source,
            ok: verdict.passed(),
            violations: &verdict.violations,
            warnings: &verdict.warnings,
        };
        Ok(out.result(&checked, || {
            let heading = format!("{source}: {}", if checked.ok { "ok" } else { "refused" });
            with_violations(heading, checked.violations)
                .chain(checked.warnings.iter().map(|warning| format!("  warning: {warning}")))
        })?)
    })?;
    if records > 1 {
        out.flush()?;
        note(&format!("{} checked against {contract}, {refused} refused", count(records, "record")));
    }
    note_other_branches(left_out, out)?;
    Ok(Status::success_if(refused == 0))
}

/// Says how many records of a container's union were of another contract.
pub(super) fn note_other_branches(left_out: u64, out: &mut Output) -> Result<()> {
    if left_out > 0 {
        out.flush()?;
        note(&format!("left out {} of the union's other branches", count(left_out, "record")));
    }
    Ok(())
}
