//! `schemas pull`.

use anyhow::{Context, Result};
use dropgate_bus::{Registry, RegistryClient};
use dropgate_config::Scope;
use dropgate_records::Lookup;
use dropgate_schemas::{Adopted, Adopter, Lock};
use serde::Serialize;

use crate::cli::Common;
use crate::output::Output;
use crate::status::Status;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Pulled {
    Written(String),
    Present(String),
    #[serde(rename = "error")]
    LeftOut(String),
}

#[derive(Serialize)]
struct Reported<'a> {
    subject: &'a str,
    version: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    without: &'a Vec<String>,
    #[serde(flatten)]
    pulled: &'a Pulled,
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
    // All are fetched first, so that a mistyped subject writes nothing.
    let histories = subjects.iter().map(|subject| client.history(subject)).collect::<Result<Vec<_>, _>>()?;
    let mut adopter = Adopter::open(&config.contracts, Lock::read(&config.contracts)?)?;
    let mut has_left_out = false;
    for (subject, history) in subjects.iter().zip(histories) {
        for (version, lookup) in history {
            let mut without = Vec::new();
            let pulled = match lookup {
                Lookup::Avro(schema) => match adopter.adopt(&schema) {
                    Ok(Adopted::Written { path, left_out }) => {
                        without = left_out;
                        Pulled::Written(path.display().to_string())
                    }
                    Ok(Adopted::Present(contract)) => Pulled::Present(contract),
                    Err(why) => Pulled::LeftOut(why.to_string()),
                },
                Lookup::Unusable(why) => Pulled::LeftOut(why),
                Lookup::Unknown => continue,
            };
            has_left_out |= matches!(pulled, Pulled::LeftOut(_));
            out.result(&Reported { subject, version, without: &without, pulled: &pulled }, || {
                let text = match &pulled {
                    Pulled::Written(path) => format!("written to {path}"),
                    Pulled::Present(contract) => format!("there already, as {contract}"),
                    Pulled::LeftOut(why) => format!("left out: {why}"),
                };
                let notes = without.iter().map(|attribute| format!("  without {attribute}"));
                [format!("{subject}, version {version}: {text}")].into_iter().chain(notes)
            })?;
        }
    }
    Ok(Status::success_if(!has_left_out))
}
