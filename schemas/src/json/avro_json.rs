//! Detecting values that would be misread if a record is in Avro's own JSON encoding rather than the JSON form.
//!
//! Avro's tools write bytes and decimals with one character for each byte, so their "1" is the decimal 0.49. They also
//! wrap every union. A record with a wrapper that Dropgate never writes may therefore be theirs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::Json;
use super::scalar::{Dialect, binary_bytes, code_points};
use super::wrapping::needs_wrapper;
use crate::avro::plan::{Binary, Meaning, Node, NodeId, Plan};

pub(super) const TWO_MEANINGS: &str = "means one value in Dropgate's JSON form, and another in Avro's own JSON, which \
    has one character for each byte. Give Avro data as a container file. In the JSON form, wrap a union's value only \
    where several branches fit, and there write base64 with its padding and a decimal with all the digits of its scale";

/// Whether `json` is a value of this type in both encodings, and not the same one.
pub(super) fn has_two_meanings(binary: &Binary, json: &Json<'_>) -> bool {
    let Json::String(text) = json else { return false };
    let Some(in_avro) = code_points(text).filter(|bytes| binary.allows(bytes)) else { return false };
    binary_bytes(binary, json, Dialect::Form).is_some_and(|in_form| in_form != in_avro)
}

/// Whether Dropgate would write this value differently in the JSON form.
fn is_spelt_unusually(binary: &Binary, json: &Json<'_>) -> bool {
    let Json::String(text) = json else { return false };
    let Some(bytes) = binary_bytes(binary, json, Dialect::Form) else { return false };
    match &binary.meaning {
        Meaning::Decimal(decimal) => decimal.format(&bytes) != *text,
        Meaning::Uuid => false,
        Meaning::Raw | Meaning::BigDecimal | Meaning::Opaque(_) => BASE64.encode(bytes) != *text,
    }
}

/// Whether a wrapper around `value`, for this branch of a union, hints at Avro's own JSON.
pub(super) fn hints_at_avro_json(plan: &Plan, branches: &[NodeId], branch: NodeId, value: &Json<'_>) -> bool {
    // In any other union, the generated Rust types wrap every branch.
    let is_plain_union = plan.not_null(branches).count() == 1 || plan.is_tagged(branches);
    if is_plain_union && !needs_wrapper(plan, branches, branch) {
        return true;
    }
    matches!(plan.node(branch), Node::Binary(binary) if is_spelt_unusually(binary, value) && has_two_meanings(binary, value))
}
