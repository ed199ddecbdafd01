//! Where the sensitive fields are in a record's JSON form. A place is a JSON Pointer.

use std::collections::HashSet;

use dropgate_schemas::Sensitive;
use dropgate_schemas::binding::{CellId, Decoded, Node, NodeId, Plan, ROOT};
use serde_json::Value;

pub(super) fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The places that hold `pointer`, the outermost first.
pub(super) fn ancestors(pointer: &str) -> impl Iterator<Item = &str> {
    pointer.match_indices('/').map(|(at, _)| &pointer[..at])
}

/// The entries of an object, or the items of an array under their indexes.
pub(super) fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, inner)| (key.clone(), inner)).collect(),
        _ => Vec::new(),
    }
}

/// The types that `key` can lead to from any of `types`. `None` if it can name a sensitive field.
fn plain_types(plan: &Plan, types: &[NodeId], key: &str) -> Option<Vec<NodeId>> {
    let mut found = Vec::new();
    for declared in types {
        let is_union = matches!(plan.node(*declared), Node::Union(_));
        for branch in plan.branches(declared) {
            let node = plan.node(*branch);
            if is_union && node.branch_name() == key {
                found.push(*branch);
            }
            match node {
                Node::Array(inner) | Node::Map(inner) => found.push(*inner),
                Node::Record(record) if let Some(position) = record.position(key) => {
                    if record.fields[position].sensitive {
                        return None;
                    }
                    found.push(record.fields[position].node);
                }
                _ => {}
            }
        }
    }
    found.sort_unstable();
    found.dedup();
    Some(found)
}

/// The places that are sensitive under some branch of each union. `json` need not fit the plan.
pub(super) fn possibly_sensitive(plan: &Plan, json: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let mut pending = vec![(String::new(), json, vec![ROOT])];
    while let Some((pointer, value, types)) = pending.pop() {
        for (key, inner) in children(value) {
            match plain_types(plan, &types, &key) {
                None => found.push(child(&pointer, &key)),
                Some(inner_types) => pending.push((child(&pointer, &key), inner, inner_types)),
            }
        }
    }
    found
}

/// Masks the sensitive fields of a record that was decoded with another contract's marks.
pub(crate) fn mask(plan: &Plan, json: &mut Value) {
    for place in possibly_sensitive(plan, json) {
        if let Some(value) = json.pointer_mut(&place) {
            *value = Sensitive::MASK.into();
        }
    }
}

/// Ends a violation's path at the first sensitive field, since the map keys below it are data.
pub(crate) fn cut_path(plan: &Plan, path: &mut String) {
    let mut types = vec![ROOT];
    let mut length = 0;
    for step in path.split('/').skip(1) {
        length += 1 + step.len();
        match plain_types(plan, &types, step) {
            Some(inner) => types = inner,
            None => break,
        }
    }
    if length > 0 {
        path.truncate(length);
    }
}

/// The places of `json` that were written into sensitive fields when it was encoded as `encoded`.
pub(super) fn encoded_as_sensitive(encoded: Decoded<'_>, json: &Value) -> HashSet<String> {
    let mut found = HashSet::new();
    let mut pending: Vec<(String, &Value, NodeId, CellId)> = vec![(String::new(), json, ROOT, 0)];
    while let Some((pointer, value, declared, cell)) = pending.pop() {
        match encoded.plan.node(declared) {
            Node::Record(record) => {
                for (position, field) in record.fields.iter().enumerate() {
                    let Some(inner) = value.get(&field.name) else { continue };
                    let place = child(&pointer, &field.name);
                    if field.sensitive {
                        found.insert(place);
                    } else {
                        pending.push((place, inner, field.node, encoded.field(cell, position)));
                    }
                }
            }
            Node::Array(item) => {
                for ((index, inner), item_cell) in children(value).into_iter().zip(encoded.items(cell)) {
                    pending.push((child(&pointer, &index), inner, *item, item_cell));
                }
            }
            Node::Map(item) => {
                for ((key, inner), key_cell) in children(value).into_iter().zip(encoded.items(cell)) {
                    pending.push((child(&pointer, &key), inner, *item, key_cell + 1));
                }
            }
            Node::Union(_) => {
                let branch = encoded.cell(cell).node;
                let name = encoded.plan.node(branch).branch_name();
                let wrapped = value.as_object().filter(|entries| entries.len() == 1).and_then(|only| only.get(name));
                match wrapped {
                    None => pending.push((pointer, value, branch, cell)),
                    // It may be a wrapper or the value itself, so nothing in it is known to be masked.
                    Some(_) if has_key(encoded, cell, name) => {}
                    Some(inner) => pending.push((child(&pointer, name), inner, branch, cell)),
                }
            }
            _ => {}
        }
    }
    found
}

fn has_key(encoded: Decoded<'_>, cell: CellId, key: &str) -> bool {
    match encoded.node(cell) {
        Node::Record(record) => record.position(key).is_some(),
        Node::Map(_) => encoded.items(cell).any(|own| encoded.text(own) == key),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::{Contracts, Json, Judge};
    use serde_json::json;

    use super::*;

    fn contracts() -> Contracts {
        let person = json!({"type": "record", "name": "Person", "fields": [
            {"name": "age", "type": "int", "sensitive": true}]});
        let pet = json!({"type": "record", "name": "Pet", "fields": [{"name": "age", "type": "int"}]});
        let home = json!({"type": "record", "name": "Home", "stamped": false, "fields": [
            {"name": "residents", "type": {"type": "array", "items": [person, pet]}, "default": []},
            {"name": "rooms", "type": {"type": "map", "values": ["null", "Person"]}, "default": {}},
            {"name": "codes", "type": {"type": "map", "values": "int"}, "default": {}, "sensitive": true}]});
        Contracts::from_files(&[("home.v1.avsc", &home.to_string())]).unwrap()
    }

    fn sorted(places: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut places = Vec::from_iter(places);
        places.sort();
        places
    }

    #[test]
    fn the_branch_that_was_encoded_decides_whether_a_place_is_sensitive() {
        let contracts = contracts();
        let home = contracts.find("home").unwrap();
        let json = json!({
            "residents": [{"Pet": {"age": 1}}, {"Person": {"age": 1}}],
            "rooms": {"a/b": {"age": 1}, "wrapped": {"Person": {"age": 1}}, "empty": null},
        });
        let mut judge = Judge::default();
        let datum = judge.encode(home, &Json::from(&json)).unwrap();
        assert_eq!(
            sorted(encoded_as_sensitive(judge.decode(&home.schema, &datum).unwrap(), &json)),
            ["/residents/1/Person/age", "/rooms/a~1b/age", "/rooms/wrapped/Person/age"]
        );
    }

    #[test]
    fn json_that_does_not_fit_is_sensitive_wherever_some_branch_is() {
        let contracts = contracts();
        let json = json!({"residents": [{"age": "old"}, {"Pet": {"age": 1}}], "codes": 7, "other": {"age": 1}});
        let places = possibly_sensitive(contracts.find("home").unwrap().schema.plan(), &json);
        assert_eq!(sorted(places), ["/codes", "/residents/0/age"]);
    }

    #[test]
    fn a_path_is_cut_only_below_a_sensitive_field() {
        let contracts = contracts();
        for (path, wanted) in [("/codes/pin", "/codes"), ("/rooms/codes/age", "/rooms/codes/age"), ("", "")] {
            let mut path = path.to_owned();
            cut_path(contracts.find("home").unwrap().schema.plan(), &mut path);
            assert_eq!(path, wanted);
        }
    }
}
