//! The keywords of constraints, and the test that each makes of a value.

use std::cmp::Ordering;

use num_bigint::BigInt;
use regex::Regex;
use serde_json::{Number, Value};

use crate::avro::logical::compare_unscaled;
use crate::avro::plan::{Meaning, Node};
use crate::avro::tape::{CellId, Decoded};
use crate::digest::Digester;
use crate::rules::{as_written, compile_pattern};

/// The side of a limit on which values pass.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Side {
    AtLeast,
    Above,
    AtMost,
    Below,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Keyword {
    Range(Side),
    Length(Side),
    Items(Side),
    Pattern,
    UniqueItems,
}

pub(crate) const KEYWORDS: [(&str, Keyword); 10] = [
    ("minimum", Keyword::Range(Side::AtLeast)),
    ("exclusiveMinimum", Keyword::Range(Side::Above)),
    ("maximum", Keyword::Range(Side::AtMost)),
    ("exclusiveMaximum", Keyword::Range(Side::Below)),
    ("minLength", Keyword::Length(Side::AtLeast)),
    ("maxLength", Keyword::Length(Side::AtMost)),
    ("pattern", Keyword::Pattern),
    ("minItems", Keyword::Items(Side::AtLeast)),
    ("maxItems", Keyword::Items(Side::AtMost)),
    ("uniqueItems", Keyword::UniqueItems),
];

/// JSON Schema's other limits on a value, which a contract must write as rules.
pub(crate) const UNSUPPORTED_KEYWORDS: [&str; 3] = ["multipleOf", "minProperties", "maxProperties"];

pub(crate) fn is_keyword(name: &str) -> bool {
    KEYWORDS.iter().any(|(known, _)| *known == name) || UNSUPPORTED_KEYWORDS.contains(&name)
}

#[derive(Debug)]
pub(super) enum Test {
    Integer(Side, i128),
    Double(Side, f64),
    Float(Side, f64),
    /// The limit is unscaled, in two's complement.
    Decimal(Side, Vec<u8>),
    Length(Side, u64),
    Items(Side, u64),
    Pattern(Regex),
    UniqueItems,
}

impl Side {
    /// `order` is that of the value against the limit.
    fn allows(self, order: Ordering) -> bool {
        match self {
            Self::AtLeast => order.is_ge(),
            Self::Above => order.is_gt(),
            Self::AtMost => order.is_le(),
            Self::Below => order.is_lt(),
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::AtLeast => "at least",
            Self::Above => "more than",
            Self::AtMost => "at most",
            Self::Below => "less than",
        }
    }

    /// The limit times 10 to the `scale`, rounded so that the same whole numbers pass.
    fn unscaled(self, limit: &Number, scale: usize) -> BigInt {
        // Rust prints a float without an exponent, which serde_json does not.
        let text =
            limit.as_f64().filter(|_| limit.is_f64()).map_or_else(|| limit.to_string(), |float| float.to_string());
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let (kept, cut) = fraction.split_at(scale.min(fraction.len()));
        let truncated: BigInt =
            format!("{whole}{kept}{}", "0".repeat(scale - kept.len())).parse().expect("these are digits");
        match (self, text.starts_with('-')) {
            _ if cut.is_empty() => truncated,
            (Self::AtLeast | Self::Below, false) => truncated + 1,
            (Self::Above | Self::AtMost, true) => truncated - 1,
            _ => truncated,
        }
    }
}

impl Keyword {
    /// The values that it takes, in words, and the test of one.
    pub fn values(self) -> (&'static str, fn(&Value) -> bool) {
        match self {
            Self::Range(_) => ("a number", Value::is_number),
            Self::Length(_) | Self::Items(_) => ("a whole number, 0 or more", Value::is_u64),
            Self::Pattern => ("a regular expression", Value::is_string),
            Self::UniqueItems => ("true or false", Value::is_boolean),
        }
    }

    /// The types that it applies to, in words.
    pub(super) fn types(self) -> &'static str {
        match self {
            Self::Range(_) => "an int, long, float, double or decimal",
            Self::Length(_) | Self::Pattern => "a string",
            Self::Items(_) | Self::UniqueItems => "an array",
        }
    }

    /// The message for a value that breaks it.
    pub fn needs(self, stated: &Value) -> String {
        let plural = if stated == 1 { "" } else { "s" };
        match self {
            Self::Range(side) => format!("needs to be {} {stated}", side.words()),
            Self::Length(side) => format!("needs {} {stated} character{plural}", side.words()),
            Self::Items(side) => format!("needs {} {stated} item{plural}", side.words()),
            Self::Pattern => format!("needs to match the pattern `{}`", stated.as_str().unwrap_or_default()),
            Self::UniqueItems => "needs items that all differ".into(),
        }
    }

    /// `None` if it does not apply to this type. It fails for a pattern that is not valid.
    pub(super) fn test_for(self, node: &Node, stated: &Value) -> Result<Option<Test>, &'static str> {
        Ok(match (self, node, stated) {
            (Self::Range(side), _, Value::Number(limit)) => range_test(side, node, limit),
            (Self::Length(side), Node::String | Node::Uuid, _) => {
                stated.as_u64().map(|limit| Test::Length(side, limit))
            }
            (Self::Pattern, Node::String | Node::Uuid, Value::String(text)) => {
                Some(Test::Pattern(compile_pattern(text)?))
            }
            (Self::Items(side), Node::Array(_), _) => stated.as_u64().map(|limit| Test::Items(side, limit)),
            (Self::UniqueItems, Node::Array(_), _) => Some(Test::UniqueItems),
            _ => None,
        })
    }
}

fn range_test(side: Side, node: &Node, limit: &Number) -> Option<Test> {
    Some(match node {
        Node::Int | Node::Long => {
            let whole = side.unscaled(limit, 0).clamp(i128::MIN.into(), i128::MAX.into());
            Test::Integer(side, whole.try_into().ok()?)
        }
        Node::Double => Test::Double(side, limit.as_f64()?),
        Node::Float => Test::Float(side, limit.as_f64()?),
        Node::Binary(binary) if let Meaning::Decimal(decimal) = &binary.meaning => {
            Test::Decimal(side, side.unscaled(limit, decimal.scale).to_signed_bytes_be())
        }
        _ => return None,
    })
}

impl Test {
    /// `digests` is scratch space.
    pub fn passes(&self, drop: Decoded<'_>, id: CellId, digester: &Digester, digests: &mut Vec<u64>) -> bool {
        let cell = drop.cell(id);
        // NaN is on no side of a limit.
        let allows_float =
            |side: &Side, value: f64, limit| value.partial_cmp(limit).is_some_and(|order| side.allows(order));
        match self {
            Self::Integer(side, limit) => side.allows(i128::from(cell.word as i64).cmp(limit)),
            Self::Double(side, limit) => allows_float(side, f64::from_bits(cell.word), limit),
            Self::Float(side, limit) => allows_float(side, as_written(f64::from_bits(cell.word) as f32), limit),
            Self::Decimal(side, limit) => side.allows(compare_unscaled(drop.bytes(id), limit)),
            Self::Length(side, limit) => side.allows((drop.text(id).chars().count() as u64).cmp(limit)),
            Self::Items(side, limit) => side.allows((cell.length() as u64).cmp(limit)),
            Self::Pattern(pattern) => pattern.is_match(drop.text(id)),
            Self::UniqueItems => {
                digests.clear();
                digests.extend(drop.items(id).map(|item| digester.value(&drop, item)));
                digests.sort_unstable();
                digests.array_windows().all(|[first, second]| first != second)
            }
        }
    }
}
