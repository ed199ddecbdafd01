//! Tool schemas for the strict modes of models' providers, and the reading of their answers.
//!
//! Those modes take only a part of JSON Schema, so answers have a *strict form*. It is the same for every provider, and
//! differs from the JSON form in these ways:
//!
//! | value | strict form |
//! | --- | --- |
//! | a field with a default | it is required too |
//! | map | an array of `{"key": …, "value": …}` |
//! | union | a branch that could be taken for another is always wrapped |
//! | a JSON value, or a record inside itself | a string with its JSON text |
//!
//! ```
//! use dropgate_schemas::strict::{Provider, schema, to_json_form};
//! use dropgate_schemas::{Contract, Json, Limits};
//!
//! let text = r#"{"type": "record", "name": "Stock", "stamped": false,
//!     "fields": [{"name": "counts", "type": {"type": "map", "values": "int"}}]}"#;
//! let contract = Contract::from_text("stock.v1.avsc", text)?;
//! assert_eq!(schema(&contract, Provider::OpenAi)["properties"]["counts"]["type"], "array");
//!
//! let json = |text: &'static str| Json::parse(text.as_bytes(), &Limits::default());
//! let answer = json(r#"{"counts": [{"key": "pears", "value": 2}]}"#)?;
//! assert_eq!(to_json_form(&contract, answer), Ok(json(r#"{"counts": {"pears": 2}}"#)?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod answer;
mod provider;
mod schema;

pub use answer::to_json_form;
pub use provider::Provider;
pub use schema::schema;

/// The two properties of a map's entry.
const KEY: &str = "key";
const VALUE: &str = "value";
