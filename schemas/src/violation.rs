//! Verdicts and violations.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The maximum number of violations in a verdict.
pub const MAX_VIOLATIONS: usize = 20;

/// The kind of a violation. The names are a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadFrame,
    UnknownSchema,
    SchemaNotAdmitted,
    Malformed,
    InvalidValue,
    LimitExceeded,
    MissingField,
    UnknownField,
    StampMissing,
    StampBlank,
    StampCollision,
    StampMismatch,
    RuleFailed,
    RuleError,
    Tombstone,
    Unforwardable,
    KeyReused,
    OverBudget,
    HandlerFailed,
    HandlerTimedOut,
    HandlerCrashed,
    Unreadable,
    Rejected,
}

impl Code {
    /// Whether a stage or a reader gives this reason. The others are those of doors and gates.
    pub fn is_from_stage(self) -> bool {
        matches!(
            self,
            Self::HandlerFailed | Self::HandlerTimedOut | Self::HandlerCrashed | Self::Unreadable | Self::Rejected
        )
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for Code {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

/// One thing that is wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub code: Code,
    /// A JSON Pointer into the record's JSON form; `""` is the root.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The JSON Pointers of the fields that the rule read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// What the record needs in order to pass. It never quotes a value.
    pub message: String,
}

impl Violation {
    pub fn new(code: Code, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code, path: path.into(), rule: None, fields: Vec::new(), message: message.into() }
    }

    /// The places to point a reader at: the fields that its rule read, or else its path.
    pub fn places(&self) -> &[String] {
        if self.fields.is_empty() { std::slice::from_ref(&self.path) } else { &self.fields }
    }

    /// Its path and its fields, which may all hold a map's keys.
    pub fn pointers_mut(&mut self) -> impl Iterator<Item = &mut String> {
        std::iter::once(&mut self.path).chain(&mut self.fields)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        if let Some(rule) = &self.rule {
            write!(f, " ({rule})")?;
        }
        if self.places() != [""] {
            write!(f, " at {}", self.places().join(", "))?;
        }
        write!(f, ": {}", self.message)
    }
}

/// A drop's refusal before it was sent. Its text lists the violations, and suits a person or a model alike.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{contract} was refused:{}", violations.iter().map(|found| format!("\n- {found}")).collect::<String>())]
pub struct Refused {
    /// The contract's name and version, such as `step_drop.v1`.
    pub contract: String,
    pub violations: Vec<Violation>,
}

/// The judge's answer. A record passes when it has no violations, whatever its warnings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    pub violations: Vec<Violation>,
    /// The violations of rules with `mode: "warn"`.
    pub warnings: Vec<Violation>,
}

impl Verdict {
    pub fn refused(violations: Vec<Violation>) -> Self {
        Self { violations, warnings: Vec::new() }
    }

    pub fn passed(&self) -> bool {
        self.violations.is_empty()
    }
}
