//! JSON values: strings on the wire that hold the text of any JSON value.

use super::tree::{BYTE_ORDER_MARK, Json};
use crate::Limits;

/// The limits on one value. With its drop around it, it must stay within what common parsers take, which is 128 levels.
const LIMITS: Limits = Limits { max_depth: 32, max_items: 1_000_000, ..Limits::CEILING };

pub(crate) const JSON_NEEDS: &str =
    "needs a JSON value with finite numbers, no repeated key, at most 65 levels and at most 1,000,000 items";

/// Whether `text` is a JSON value that every reader takes for the same one.
pub(crate) fn is_json_value(text: &[u8]) -> bool {
    !text.starts_with(BYTE_ORDER_MARK) && Json::parse(text, &LIMITS).is_ok_and(|json| json.repeated_key().is_none())
}
