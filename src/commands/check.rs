use anyhow::Result;
use dropgate_bus::{Scope, now_millis};
use dropgate_producer::Draft;
use dropgate_schemas::{Contracts, Judge, Verdict, Violation};
use serde::Serialize;

use crate::Finding;
use crate::cli::{Common, Input};
use crate::input;
use crate::output::{Output, count, note, with_violations};

#[derive(Serialize)]
struct Checked<'a> {
    source: &'a str,
    ok: bool,
    violations: &'a [Violation],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [Violation],
}

pub fn run(common: &Common, input: &Input, out: &mut Output) -> Result<Finding> {
    let config = common.config(Scope::Offline)?;
    let contract = match Contracts::built_in().find(&input.contract) {
        Ok(own) => own.clone(),
        Err(_) => Contracts::load(&config.contracts)?.find(&input.contract)?.clone(),
    };
    let (mut judge, mut records, mut refused) = (Judge::new(config.limits), 0, 0);
    input::for_each(&input.files, &contract, &config.limits, &mut |source, item| {
        let verdict = match item {
            Draft::Json(json) | Draft::Typed(json) => judge
                .encode(&contract, &json)
                .map_or_else(Verdict::refused, |datum| judge.judge(&contract, &datum, now_millis())),
            Draft::Datum(datum) => judge.judge(&contract, datum, now_millis()),
            Draft::Unreadable(violation) => Verdict::refused(vec![violation]),
        };
        (records, refused) = (records + 1, refused + u64::from(!verdict.passed()));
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
    Ok(Finding::well_if(refused == 0))
}
