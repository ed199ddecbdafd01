//! The paths of the sensitive fields in a record's JSON form.

use std::collections::HashSet;

use dropgate_schemas::Sensitive;
use dropgate_schemas::binding::{CellId, Decoded, Node, NodeId, Plan, ROOT};
use jsonptr::PointerBuf;
use serde_json::Value;

use crate::pointer::{children, valid_prefix};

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

/// The paths that are sensitive under some branch of each union. `json` need not fit the plan.
pub(super) fn in_any_branch(plan: &Plan, json: &Value) -> Vec<PointerBuf> {
    struct Pending<'j> {
        path: PointerBuf,
        value: &'j Value,
        types: Vec<NodeId>,
    }
    let mut found = Vec::new();
    let mut pending = vec![Pending { path: PointerBuf::new(), value: json, types: vec![ROOT] }];
    while let Some(Pending { path, value, types }) = pending.pop() {
        for child in children(&path, value) {
            match plain_types(plan, &types, &child.key) {
                None => found.push(child.pointer),
                Some(types) => pending.push(Pending { path: child.pointer, value: child.value, types }),
            }
        }
    }
    found
}

/// Masks the sensitive fields of a record that was decoded with another contract's marks.
pub(crate) fn mask(plan: &Plan, json: &mut Value) {
    for path in in_any_branch(plan, json) {
        if let Some(value) = json.pointer_mut(path.as_str()) {
            *value = Sensitive::MASK.into();
        }
    }
}

/// Ends a violation's path at the first sensitive field, since the map keys below it are data.
pub(crate) fn cut_path(plan: &Plan, path: &mut String) {
    let mut types = vec![ROOT];
    let mut walked = PointerBuf::new();
    for token in valid_prefix(path).tokens() {
        let inner_types = plain_types(plan, &types, &token.decoded());
        walked.push_back(token);
        let Some(inner_types) = inner_types else {
            path.truncate(walked.as_str().len());
            return;
        };
        types = inner_types;
    }
}

/// The paths of `json` that were written into sensitive fields when it was encoded as `encoded`.
pub(super) fn as_encoded(encoded: Decoded<'_>, json: &Value) -> HashSet<PointerBuf> {
    struct Pending<'j> {
        path: PointerBuf,
        value: &'j Value,
        declared: NodeId,
        cell: CellId,
    }
    let mut found = HashSet::new();
    let mut pending = vec![Pending { path: PointerBuf::new(), value: json, declared: ROOT, cell: 0 }];
    while let Some(Pending { path, value, declared, cell }) = pending.pop() {
        match encoded.plan.node(declared) {
            Node::Record(record) => {
                for (position, field) in record.fields.iter().enumerate() {
                    let Some(value) = value.get(&field.name) else { continue };
                    let path = path.with_trailing_token(field.name.as_str());
                    if field.sensitive {
                        found.insert(path);
                    } else {
                        pending.push(Pending {
                            path,
                            value,
                            declared: field.node,
                            cell: encoded.field(cell, position),
                        });
                    }
                }
            }
            Node::Array(item) => {
                for (child, cell) in children(&path, value).into_iter().zip(encoded.items(cell)) {
                    pending.push(Pending { path: child.pointer, value: child.value, declared: *item, cell });
                }
            }
            Node::Map(item) => {
                for (child, key_cell) in children(&path, value).into_iter().zip(encoded.items(cell)) {
                    pending.push(Pending {
                        path: child.pointer,
                        value: child.value,
                        declared: *item,
                        cell: key_cell + 1,
                    });
                }
            }
            Node::Union(_) => {
                let branch = encoded.cell(cell).node;
                let name = encoded.plan.node(branch).branch_name();
                let wrapped = value.as_object().filter(|entries| entries.len() == 1).and_then(|only| only.get(name));
                match wrapped {
                    None => pending.push(Pending { path, value, declared: branch, cell }),
                    // It may be a wrapper or the value itself, so nothing in it is known to be masked.
                    Some(_) if has_key(encoded, cell, name) => {}
                    Some(value) => {
                        pending.push(Pending { path: path.with_trailing_token(name), value, declared: branch, cell });
                    }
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
        Node::Map(_) => encoded.items(cell).any(|key_cell| encoded.text(key_cell) == key),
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

    fn sorted(paths: impl IntoIterator<Item = PointerBuf>) -> Vec<String> {
        let mut paths = Vec::from_iter(paths.into_iter().map(|path| path.to_string()));
        paths.sort();
        paths
    }

    #[test]
    fn the_branch_that_was_encoded_decides_whether_a_path_is_sensitive() {
        let contracts = contracts();
        let home = contracts.find("home").unwrap();
        let json = json!({
            "residents": [{"Pet": {"age": 1}}, {"Person": {"age": 1}}],
            "rooms": {"a/b": {"age": 1}, "wrapped": {"Person": {"age": 1}}, "empty": null},
        });
        let mut judge = Judge::default();
        let datum = judge.encode(home, &Json::from(&json)).unwrap();
        assert_eq!(
            sorted(as_encoded(judge.decode(&home.schema, &datum).unwrap(), &json)),
            ["/residents/1/Person/age", "/rooms/a~1b/age", "/rooms/wrapped/Person/age"]
        );
    }

    #[test]
    fn json_that_does_not_fit_is_sensitive_wherever_some_branch_is() {
        let contracts = contracts();
        let json = json!({"residents": [{"age": "old"}, {"Pet": {"age": 1}}], "codes": 7, "other": {"age": 1}});
        let paths = in_any_branch(contracts.find("home").unwrap().schema.plan(), &json);
        assert_eq!(sorted(paths), ["/codes", "/residents/0/age"]);
    }

    #[test]
    fn a_path_is_cut_only_below_a_sensitive_field() {
        let contracts = contracts();
        for (path, wanted) in
            [("/codes/pin", "/codes"), ("/codes/pin~…", "/codes"), ("/rooms/codes/age", "/rooms/codes/age"), ("", "")]
        {
            let mut path = path.to_owned();
            cut_path(contracts.find("home").unwrap().schema.plan(), &mut path);
            assert_eq!(path, wanted);
        }
    }
}
