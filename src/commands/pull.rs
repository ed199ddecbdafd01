use anyhow::{Context, Result};
use dropgate_bus::{Registry, RegistryClient};
use dropgate_config::Scope;
use dropgate_records::Lookup;
use dropgate_schemas::{Adopted, Adopter, Lock};
use serde_json::json;

use crate::Finding;
use crate::cli::Common;
use crate::output::Output;

pub fn run(common: &Common, mut subjects: Vec<String>, out: &mut Output) -> Result<Finding> {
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
    let (mut adopter, mut all_well) = (Adopter::open(&config.contracts, Lock::read(&config.contracts)?)?, true);
    for (subject, history) in subjects.iter().zip(histories) {
        for (version, found) in history {
            let (key, text, words) = match &found {
                Lookup::Avro(schema) => match adopter.adopt(schema) {
                    Ok(Adopted::Written(path)) => ("written", path.display().to_string(), "written to"),
                    Ok(Adopted::Present(contract)) => ("present", contract, "there already, as"),
                    Err(why) => ("error", why, "left out:"),
                },
                Lookup::Unusable(why) => ("error", why.clone(), "left out:"),
                Lookup::Unknown => continue,
            };
            all_well &= key != "error";
            out.result(&json!({"subject": subject, "version": version, key: text}), || {
                [format!("{subject}, version {version}: {words} {text}")]
            })?;
        }
    }
    Ok(Finding::well_if(all_well))
}
