//! The traits and value types that generated Rust code uses.
//!
//! `dropgate schemas gen rust` and [`codegen::build`](crate::codegen::build) write a struct for each contract, and
//! implement [`Body`] for it. Its fields have these types where Rust has none of its own:
//!
//! | Avro | Rust |
//! | --- | --- |
//! | `bytes`, `fixed`, big-decimal | [`Bytes`], [`Fixed`] |
//! | decimal | [`Decimal`] |
//! | uuid | [`Uuid`] |
//! | date, time | [`Date`], [`Time`] |
//! | timestamp, local timestamp | [`Timestamp`], [`LocalTimestamp`] |
//! | `map` | [`Map`] |
//! | JSON value | [`JsonValue`] |

#![warn(missing_docs)]

mod answer;
mod followed;
mod from_datum;
mod observer;
mod tagged;
mod to_json;
mod validate;
mod values;

use std::sync::OnceLock;

pub use chrono::{NaiveDate as Date, NaiveDateTime as LocalTimestamp, NaiveTime as Time, Utc};
pub use followed::follow_rules;
pub use observer::observe_refusals;
pub use serde;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use tagged::{Tagged, deserialize_tagged};
pub use to_json::to_json;
pub use uuid::Uuid;
pub use validate::Class;
pub use values::{Bytes, Decimal, Fixed, JsonValue};

use self::followed::with_followed;
use crate::json::Dialect;
use crate::{Code, Contract, Json, Judge, Limits, Refused, Violation, strict};

/// An Avro timestamp, of any unit.
pub type Timestamp = chrono::DateTime<Utc>;

/// An Avro map. It keeps the order of its keys, as the wire does.
pub type Map<V> = indexmap::IndexMap<String, V>;

/// The body of a contract: every field but the stamp. `dropgate schemas gen rust` implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a generated contract type",
    note = "generate one with `dropgate schemas gen rust`, and turn JSON into it with its `parse`"
)]
pub trait Body: Serialize + DeserializeOwned {
    /// The type of the contract's stamp, or `()` for a contract without one.
    type Stamp: Serialize + DeserializeOwned;

    /// The contract as it was when the type was generated.
    fn contract() -> &'static Contract;

    /// Parses a model's text: the JSON form, alone, amid prose, in a Markdown fence or after a reasoning block.
    ///
    /// Rules that need the stamp or the record's time are left to the door. The error's text can go straight back to
    /// the model.
    ///
    /// ```
    /// use dropgate_schemas::typed::Body;
    /// # use dropgate_schemas::{Contract, typed::Embedded};
    /// # #[derive(Debug, serde::Serialize, serde::Deserialize)]
    /// # struct Order { quantity: i32 }
    /// # impl Body for Order {
    /// #     type Stamp = ();
    /// #     fn contract() -> &'static Contract {
    /// #         static EMBEDDED: Embedded = Embedded::new();
    /// #         EMBEDDED.get("order.v1.avsc", r#"{"type": "record", "name": "Order", "stamped": false,
    /// #             "fields": [{"name": "quantity", "type": "int"}]}"#)
    /// #     }
    /// # }
    ///
    /// // `Order` is generated from a contract with one field, `quantity`.
    /// let order = Order::parse(r#"{"quantity": 2}"#).unwrap();
    /// assert_eq!(order.quantity, 2);
    ///
    /// let refused = Order::parse("{}").unwrap_err();
    /// assert_eq!(refused.to_string(), "order.v1 was refused:\n- missing_field at /quantity: needs the field `quantity`");
    /// ```
    fn parse(text: &str) -> Result<Self, Refused> {
        parse_as(text, Form::Json)
    }

    /// The same for an answer to the contract's [strict schema](crate::strict).
    fn parse_strict(text: &str) -> Result<Self, Refused> {
        parse_as(text, Form::Strict)
    }
}

fn parse_as<T: Body>(text: &str, form: Form) -> Result<T, Refused> {
    let contract = T::contract();
    let refused = |violations| Refused { contract: contract.to_string(), violations };
    let mut judge = Judge::default();
    let datum = parse_body(contract, text.as_bytes(), form, &mut judge).map_err(refused)?;
    let (_placeholder_stamp, body) = from_datum::<T>(&mut judge, &datum).map_err(refused)?;
    Ok(body)
}

/// The body of a contract that names its `reply`.
#[diagnostic::on_unimplemented(message = "the contract of `{Self}` names no `reply`, so it cannot be asked")]
pub trait Request: Body {
    /// The body of the contract that replies to this one.
    type Reply: Body;
}

/// A generated type's contract, which is compiled on first use.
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

/// The form in which a model was asked to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The JSON form.
    Json,
    /// The [strict form](crate::strict).
    Strict,
}

/// Judges a body in a model's text: JSON, alone or amid prose and reasoning. See [`Judge::judge_body`].
///
/// An open door or stage counts a refusal as its own.
pub fn parse_body(generated: &Contract, text: &[u8], form: Form, judge: &mut Judge) -> Result<Vec<u8>, Vec<Violation>> {
    let body = answer::read_answer(text).and_then(|body| match form {
        Form::Json => Ok(body),
        Form::Strict => strict::to_json_form(generated, body),
    });
    body.map_err(|violation| vec![violation])
        .and_then(|body| judge.encode_body(generated, &body, Dialect::Model))
        .and_then(|datum| with_followed(generated, |contract| judge.judge_encoded_body(contract, datum)))
        .inspect_err(|violations| observer::report(generated, violations))
}

/// Judges a whole drop in the JSON form, stamp included, and gives its datum.
///
/// The record's time is taken to be 1970, so this suits only contracts without a rule on the time.
pub fn parse_drop(contract: &Contract, text: &str, judge: &mut Judge) -> Result<Vec<u8>, Vec<Violation>> {
    let drop = Json::parse(text.as_bytes(), &Limits::default()).map_err(|error| vec![error.into()])?;
    let datum = judge.encode(contract, &drop)?;
    let violations = judge.judge(contract, &datum, 0).violations;
    if violations.is_empty() { Ok(datum) } else { Err(violations) }
}

/// The stamp and the body in a datum of `T`'s own shape.
pub fn from_datum<T: Body>(judge: &mut Judge, datum: &[u8]) -> Result<(T::Stamp, T), Vec<Violation>> {
    let contract = T::contract();
    let drop = judge.decode(&contract.schema, datum)?;
    let stamp_position = contract.stamp().map(|(position, _)| position);
    from_datum::split(drop, stamp_position).map_err(|_| {
        let message = "needs the generated type as it was generated; generate it again";
        vec![Violation::new(Code::InvalidValue, "", message)]
    })
}
