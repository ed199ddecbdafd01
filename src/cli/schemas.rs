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
    },
    /// Register the contracts, built-in ones included, for each route's staging topic and sink
    Register,
    /// Write a contract for each shape under the registry's subjects. It replaces no file
    Pull {
        /// [default: that of each route's staging topic]
        #[arg(value_name = "SUBJECT")]
        subjects: Vec<String>,
    },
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
