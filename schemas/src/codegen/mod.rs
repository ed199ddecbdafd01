//! Types for other languages and tools, from the contract files alone.

mod catalog;
mod defaults;
mod json_schema;
mod language;
mod output;
mod python;
mod rust;
mod rust_values;
mod text;
mod typescript;

use std::path::Path;

use crate::Contracts;
use catalog::Catalog;
pub use json_schema::json_schema;
pub use language::Language;
pub use output::{FileState, OutputError, synchronize};
use text::NOTICE;

/// The name and text of each file, for the live contracts.
pub fn generate(contracts: &Contracts, language: Language) -> Vec<(String, String)> {
    let live = contracts.iter().filter(|contract| !contract.retired);
    let file = |contract, json: serde_json::Value| {
        (format!("{contract}{}", language.suffix().unwrap_or_default()), format!("{json:#}\n"))
    };
    match language {
        Language::Rust => vec![("contracts.rs".into(), rust::generate(&Catalog::new(contracts)))],
        Language::Python => vec![("contracts.py".into(), python::generate(&Catalog::new(contracts)))],
        Language::TypeScript => vec![
            ("contracts.ts".into(), typescript::generate(&Catalog::new(contracts))),
            ("door.ts".into(), format!("// {NOTICE}\n\n{}", include_str!("door.ts"))),
        ],
        Language::JsonSchema => live.map(|contract| file(contract, json_schema(contract, "#", false))).collect(),
        Language::Avsc => live.map(|contract| file(contract, contract.schema.plain_avro())).collect(),
    }
}

/// For `build.rs`: writes the Rust types of a contracts folder to `contracts.rs` in `OUT_DIR`, or fails the build.
pub fn build(folder: impl AsRef<Path>) {
    println!("cargo::rerun-if-changed={}", folder.as_ref().display());
    let write = || -> Result<_, Box<dyn std::error::Error>> {
        let files = generate(&Contracts::load(folder.as_ref())?, Language::Rust);
        Ok(synchronize(Path::new(&std::env::var("OUT_DIR")?), Language::Rust, &files, true)?)
    };
    if let Err(error) = write() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}
