//! One Avro type that a JSON value may have, with the conditions that only a rule can state.

use serde_json::{Value, json};

/// Where a condition's text has the value that it is about.
pub(super) const VALUE: &str = "\0";

/// A condition on a value, in CEL.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Condition {
    /// The keyword that states it.
    pub keyword: &'static str,
    pub check: String,
    /// The end of its message, after the field's name.
    pub needs: String,
}

impl Condition {
    pub fn new(keyword: &'static str, check: String, needs: String) -> Self {
        Self { keyword, check, needs }
    }

    /// The same condition on each item of a list, or each value of a map.
    pub fn on_each(&self, is_map: bool) -> Self {
        let depth = self.check.matches(".all(").count();
        let variable = format!("item{depth}");
        let key = if is_map { format!("key{depth}, ") } else { String::new() };
        let check = format!("{VALUE}.all({key}{variable}, {})", self.check.replace(VALUE, &variable));
        Self { check, needs: format!("has a value that {}", self.needs), ..*self }
    }

    /// The same condition, for a value for which `exemption` is false.
    pub fn unless(&self, exemption: &str) -> Self {
        Self { check: format!("{exemption} || ({})", self.check), ..self.clone() }
    }
}

/// The type of a value in a rule, which is also how JSON tells it from others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Null,
    Bool,
    Int,
    Double,
    String,
    /// A string in JSON, and something else in a rule: a time, a decimal or bytes.
    Formatted,
    List,
    Map,
    Record,
    /// A JSON value.
    Any,
}

impl Kind {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Bool,
            Value::Number(number) if number.is_i64() => Self::Int,
            Value::Number(_) => Self::Double,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::List,
            Value::Object(_) => Self::Map,
        }
    }

    /// Whether a JSON value of kind `value` may be one of this.
    pub fn takes(self, value: Self) -> bool {
        self == value
            || matches!(
                (self, value),
                (Self::Any, _)
                    | (Self::Double, Self::Int)
                    | (Self::Formatted, Self::String)
                    | (Self::Record, Self::Map)
            )
    }

    /// The name of its type in CEL.
    pub fn in_cel(self) -> Option<&'static str> {
        Some(match self {
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Double => "double",
            Self::String => "string",
            Self::List => "list",
            Self::Map | Self::Record => "map",
            Self::Formatted | Self::Any => return None,
        })
    }
}

/// An enum that has no name yet, since it may still be merged with others of its union.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Labels {
    pub preferred_name: String,
    pub doc: Option<String>,
    pub labels: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Branch {
    pub kind: Kind,
    /// An object for a type without a name, and the name of any other. It is null while there are `labels`.
    pub avro: Value,
    pub labels: Option<Labels>,
    pub conditions: Vec<Condition>,
    /// True if it is or holds a password.
    pub is_secret: bool,
}

impl Branch {
    pub fn new(kind: Kind, avro: Value) -> Self {
        Self { kind, avro, labels: None, conditions: Vec::new(), is_secret: false }
    }

    pub fn plain(kind: Kind, name: &str) -> Self {
        Self::new(kind, json!({"type": name}))
    }

    pub fn null() -> Self {
        Self::plain(Kind::Null, "null")
    }

    pub fn any() -> Self {
        Self::new(Kind::Any, json!({"type": "string", "json": true}))
    }
}

/// The type of a field, an array's items or a map's values.
pub(super) struct Type {
    pub avro: Value,
    pub conditions: Vec<Condition>,
    pub is_secret: bool,
}

/// A type as short as Avro can write it.
pub(super) fn shortest(avro: Value) -> Value {
    match avro {
        Value::Object(object) if object.len() == 1 => object["type"].clone(),
        Value::Array(branches) => branches.into_iter().map(shortest).collect(),
        _ => avro,
    }
}
