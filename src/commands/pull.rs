//! `schemas pull`.

use anyhow::{Context, Result};
use dropgate_bus::{Registry, RegistryClient};
use dropgate_config::Scope;
use dropgate_records::Lookup;
use dropgate_schemas::{Adopted, Adopter, Lock};
use serde::Serialize;

use super::adoption::Adoption;
use crate::cli::Common;
use crate::output::Output;
use crate::status::Status;

#[derive(Serialize)]
struct Reported<'a> {
    subject: &'a str,
    version: i64,
    #[serde(flatten)]
    adoption: Adoption,
}

pub fn run(common: &Common, mut subjects: Vec<String>, out: &mut Output) -> Result<Status> {
    let config = common.config(Scope::Configured)?;
    let client =
        RegistryClient::new(config.registry.as_ref().context("name the registry with `[registry] url` in the config")?);
    if subjects.is_empty() {
        subjects.extend(
            config.routes.iter().filter(|route| !route.is_built_in()).map(|route| Registry::subject(&route.staging)),
        );
    }
    let mut adopter = Adopter::open(&config.contracts, Lock::read(&config.contracts)?)?;
    let mut reports = Vec::new();
    for subject in &subjects {
        for (version, lookup) in client.history(subject)? {
            let results: Vec<Result<Adopted, String>> = match lookup {
                Lookup::Avro(schema) => adopter.adopt(&schema),
                Lookup::Unusable(why) => vec![Err(why)],
                Lookup::Unknown => continue,
            };
            let adoptions =
                results.into_iter().map(|result| result.map_or_else(|error| Adoption::LeftOut { error }, Into::into));
            reports.extend(adoptions.map(|adoption| Reported { subject, version, adoption }));
        }
    }
    adopter.write()?;
    for report @ Reported { subject, version, adoption } in &reports {
        out.result(report, || adoption.lines(&format!("{subject}, version {version}")))?;
    }
    Ok(Status::success_if(!reports.iter().any(|report| matches!(report.adoption, Adoption::LeftOut { .. }))))
}
