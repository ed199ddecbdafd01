//! Code generation: types for Rust, Python and TypeScript, and schemas for other tools, from the contract files alone.

#![warn(missing_docs)]

mod catalog;
mod defaults;
mod json_schema;
mod language;
mod output;
mod python;
mod rust;
mod rust_values;
pub(crate) mod schema_parts;
mod text;
mod typescript;

use std::path::Path;

use crate::{Contracts, strict};
use catalog::Catalog;
pub use json_schema::json_schema;
pub use language::Language;
pub use output::{FileState, OutputError, synchronize};
use text::NOTICE;

/// The name and text of each file that is generated for the live contracts.
///
/// ```
/// use dropgate_schemas::Contracts;
/// use dropgate_schemas::codegen::{Language, generate};
///
/// let order = r#"{"type": "record", "name": "Order", "stamped": false, "fields": [{"name": "id", "type": "long"}]}"#;
/// let contracts = Contracts::from_files(&[("order.v1.avsc", order)]).unwrap();
///
/// let (name, text) = &generate(&contracts, Language::Rust)[0];
/// assert_eq!(name, "contracts.rs");
/// assert!(text.contains("pub struct Order"));
/// ```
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
            ("stage.ts".into(), format!("// {NOTICE}\n\n{}", include_str!("stage.ts"))),
        ],
        Language::JsonSchema => live.map(|contract| file(contract, json_schema(contract, "#", false))).collect(),
        Language::Strict(provider) => live.map(|contract| file(contract, strict::schema(contract, provider))).collect(),
        Language::Avsc => live.map(|contract| file(contract, contract.schema.plain_avro())).collect(),
    }
}

/// Writes the Rust types of a contracts folder to `contracts.rs` in `OUT_DIR`. Call it from `build.rs`.
///
/// `folder` is relative to the package's root. Cargo runs the script again whenever the folder changes. If a contract
/// does not load, the build fails with the file and line of each error.
///
/// ```no_run
/// // In `main` of build.rs:
/// dropgate_schemas::codegen::build("contracts");
/// ```
///
/// The crate then gets the types with `include!(concat!(env!("OUT_DIR"), "/contracts.rs"));`. It needs
/// `dropgate-schemas` under both `[dependencies]` and `[build-dependencies]`.
pub fn build(folder: impl AsRef<Path>) {
    build_with(folder.as_ref(), None);
}

/// The same as [`build`], with types that name their route. A program without the folder then needs no setting for it.
pub fn build_for_route(folder: impl AsRef<Path>, route: &str) {
    build_with(folder.as_ref(), Some(route));
}

fn build_with(folder: &Path, route: Option<&str>) {
    println!("cargo::rerun-if-changed={}", folder.display());
    if let Err(error) = write_to_out_dir(folder, route) {
        for line in error.to_string().lines() {
            println!("cargo::error={line}");
        }
    }
}

fn write_to_out_dir(folder: &Path, route: Option<&str>) -> Result<(), Box<dyn std::error::Error>> {
    let mut contracts = Contracts::load(folder)?;
    if let Some(route) = route {
        contracts = contracts.iter().map(|contract| contract.with_route(route)).collect();
    }
    let files = generate(&contracts, Language::Rust);
    let out_dir = std::env::var("OUT_DIR")?;
    synchronize(Path::new(&out_dir), Language::Rust, &files, true)?;
    Ok(())
}
