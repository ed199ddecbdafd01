//! Follows sensitive values through a JSON Patch by their paths alone.
//!
//! The patch is applied to an outline of the record, which has `true` for each sensitive value and null for every
//! other scalar. So the result never depends on what the values are.

use json_patch::{AddOperation, Patch, PatchError, PatchOperation, RemoveOperation, ReplaceOperation};
use jsonptr::{Pointer, PointerBuf};
use serde_json::Value;

use super::unsendable::{Attempt, Unsendable};
use crate::pointer::{children, with_ancestors};

const SENSITIVE: Value = Value::Bool(true);

/// The paths that the values at `paths` of `record` have after `patch`.
pub(super) fn paths_after(patch: &Patch, record: &Value, paths: &[PointerBuf]) -> Attempt<Vec<PointerBuf>> {
    let mut outline = Outline { root: blank(record) };
    for path in paths {
        if let Some(value) = outline.root.pointer_mut(path.as_str()) {
            *value = SENSITIVE;
        }
    }
    for (number, operation) in (1..).zip(patch.iter()) {
        // Whether the rest of the patch applies would show the value.
        if let PatchOperation::Test(test) = operation
            && !sensitive_paths(&outline.get(&test.path)).is_empty()
        {
            return Err(Unsendable::PatchTestsSensitiveField { operation: number });
        }
        outline
            .apply(operation)
            .map_err(|error| Unsendable::PatchDoesNotApply { operation: number, path: error.path })?;
    }
    Ok(sensitive_paths(&outline.root))
}

fn blank(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(blank).collect(),
        Value::Object(entries) => entries.iter().map(|(key, inner)| (key.clone(), blank(inner))).collect(),
        _ => Value::Null,
    }
}

fn sensitive_paths(outline: &Value) -> Vec<PointerBuf> {
    let mut found = Vec::new();
    let mut pending = vec![(PointerBuf::new(), outline)];
    while let Some((path, value)) = pending.pop() {
        pending.extend(children(&path, value).into_iter().map(|child| (child.pointer, child.value)));
        if *value == SENSITIVE {
            found.push(path);
        }
    }
    found
}

struct Outline {
    root: Value,
}

impl Outline {
    fn apply(&mut self, operation: &PatchOperation) -> Result<(), PatchError> {
        let add = |path: &PointerBuf, value| PatchOperation::Add(AddOperation { path: path.clone(), value });
        match operation {
            PatchOperation::Add(AddOperation { path, value }) => self.change(add(path, blank(value))),
            PatchOperation::Remove(_) => self.change(operation.clone()),
            PatchOperation::Replace(ReplaceOperation { path, value }) => {
                self.change(PatchOperation::Replace(ReplaceOperation { path: path.clone(), value: blank(value) }))
            }
            PatchOperation::Copy(copy) => self.change(add(&copy.path, self.get(&copy.from))),
            PatchOperation::Move(moved) if moved.from == moved.path => Ok(()),
            PatchOperation::Move(moved) => {
                let value = self.get(&moved.from);
                self.change(PatchOperation::Remove(RemoveOperation { path: moved.from.clone() }))?;
                self.change(add(&moved.path, value))
            }
            PatchOperation::Test(_) => Ok(()),
        }
    }

    fn is_inside_sensitive(&self, path: &Pointer) -> bool {
        with_ancestors(path).skip(1).any(|outer| self.root.pointer(outer.as_str()) == Some(&SENSITIVE))
    }

    fn get(&self, path: &Pointer) -> Value {
        if self.is_inside_sensitive(path) {
            return SENSITIVE;
        }
        self.root.pointer(path.as_str()).cloned().unwrap_or(Value::Null)
    }

    /// A change inside a sensitive value leaves it sensitive as a whole.
    fn change(&mut self, operation: PatchOperation) -> Result<(), PatchError> {
        if self.is_inside_sensitive(operation.path()) {
            return Ok(());
        }
        json_patch::patch_unsafe(&mut self.root, &[operation])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(patch: Value) -> Attempt<Vec<String>> {
        let record = json!({"flag": true, "codes": {"pin": 1}, "people": [{"name": "a", "age": 1}]});
        let paths = ["/codes", "/people/0/age"].map(|path| Pointer::from_static(path).to_buf());
        let found = paths_after(&serde_json::from_value(patch).unwrap(), &record, &paths)?;
        let mut found = Vec::from_iter(found.iter().map(ToString::to_string));
        found.sort();
        Ok(found)
    }

    #[test]
    fn a_sensitive_value_is_followed_through_copies_moves_and_shifts() {
        for (patch, wanted) in [
            (json!([{"op": "add", "path": "/new", "value": true}]), &["/codes", "/people/0/age"][..]),
            (json!([{"op": "add", "path": "/people/0", "value": {}}]), &["/codes", "/people/1/age"]),
            (json!([{"op": "remove", "path": "/codes/pin"}, {"op": "remove", "path": "/people"}]), &["/codes"]),
            (json!([{"op": "move", "from": "/codes/pin", "path": "/flag"}]), &["/codes", "/flag", "/people/0/age"]),
            (json!([{"op": "move", "from": "/people/0/age", "path": "/codes/age"}]), &["/codes"]),
            (
                json!([{"op": "move", "from": "/people/0", "path": "/x"}, {"op": "copy", "from": "/x/age", "path": "/y"}]),
                &["/codes", "/x/age", "/y"],
            ),
        ] {
            assert_eq!(after(patch.clone()).unwrap(), wanted, "{patch}");
        }
    }

    #[test]
    fn only_plain_values_may_be_tested() {
        let test = |path: &str| after(json!([{"op": "test", "path": path, "value": 1}]));
        for path in ["", "/codes", "/codes/pin", "/people/0"] {
            assert!(matches!(test(path), Err(Unsendable::PatchTestsSensitiveField { operation: 1 })), "{path}");
        }
        assert!(test("/flag").is_ok() && test("/people/0/name").is_ok());
    }
}
