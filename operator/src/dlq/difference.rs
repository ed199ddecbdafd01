//! The changes that a fix makes, for a dry run.

use dropgate_schemas::Sensitive;
use jsonptr::Pointer;
use serde::Serialize;
use serde_json::Value;

use super::fix::has_mask;
use crate::pointer::with_ancestors;

/// One change to a record's JSON form or, with the path `key`, to its key.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}

/// A record's JSON form in full, and as the operator may see it.
#[derive(Clone, Copy)]
pub(super) struct Forms<'a> {
    pub revealed: &'a Value,
    pub shown: &'a Value,
}

impl Difference {
    pub(super) fn between(before: Forms<'_>, after: Forms<'_>) -> Vec<Self> {
        let changes = json_patch::diff(before.revealed, after.revealed);
        let mut all: Vec<Self> =
            changes.iter().map(|change| Self::at(change.path(), before.shown, after.shown)).collect();
        all.dedup();
        all
    }

    fn at(path: &Pointer, before: &Value, after: &Value) -> Self {
        let is_masked = |pointer: &&Pointer| {
            [before, after]
                .iter()
                .any(|record| record.pointer(pointer.as_str()).and_then(Value::as_str).is_some_and(has_mask))
        };
        // What one of the two hides, the other must not give away.
        let outermost_mask = with_ancestors(path).filter(is_masked).last();
        let path = outermost_mask.unwrap_or(path).as_str();
        let show = |value: &Value| if outermost_mask.is_some() { Sensitive::MASK.into() } else { value.clone() };
        Self { path: path.into(), before: before.pointer(path).map(show), after: after.pointer(path).map(show) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_inside_a_field_that_either_record_masks_show_as_one_mask() {
        let before = json!({"plain": 1, "codes": {"a": 1, "b": 1}});
        let after = json!({"plain": 2, "codes": {"a": 2, "b": 2}});
        let masked_before = json!({"plain": 1, "codes": Sensitive::MASK});
        let found = Difference::between(
            Forms { revealed: &before, shown: &masked_before },
            Forms { revealed: &after, shown: &after },
        );
        let expected = json!([
            {"path": "/plain", "before": 1, "after": 2},
            {"path": "/codes", "before": Sensitive::MASK, "after": Sensitive::MASK},
        ]);
        assert_eq!(json!(found), expected);
    }
}
