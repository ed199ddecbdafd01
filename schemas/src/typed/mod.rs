//! What generated Rust types stand on.

mod from_datum;
mod to_json;
mod values;

use std::sync::OnceLock;

pub use chrono::{NaiveDate as Date, NaiveDateTime as LocalTimestamp, NaiveTime as Time, Utc};
pub use serde;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use to_json::to_json;
pub use uuid::Uuid;
pub use values::{Bytes, Decimal, Fixed};

use crate::{Code, Contract, Json, Judge, Limits, Refused, Violation};

pub type Timestamp = chrono::DateTime<Utc>;

/// An Avro map. It keeps the order of its keys, as the wire does.
pub type Map<V> = indexmap::IndexMap<String, V>;

/// The body of a contract: every field but the stamp. `dropgate schemas gen rust` implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a generated contract type",
    note = "generate one with `dropgate schemas gen rust`, and turn JSON into it with its `parse`"
)]
pub trait Body: Serialize + DeserializeOwned {
    /// `()` for a contract without a stamp.
    type Stamp: Serialize + DeserializeOwned;

    fn contract() -> &'static Contract;

    /// Reads the JSON form, as a model wrote it. Rules that need the stamp or the time are left to the door.
    fn parse(text: &str) -> Result<Self, Refused> {
        let (contract, mut judge) = (Self::contract(), Judge::default());
        let read = parse_body(contract, text, &mut judge).and_then(|datum| from_datum::<Self>(&mut judge, &datum));
        read.map(|(_, body)| body).map_err(|violations| Refused { contract: contract.to_string(), violations })
    }
}

/// A contract that names its `reply`.
#[diagnostic::on_unimplemented(message = "the contract of `{Self}` names no `reply`, so it cannot be asked")]
pub trait Request: Body {
    type Reply: Body;
}

/// The contract that a generated type carries with it.
#[doc(hidden)]
pub struct Embedded(OnceLock<Contract>);

impl Embedded {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get(&self, file_name: &str, text: &str) -> &Contract {
        self.0.get_or_init(|| Contract::from_text(file_name, text).expect("the generator embeds contracts that load"))
    }
}

impl Default for Embedded {
    fn default() -> Self {
        Self::new()
    }
}

/// Judges a body in a model's text: JSON, or one fenced block of it amid prose. See [`Judge::judge_body`].
pub fn parse_body(contract: &Contract, text: &str, judge: &mut Judge) -> Result<Vec<u8>, Vec<Violation>> {
    let mut parse =
        |text: &str| Json::parse(text.as_bytes(), &Limits::default()).map(|body| judge.judge_body(contract, &body));
    let parsed = parse(text).or_else(|error| fenced(text).map_or(Err(error), &mut parse));
    parsed.map_err(|error| vec![error.into()])?
}

/// Judges a whole drop in the JSON form, stamp included, as of 1970. So it is for contracts without a rule on the time.
pub fn parse_drop(contract: &Contract, text: &str, judge: &mut Judge) -> Result<Vec<u8>, Vec<Violation>> {
    let drop = Json::parse(text.as_bytes(), &Limits::default()).map_err(|error| vec![error.into()])?;
    let datum = judge.encode(contract, &drop)?;
    let violations = judge.judge(contract, &datum, 0).violations;
    if violations.is_empty() { Ok(datum) } else { Err(violations) }
}

/// The content of the only Markdown code block. No line of JSON can start with a fence, so the lines tell.
fn fenced(text: &str) -> Option<&str> {
    let lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len()..*end, line))
    });
    let fences: Vec<_> = lines.filter(|(_, line)| line.trim_start().starts_with("```")).take(3).collect();
    let [(open, _), (close, _)] = &fences[..] else { return None };
    Some(&text[open.end..close.start])
}

/// The stamp and the body in a datum of `T`'s own shape.
pub fn from_datum<T: Body>(judge: &mut Judge, datum: &[u8]) -> Result<(T::Stamp, T), Vec<Violation>> {
    let contract = T::contract();
    from_datum::split(judge.decode(&contract.schema, datum)?, contract.stamp().map(|(position, _)| position)).map_err(
        |_| {
            vec![Violation::new(
                Code::InvalidValue,
                "",
                "needs the generated type as it was generated; generate it again",
            )]
        },
    )
}
