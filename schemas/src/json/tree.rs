//! Parsed JSON that borrows its text and, unlike `serde_json::Value`, keeps a repeated key so that it can be refused.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};

use crate::{Code, Limits, Violation};

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The number of keys that an object may always have. It may be a record, whose fields do not count as items.
const MAX_FIELDS: usize = 1 << 16;

/// A JSON value.
#[derive(Clone, Debug, PartialEq)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// A whole number above `i64::MAX`. Only a JSON value keeps all its digits.
    Unsigned(u64),
    Float(f64),
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
    /// A value from another language that has no JSON form. Parsing never gives it. It fits no type, so encoding it
    /// gives a violation with its path.
    Misfit,
}

/// Why a text is not one JSON value within the limits.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("needs valid JSON: {cause} at line {line}, column {column}")]
    Syntax { cause: String, line: usize, column: usize },
    #[error("needs to have at most {0} {1}")]
    Limit(usize, &'static str),
}

impl From<JsonError> for Violation {
    fn from(error: JsonError) -> Self {
        let code = if matches!(error, JsonError::Syntax { .. }) { Code::Malformed } else { Code::LimitExceeded };
        Self::new(code, "", error.to_string())
    }
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a [u8], limits: &Limits) -> Result<Self, JsonError> {
        Self::parse_from_line(text, 1, limits)
    }

    /// Parses a text that starts on line `first_line` of its file.
    pub fn parse_from_line(text: &'a [u8], first_line: usize, limits: &Limits) -> Result<Self, JsonError> {
        if text.len() > limits.max_json_bytes() {
            return Err(JsonError::Limit(limits.max_json_bytes(), "bytes of JSON (four times limits.max_bytes)"));
        }
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let mut parser = serde_json::Deserializer::from_slice(text);
        parser.disable_recursion_limit();
        let budget = Budget::new(limits);
        let builder = Builder { depth: 0, budget: &budget };
        let parsed = builder.deserialize(&mut parser).and_then(|json| parser.end().map(|()| json));
        parsed.map_err(|error| budget.exceeded.take().unwrap_or_else(|| syntax_error(text, first_line, &error)))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(entries) = self else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// A key that some object in the tree has twice.
    pub fn repeated_key(&self) -> Option<&str> {
        match self {
            Self::Array(items) => items.iter().find_map(Self::repeated_key),
            Self::Object(entries) => {
                first_repeated_key(entries).or_else(|| entries.iter().find_map(|(_, value)| value.repeated_key()))
            }
            _ => None,
        }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Int(value) => value.serialize(serializer),
            Self::Unsigned(value) => value.serialize(serializer),
            Self::Float(value) if value.is_finite() => value.serialize(serializer),
            Self::String(text) => text.serialize(serializer),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (key, value))),
            Self::Float(_) | Self::Misfit => Err(ser::Error::custom("JSON has no such value")),
        }
    }
}

fn syntax_error(text: &[u8], first_line: usize, error: &serde_json::Error) -> JsonError {
    // serde_json appends a position to its message, which does not count the lines before `text`.
    let message = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let cause = near_miss(text, error).or(message.strip_suffix(&position)).unwrap_or(&message);
    JsonError::Syntax { cause: cause.into(), line: first_line + error.line().saturating_sub(1), column: error.column() }
}

/// The name of a common mistake at the error's position, such as a comment. The parser only says what it expected.
pub(crate) fn near_miss(text: &[u8], error: &serde_json::Error) -> Option<&'static str> {
    if !error.is_syntax() {
        return None;
    }
    let line = text.split(|byte| *byte == b'\n').nth(error.line().checked_sub(1)?)?;
    Some(match line.get(error.column().checked_sub(1)?..)? {
        [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..] => "NaN or Infinity without quotes",
        [b'/', b'/' | b'*', ..] | [b'#', ..] => "a comment",
        [b'`', b'`', ..] => "a Markdown fence",
        [b'\'', ..] => "single quotes",
        [0xe2, 0x80, 0x9c | 0x9d, ..] => "curly quotes",
        [0xc2, 0xa0, ..] => "a no-break space",
        _ if text.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'<')
            && text.contains(&b'{') =>
        {
            "text before the object"
        }
        _ => return None,
    })
}

/// The first key, in sorted order, that an object has twice.
pub(super) fn first_repeated_key<'j>(entries: &'j [(Cow<'_, str>, Json<'_>)]) -> Option<&'j str> {
    let mut keys: Vec<&str> = entries.iter().map(|(key, _)| &**key).collect();
    keys.sort_unstable();
    keys.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}

/// The limits on one parse, and how much of them it has used.
struct Budget<'l> {
    limits: &'l Limits,
    items: Cell<usize>,
    /// The error for a limit that was exceeded, since serde's error type can carry only text.
    exceeded: Cell<Option<JsonError>>,
}

impl<'l> Budget<'l> {
    fn new(limits: &'l Limits) -> Self {
        Self { limits, items: Cell::new(0), exceeded: Cell::new(None) }
    }
}

#[derive(Clone, Copy)]
struct Builder<'b> {
    depth: usize,
    budget: &'b Budget<'b>,
}

impl Builder<'_> {
    fn refuse<E: de::Error>(self, limit: usize, what: &'static str) -> E {
        self.budget.exceeded.set(Some(JsonError::Limit(limit, what)));
        E::custom(what)
    }

    fn refuse_items<E: de::Error>(self) -> E {
        self.refuse(self.budget.limits.max_items, "items in its arrays and maps (limits.max_items)")
    }

    fn inner<E: de::Error>(self) -> Result<Self, E> {
        // Each level may be a union in its wrapped form, and so may the innermost value.
        let max_depth = self.budget.limits.max_depth;
        if self.depth > 2 * max_depth {
            return Err(self.refuse(max_depth, "nested records, arrays or maps (limits.max_depth)"));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'a> DeserializeSeed<'a> for Builder<'_> {
    type Value = Json<'a>;

    fn deserialize<D: de::Deserializer<'a>>(self, parser: D) -> Result<Json<'a>, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Builder<'_> {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'a>, E> {
        Ok(Json::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'a>, E> {
        Ok(i64::try_from(value).map_or(Json::Unsigned(value), Json::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'a>, E> {
        Ok(Json::Float(value))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Json<'a>, E> {
        Ok(Json::String(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'a>, E> {
        Ok(Json::String(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Json<'a>, A::Error> {
        let inner = self.inner()?;
        let mut items = Vec::new();
        while let Some(item) = array.next_element_seed(inner)? {
            let seen = self.budget.items.get();
            if seen == self.budget.limits.max_items {
                return Err(self.refuse_items());
            }
            self.budget.items.set(seen + 1);
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Json<'a>, A::Error> {
        let inner = self.inner()?;
        let mut entries = Vec::new();
        while let Some((Json::String(key), value)) = object.next_entry_seed(inner, inner)? {
            if entries.len() == self.budget.limits.max_items.max(MAX_FIELDS) {
                return Err(self.refuse_items());
            }
            entries.push((key, value));
        }
        Ok(Json::Object(entries))
    }
}

impl<'a> From<&'a serde_json::Value> for Json<'a> {
    fn from(value: &'a serde_json::Value) -> Self {
        let budget = Budget::new(&Limits::CEILING);
        Builder { depth: 0, budget: &budget }.deserialize(value).unwrap_or(Self::Misfit)
    }
}
