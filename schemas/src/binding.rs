//! A schema's types and a datum's values, for the bindings of other languages.

pub use crate::avro::logical::Temporal;
pub use crate::avro::plan::{Field, Meaning, Node, NodeId, Plan, ROOT, Record};
pub use crate::avro::tape::{CellId, Decoded};
use crate::json::{self, Dialect};
use crate::{Contract, Json, Judge, Limits, Sensitive, Violation};

/// The JSON form of a generated type's body. The contract's rules are not checked.
pub fn body_to_json(contract: &Contract, typed: &Json<'_>) -> Result<String, Vec<Violation>> {
    let limits = Limits::CEILING;
    let datum = json::encode_body(&contract.schema.plan, contract.stamp.is_some(), typed, Dialect::Typed, &limits)?;
    let mut judge = Judge::new(limits);
    let drop = judge.decode(&contract.schema, &datum)?;
    Ok(String::from_utf8(contract.body_json(drop)).unwrap_or_default())
}

/// The same for a value of one of the contract's types.
pub fn value_to_json(contract: &Contract, node: NodeId, typed: &Json<'_>) -> Result<String, Vec<Violation>> {
    let datum = json::encode_value(&contract.schema.plan, node, typed, Dialect::Typed)?;
    let mut judge = Judge::new(Limits::CEILING);
    let mut text = Vec::new();
    json::write_value(judge.decode_part(contract, node, &datum)?, node, 0, Sensitive::Reveal, &mut text);
    Ok(String::from_utf8(text).unwrap_or_default())
}
