//! The providers, and the keywords that each one's strict mode takes.

use std::str::FromStr;

use serde_json::Value;

/// A provider of models that can hold an answer to a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Tools and response formats with `strict: true`.
    OpenAi,
    /// Tools with `strict: true`, and output formats.
    Anthropic,
    /// Function declarations and response schemas.
    Gemini,
}

impl Provider {
    /// A pattern is never taken, since each provider has its own dialect, and refuses a whole request for another.
    pub(super) fn takes(self, keyword: &str, value: &Value) -> bool {
        match (self, keyword) {
            (Self::Gemini, "additionalProperties") => false,
            (Self::Gemini, "format") => value == "date-time",
            (Self::Anthropic, "minItems") => value == 0 || value == 1,
            (Self::OpenAi | Self::Gemini, "minimum" | "maximum" | "minItems" | "maxItems")
            | (Self::OpenAi, "exclusiveMinimum" | "exclusiveMaximum")
            | (_, "type" | "description" | "enum" | "format" | "items" | "anyOf" | "$ref")
            | (_, "properties" | "required" | "additionalProperties") => true,
            _ => false,
        }
    }
}

impl FromStr for Provider {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "openai" => Ok(Self::OpenAi),
            "anthropic" => Ok(Self::Anthropic),
            "gemini" => Ok(Self::Gemini),
            _ => Err("the provider needs to be one of: openai, anthropic, gemini"),
        }
    }
}
