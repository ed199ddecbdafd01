//! The languages that can be generated.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    TypeScript,
    JsonSchema,
    Avsc,
}

impl Language {
    pub const NAMES: [&str; 5] = ["rust", "python", "typescript", "json-schema", "avsc"];
    const ALL: [Self; 5] = [Self::Rust, Self::Python, Self::TypeScript, Self::JsonSchema, Self::Avsc];

    /// For the languages that have a file for each contract: how its name ends.
    pub(super) fn suffix(self) -> Option<&'static str> {
        match self {
            Self::JsonSchema => Some(".schema.json"),
            Self::Avsc => Some(".avsc"),
            _ => None,
        }
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().position(|own| *own == name);
        found.map(|at| Self::ALL[at]).ok_or_else(|| format!("choose one of: {}", Self::NAMES.join(", ")))
    }
}
