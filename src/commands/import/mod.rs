//! `schemas import`.

mod pydantic;

use anyhow::Result;
use dropgate_config::Scope;
use dropgate_schemas::{ImportOptions, ImportOutcome, Imported, Importer, Lock};
use serde::Serialize;

use super::adoption::Adoption;
use super::schemas::print_fault;
use crate::cli::{Common, ImportArgs};
use crate::output::{Output, count, note};
use crate::status::Status;

#[derive(Serialize)]
struct Reported {
    source: String,
    #[serde(flatten)]
    adoption: Adoption,
}

pub fn run(common: &Common, arguments: &ImportArgs, out: &mut Output) -> Result<Status> {
    let folder = common.config(Scope::Offline)?.contracts;
    let options = ImportOptions { stamps_models: !arguments.no_stamp, updates: arguments.update };
    let mut importer = Importer::open(&folder, Lock::read(&folder)?, options)?;
    let mut results = importer.import_files(&arguments.paths);
    for model in pydantic::models(&arguments.python, &arguments.pydantic)? {
        results.extend(importer.import_model(&model.source, &model.schema, model.not_carried));
    }
    let mut reports = Vec::new();
    let mut faults = Vec::new();
    for Imported { source, outcome } in results {
        match outcome {
            ImportOutcome::Adopted(adopted) => reports.push(Reported { source, adoption: adopted.into() }),
            ImportOutcome::Skipped(skipped) => {
                reports.push(Reported { source, adoption: Adoption::Skipped { skipped } });
            }
            ImportOutcome::Failed(errors) => faults.extend(errors),
        }
    }
    // A fault in a shared type is found once for each schema that uses it.
    faults.sort();
    faults.dedup();
    let writes = faults.is_empty() || arguments.partial;
    let has_contract = reports.iter().any(|report| !matches!(report.adoption, Adoption::Skipped { .. }));
    if writes {
        if has_contract {
            importer.write()?;
        }
        for report in &reports {
            out.result(report, || report.adoption.lines(&report.source))?;
        }
    }
    for fault in &faults {
        print_fault(fault, out)?;
    }
    out.flush()?;
    if !writes {
        let way_on = if has_contract { "; --partial imports the other schemas" } else { "" };
        note(&format!("{}, so nothing was written{way_on}", count(faults.len() as u64, "fault")));
    } else if !has_contract && faults.is_empty() {
        note("found no Avro record and no JSON Schema of an object");
    }
    Ok(Status::success_if(faults.is_empty() && has_contract))
}
