//! A fault of a schema that parses, and where in the schema it lies.

/// One thing that a contract may not have.
#[derive(Debug)]
pub(crate) struct Fault {
    /// The full name of the record or enum that has it.
    pub owner: String,
    pub part: Part,
    pub message: String,
}

/// A part of a named type.
#[derive(Debug)]
pub(crate) enum Part {
    Whole,
    Attribute(&'static str),
    Field(String),
    /// The default of this field.
    Default(String),
    /// The rule at this index.
    Rule(usize),
}

impl Fault {
    pub fn new(owner: &str, part: Part, message: impl Into<String>) -> Self {
        Self { owner: owner.into(), part, message: message.into() }
    }
}
