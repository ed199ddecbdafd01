//! Encoding scalar JSON values as Avro.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

use super::Json;
use super::value::{JSON_NEEDS, is_json_value};
use crate::avro::logical::{BIG_DECIMAL_NEEDS, NANOS_PER_SECOND, Temporal, UUID_NEEDS, nanos_of, parse_uuid};
use crate::avro::plan::{Binary, Meaning, Node};
use crate::avro::shape::describe;
use crate::avro::wire::{put_long, put_sized};
use crate::suggest::listed;

/// The kind of JSON that is being encoded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// The JSON form.
    Form,
    /// The JSON form as a model writes it. A number is refused for a date or a time, since a model would mean a year
    /// or Unix seconds rather than Avro's count.
    Model,
    /// A value of a generated type. A union is wrapped exactly when it has several types that no tag tells apart.
    /// A time usually comes from a clock, so digits finer than its unit are dropped. A JSON value is given as its text,
    /// so that a type that was generated before or after its string became a JSON value writes the same bytes.
    Typed,
    /// What a program gives a generated class: the JSON form as a model writes it, in which some values may be typed.
    Mixed,
    /// A default in a schema: bytes are code points, and a union takes the first branch that fits.
    Default,
}

/// Appends `json` as a value of `node`. `None` if it is no such value.
pub(super) fn encode(node: &Node, json: &Json<'_>, dialect: Dialect, out: &mut Vec<u8>) -> Option<()> {
    match (node, json) {
        (Node::Null, Json::Null) => {}
        // Other Avro tools take only Avro's own numbers for these defaults.
        (Node::Int | Node::Long | Node::Temporal(_), Json::Float(_) | Json::String(_))
            if dialect == Dialect::Default =>
        {
            return None;
        }
        (Node::Temporal(_), Json::Int(_) | Json::Float(_)) if matches!(dialect, Dialect::Model | Dialect::Mixed) => {
            return None;
        }
        (Node::Boolean, Json::Bool(value)) => out.push(u8::from(*value)),
        (Node::Int, _) => put_long(out, i32::try_from(whole_number(json)?).ok()?.into()),
        (Node::Long, _) => put_long(out, whole_number(json)?),
        (Node::Double, _) => out.extend(number(json)?.to_le_bytes()),
        (Node::Float, _) => {
            let value = number(json).filter(|value| (*value as f32).is_finite() == value.is_finite())?;
            out.extend((value as f32).to_le_bytes());
        }
        (Node::String, Json::String(text)) => put_sized(out, text.as_bytes()),
        (Node::Uuid, Json::String(text)) if parse_uuid(text.as_bytes()).is_some() => put_sized(out, text.as_bytes()),
        (Node::Json, _) => {
            put_sized(out, json_text(json, dialect).filter(|text| is_json_value(text.as_bytes()))?.as_bytes());
        }
        (Node::Enum(symbols), Json::String(text)) if dialect == Dialect::Default => {
            put_long(out, symbols.symbols.iter().position(|symbol| symbol == text)? as i64);
        }
        (Node::Enum(symbols), Json::String(text)) => put_long(out, symbols.index_of(text)? as i64),
        (Node::Temporal(temporal), _) => {
            let value = if let Json::String(text) = json {
                parse_temporal(*temporal, text, dialect)
            } else {
                whole_number(json)
            };
            put_long(out, value.filter(|value| temporal.allows(*value))?);
        }
        (Node::Binary(binary), _) => {
            let bytes = binary_bytes(binary, json, dialect)?;
            if binary.fixed.is_some() {
                out.extend(bytes);
            } else {
                put_sized(out, &bytes);
            }
        }
        _ => return None,
    }
    Some(())
}

fn json_text<'j>(json: &'j Json<'_>, dialect: Dialect) -> Option<Cow<'j, str>> {
    match (dialect, json) {
        (Dialect::Typed | Dialect::Default, Json::String(text)) => Some(Cow::Borrowed(text)),
        (Dialect::Default, _) => None,
        _ => serde_json::to_string(json).ok().map(Cow::Owned),
    }
}

/// Whether `json` has the JSON type that Dropgate writes for `node`, rather than another that it also reads.
pub(super) fn is_usual(node: &Node, json: &Json<'_>) -> bool {
    match node {
        Node::Int | Node::Long => matches!(json, Json::Int(_)),
        Node::Float | Node::Double => matches!(json, Json::Float(_) | Json::Unsigned(_)),
        Node::Temporal(_) | Node::Binary(_) => matches!(json, Json::String(_)),
        _ => true,
    }
}

/// The message that describes the valid JSON values of `node`.
pub(crate) fn needs(node: &Node, dialect: Dialect) -> String {
    let precision = |temporal: &Temporal| format!("no finer than its type, {}", temporal.name());
    match node {
        Node::Temporal(temporal) if dialect == Dialect::Default => {
            format!("needs a {} as Avro's number", temporal.name())
        }
        Node::Binary(binary) if dialect == Dialect::Default && matches!(binary.meaning, Meaning::Decimal(_)) => {
            format!(
                "needs {} as Avro has it: the bytes of the number without its point, such as \"\\u0000\" for 0.00 and \"\\u0004\\u00e2\" for 12.50",
                describe(node)
            )
        }
        Node::Binary(_) if dialect == Dialect::Default => {
            format!("needs {}, as a string with one code point a byte", describe(node))
        }
        Node::Json if dialect == Dialect::Default => "needs the text of a JSON value, such as \"{}\"".into(),
        Node::Enum(symbols) if dialect == Dialect::Default => {
            format!("needs one of: {}", listed(symbols.symbols.iter().map(String::as_str)))
        }
        Node::Json => JSON_NEEDS.into(),
        Node::Null => "needs null".into(),
        Node::Boolean => "needs true or false".into(),
        Node::Int => "needs a whole number that fits 32 bits".into(),
        Node::Long => "needs a whole number that fits 64 bits".into(),
        Node::Float => "needs a number that fits a 32-bit float".into(),
        Node::Double => "needs a number".into(),
        Node::String => "needs a string".into(),
        Node::Uuid => UUID_NEEDS.into(),
        Node::Enum(symbols) => format!("needs one of: {}", listed(symbols.labels.iter().map(String::as_str))),
        Node::Temporal(date @ Temporal::Date) => format!("{}, written like 2026-01-31", date.needs()),
        Node::Temporal(time @ Temporal::Time(_)) => {
            format!("needs a time written like 14:30:00, without an offset and {}", precision(time))
        }
        Node::Temporal(time @ Temporal::Timestamp { local, .. }) => {
            let form = if *local {
                "without an offset, like 2026-01-31T14:30:00"
            } else {
                "with its offset, like 2026-01-31T14:30:00Z"
            };
            format!("needs a time in the years 1 to 9999 {form}, {}", precision(time))
        }
        Node::Binary(binary) => match (&binary.meaning, &binary.fixed) {
            (Meaning::Uuid, _) => UUID_NEEDS.into(),
            (Meaning::Decimal(decimal), _) => format!("{}, in a string", decimal.needs()),
            (Meaning::BigDecimal, _) => format!("{BIG_DECIMAL_NEEDS}, all in base64"),
            (_, Some(fixed)) => format!("needs {} bytes in base64", fixed.size),
            (_, None) => "needs bytes in base64".into(),
        },
        Node::Array(_) => "needs an array".into(),
        Node::Map(_) | Node::Record(_) | Node::Union(_) => "needs an object".into(),
    }
}

fn looks_like_a_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte)) && text.parse::<f64>().is_ok()
}

fn is_padded_base64(text: &str) -> bool {
    text.ends_with('=') && BASE64.decode(text).is_ok()
}

fn whole_number(json: &Json<'_>) -> Option<i64> {
    // A float of this size or more may already have lost digits.
    const EXACT_LIMIT: f64 = (1u64 << 53) as f64;
    match json {
        Json::Int(value) => Some(*value),
        Json::Float(value) if value.fract() == 0.0 && value.abs() < EXACT_LIMIT => Some(*value as i64),
        _ => None,
    }
}

fn number(json: &Json<'_>) -> Option<f64> {
    match json {
        Json::Int(value) => Some(*value as f64),
        Json::Unsigned(value) => Some(*value as f64),
        Json::Float(value) => Some(*value),
        Json::String(text) if matches!(&**text, "NaN" | "Infinity" | "-Infinity") => text.parse().ok(),
        _ => None,
    }
}

fn parse_temporal(temporal: Temporal, text: &str, dialect: Dialect) -> Option<i64> {
    // chrono drops digits past the ninth, and reads second 60 as a leap second, which Avro does not have.
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    if fraction.bytes().take_while(u8::is_ascii_digit).skip(9).any(|digit| digit != b'0') {
        return None;
    }
    let time = match temporal {
        Temporal::Date => {
            // chrono would read 26-01-31 as the year 26.
            let date = NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().filter(|_| text.len() == 10)?;
            date.and_time(NaiveTime::MIN).and_utc()
        }
        Temporal::Time(_) => DateTime::UNIX_EPOCH.date_naive().and_time(text.parse().ok()?).and_utc(),
        Temporal::Timestamp { .. } if text.as_bytes().get(4) != Some(&b'-') => return None,
        Temporal::Timestamp { local: true, .. } => text.replacen(' ', "T", 1).parse::<NaiveDateTime>().ok()?.and_utc(),
        Temporal::Timestamp { local: false, .. } => {
            DateTime::parse_from_rfc3339(text).or_else(|_| text.parse()).ok()?.to_utc()
        }
    };
    let nanos = nanos_of(&time);
    let is_leap_second = i128::from(time.nanosecond()) >= NANOS_PER_SECOND;
    let is_too_fine = nanos % temporal.tick() != 0 && !matches!(dialect, Dialect::Typed | Dialect::Mixed);
    if is_leap_second || is_too_fine {
        return None;
    }
    i64::try_from(nanos.div_euclid(temporal.tick())).ok()
}

/// Bytes as Avro writes them in JSON, with one code point for each.
pub(super) fn code_points(text: &str) -> Option<Vec<u8>> {
    text.chars().map(|point| u8::try_from(point).ok()).collect()
}

pub(super) fn binary_bytes(binary: &Binary, json: &Json<'_>, dialect: Dialect) -> Option<Vec<u8>> {
    let bytes = match (&binary.meaning, json) {
        // Avro would read the characters of "0.00" as the bytes of 8083333.60. Older Kafka Connect writes "AA==" for 0.
        (Meaning::Decimal(_), Json::String(text))
            if dialect == Dialect::Default && (looks_like_a_number(text) || is_padded_base64(text)) =>
        {
            return None;
        }
        (_, Json::String(text)) if dialect == Dialect::Default => code_points(text)?,
        (Meaning::Decimal(decimal), _) => {
            let mut unscaled = match json {
                Json::String(text) => decimal.parse(text)?,
                Json::Int(value) => decimal.parse(&value.to_string())?,
                _ => return None,
            };
            let sign = if unscaled[0] < 0x80 { 0 } else { 0xff };
            let padding = binary.fixed.as_ref().map_or(0, |fixed| fixed.size.saturating_sub(unscaled.len()));
            unscaled.splice(0..0, std::iter::repeat_n(sign, padding));
            unscaled
        }
        (Meaning::Uuid, Json::String(text)) => parse_uuid(text.as_bytes())?.as_bytes().into(),
        (_, Json::String(text)) => BASE64.decode(&**text).ok()?,
        _ => return None,
    };
    binary.allows(&bytes).then_some(bytes)
}
