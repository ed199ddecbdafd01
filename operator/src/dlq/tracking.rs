//! Follows sensitive values through a JSON Patch by their places alone.
//!
//! The patch is applied to an outline of the record, which has `true` for each sensitive value and null for every
//! other scalar. So the result never depends on what the values are.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;

use super::sensitive_paths::{ancestors, child, children};

const SENSITIVE: Value = Value::Bool(true);

/// Where the values at `places` of `record` are after `patch`. The error says why the patch may not be used.
pub(super) fn places_after(patch: &Patch, record: &Value, places: &[String]) -> Result<Vec<String>, String> {
    let mut outline = Outline(blank(record));
    for place in places {
        if let Some(value) = outline.0.pointer_mut(place) {
            *value = SENSITIVE;
        }
    }
    for (index, operation) in patch.iter().enumerate() {
        outline.apply(operation).map_err(|why| format!("operation {} of the patch {why}", index + 1))?;
    }
    Ok(sensitive_places(&outline.0))
}

fn blank(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(blank).collect(),
        Value::Object(entries) => entries.iter().map(|(key, inner)| (key.clone(), blank(inner))).collect(),
        _ => Value::Null,
    }
}

fn sensitive_places(outline: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let mut pending = vec![(String::new(), outline)];
    while let Some((pointer, value)) = pending.pop() {
        pending.extend(children(value).into_iter().map(|(key, inner)| (child(&pointer, &key), inner)));
        if *value == SENSITIVE {
            found.push(pointer);
        }
    }
    found
}

struct Outline(Value);

impl Outline {
    fn apply(&mut self, operation: &PatchOperation) -> Result<(), String> {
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
            // Whether the rest of the patch applies would show the value.
            PatchOperation::Test(test) if !sensitive_places(&self.get(&test.path)).is_empty() => {
                Err("tests a sensitive field; to allow that, use --reveal".into())
            }
            PatchOperation::Test(_) => Ok(()),
        }
    }

    fn is_inside_sensitive(&self, pointer: &str) -> bool {
        ancestors(pointer).any(|outer| self.0.pointer(outer) == Some(&SENSITIVE))
    }

    fn get(&self, pointer: &PointerBuf) -> Value {
        if self.is_inside_sensitive(pointer.as_str()) {
            return SENSITIVE;
        }
        self.0.pointer(pointer.as_str()).cloned().unwrap_or_default()
    }

    /// A change inside a sensitive value leaves it sensitive as a whole.
    fn change(&mut self, operation: PatchOperation) -> Result<(), String> {
        if self.is_inside_sensitive(operation.path().as_str()) {
            return Ok(());
        }
        json_patch::patch_unsafe(&mut self.0, &[operation])
            .map_err(|error| format!("does not apply at `{}`", error.path))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(patch: Value) -> Result<Vec<String>, String> {
        let record = json!({"flag": true, "codes": {"pin": 1}, "people": [{"name": "a", "age": 1}]});
        let places = ["/codes".into(), "/people/0/age".into()];
        let mut found = places_after(&serde_json::from_value(patch).unwrap(), &record, &places)?;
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
            assert!(test(path).unwrap_err().contains("tests a sensitive field"), "{path}");
        }
        assert!(test("/flag").is_ok() && test("/people/0/name").is_ok());
    }
}
