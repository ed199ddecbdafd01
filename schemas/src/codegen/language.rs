//! The languages that can be generated.

use std::str::FromStr;

use crate::strict::Provider;

/// A target of code generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Structs and enums with serde, in `contracts.rs`.
    Rust,
    /// Pydantic models, in `contracts.py`.
    Python,
    /// Types of the JSON form in `contracts.ts`, a client for the HTTP door in `door.ts`, and a stage's handler in
    /// `stage.ts`.
    TypeScript,
    /// A JSON Schema for each contract's body.
    JsonSchema,
    /// The same for a provider's strict mode.
    Strict(Provider),
    /// A plain, self-contained Avro schema for each contract.
    Avsc,
}

impl Language {
    /// The names that [`FromStr`] accepts.
    pub const NAMES: [&str; 8] =
        ["rust", "python", "typescript", "json-schema", "strict-openai", "strict-anthropic", "strict-gemini", "avsc"];
    const ALL: [Self; 8] = [
        Self::Rust,
        Self::Python,
        Self::TypeScript,
        Self::JsonSchema,
        Self::Strict(Provider::OpenAi),
        Self::Strict(Provider::Anthropic),
        Self::Strict(Provider::Gemini),
        Self::Avsc,
    ];

    /// The end of each file's name, for the languages that have one file for each contract.
    pub(super) fn suffix(self) -> Option<&'static str> {
        match self {
            Self::JsonSchema => Some(".schema.json"),
            Self::Strict(Provider::OpenAi) => Some(".openai.json"),
            Self::Strict(Provider::Anthropic) => Some(".anthropic.json"),
            Self::Strict(Provider::Gemini) => Some(".gemini.json"),
            Self::Avsc => Some(".avsc"),
            _ => None,
        }
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().position(|known| *known == name);
        found.map(|index| Self::ALL[index]).ok_or_else(|| format!("choose one of: {}", Self::NAMES.join(", ")))
    }
}
