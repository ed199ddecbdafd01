//! Parsed JSON that borrows its text and, unlike `serde_json::Value`, keeps a repeated key so that it can be refused.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use crate::{Code, Limits, Violation};

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

const MOST_FIELDS: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
    /// No text gives this. It stands for another language's value that fits no type, so that its violation has a path.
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
        let budget = Budget { items: Cell::new(0), limits, passed: Cell::new(None) };
        let parsed =
            Builder { depth: 0, budget: &budget }.deserialize(&mut parser).and_then(|json| parser.end().map(|()| json));
        parsed.map_err(|error| {
            budget.passed.take().unwrap_or_else(|| {
                let message = error.to_string();
                let cause =
                    near_miss(text, &error).or(message.split(" at line ").next()).unwrap_or_default().to_owned();
                JsonError::Syntax { cause, line: first_line + error.line().saturating_sub(1), column: error.column() }
            })
        })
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
                repeated(entries).or_else(|| entries.iter().find_map(|(_, value)| value.repeated_key()))
            }
            _ => None,
        }
    }
}

/// Names what people and other languages often write in place of JSON, where the parser only says what it expected.
pub(crate) fn near_miss(text: &[u8], error: &serde_json::Error) -> Option<&'static str> {
    let line = text.split(|byte| *byte == b'\n').nth(error.line().checked_sub(1)?).filter(|_| error.is_syntax())?;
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

pub(super) fn repeated<'j>(entries: &'j [(Cow<'_, str>, Json<'_>)]) -> Option<&'j str> {
    let mut keys: Vec<&str> = entries.iter().map(|(key, _)| &**key).collect();
    keys.sort_unstable();
    keys.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}

struct Budget<'l> {
    limits: &'l Limits,
    items: Cell<usize>,
    passed: Cell<Option<JsonError>>,
}

#[derive(Clone, Copy)]
struct Builder<'b> {
    depth: usize,
    budget: &'b Budget<'b>,
}

impl Builder<'_> {
    fn refuse<E: de::Error>(self, limit: usize, what: &'static str) -> E {
        self.budget.passed.set(Some(JsonError::Limit(limit, what)));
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
        Ok(i64::try_from(value).map_or(Json::Float(value as f64), Json::Int))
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
        let (inner, mut items) = (self.inner()?, Vec::new());
        while let Some(item) = array.next_element_seed(inner)? {
            let Budget { items: seen, limits, .. } = self.budget;
            if seen.replace(seen.get() + 1) == limits.max_items {
                return Err(self.refuse_items());
            }
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Json<'a>, A::Error> {
        let (inner, mut entries) = (self.inner()?, Vec::new());
        while let Some((Json::String(key), value)) = object.next_entry_seed(inner, inner)? {
            // An object may be a record, whose fields are no items.
            if entries.len() == self.budget.limits.max_items.max(MOST_FIELDS) {
                return Err(self.refuse_items());
            }
            entries.push((key, value));
        }
        Ok(Json::Object(entries))
    }
}

impl<'a> From<&'a serde_json::Value> for Json<'a> {
    fn from(value: &'a serde_json::Value) -> Self {
        let budget = Budget { limits: &Limits::CEILING, items: Cell::new(0), passed: Cell::new(None) };
        Builder { depth: 0, budget: &budget }.deserialize(value).unwrap_or(Self::Misfit)
    }
}
