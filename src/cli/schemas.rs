//! The options of `schemas`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueEnum};
use dropgate_schemas::codegen::Language;

#[derive(Subcommand)]
pub enum SchemasCommand {
    /// Report every fault of the contracts, with file, line and the fix
    Lint,
    /// Check that the versions of each contract can read one another's records, each against all
    Compat(CompatArgs),
    /// Generate types from the live contracts
    Gen(GenArgs),
    /// Give new contracts their ids in registry.lock, which freezes their shapes. It also resolves a merge conflict there
    Lock {
        /// Write nothing, and exit with 1 if the lock lacks a contract
        #[arg(long)]
        check: bool,
        /// Give this NAME.vN a new id, because a route has its id for another contract
        #[arg(long, value_name = "CONTRACT", conflicts_with = "check")]
        renumber: Vec<String>,
    },
    /// Register the contracts, built-in ones included, for each route's staging topic and sink
    Register,
    /// Write a contract for each shape under the registry's subjects. It replaces no file
    Pull {
        /// [default: that of each route's staging topic]
        #[arg(value_name = "SUBJECT")]
        subjects: Vec<String>,
    },
    /// Write contracts for Avro schemas, JSON Schemas and pydantic models, and list what they cannot carry
    Import(ImportArgs),
}

#[derive(Args)]
pub struct ImportArgs {
    /// Files, and folders to search for .avsc, .avpr and .json
    #[arg(value_name = "PATH", required_unless_present = "pydantic")]
    pub paths: Vec<PathBuf>,
    /// A pydantic model. MODULE is a dotted name or a .py file. Without a class: each model that no other holds or extends
    #[arg(long, value_name = "MODULE[:CLASS]")]
    pub pydantic: Vec<String>,
    /// The Python that has the models' dependencies
    #[arg(long, default_value = "python3", value_name = "FILE")]
    pub python: PathBuf,
    /// Give no stamp to the contracts of JSON Schemas and models. Avro schemas never get one
    #[arg(long)]
    pub no_stamp: bool,
    /// Rewrite a contract that has a JSON Schema's or a model's shape, but other constraints, defaults or docs
    #[arg(long)]
    pub update: bool,
    /// Write the other contracts even if some schemas have faults
    #[arg(long)]
    pub partial: bool,
}

#[derive(Args)]
pub struct CompatArgs {
    /// NAME for all of its versions, or several NAME.vN. Breaks with a retired version count only if it is named
    /// [default: every contract]
    #[arg(value_name = "CONTRACT")]
    pub names: Vec<String>,
    #[arg(long, value_enum, default_value = "backward")]
    pub mode: CompatMode,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CompatMode {
    /// Readers of a newer version read every older one's records
    Backward,
    /// Readers of an older version read every newer one's records
    Forward,
    /// Both
    Full,
}

#[derive(Args)]
pub struct GenArgs {
    #[arg(value_parser = PossibleValuesParser::new(Language::NAMES).try_map(|name| name.parse::<Language>()))]
    pub language: Language,
    /// The folder for the generated files
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub out: PathBuf,
    /// Write nothing, and exit with 1 if a generated file is stale
    #[arg(long)]
    pub check: bool,
    /// Generate Dropgate's own contracts, such as door_refusal, in place of the folder's
    #[arg(long)]
    pub built_in: bool,
}
