//! The file `registry.lock`.

use dropgate_schemas::{Contracts, LOCK_FILE, Lock, LockError, SchemaId};
use serde_json::json;

use crate::support::*;

/// A set of one contract, whose field `x` has this type and this rule.
fn one_contract(file_name: &str, kind: &str, check: &str) -> Contracts {
    let text = schema(json!([{"name": "x", "type": kind}]), &[check]).to_string();
    Contracts::from_files(&[(file_name, &text)]).unwrap()
}

#[test]
fn ids_and_shapes_outlive_their_files() {
    let folder = tempfile::tempdir().unwrap();
    let lock_in = |contracts: &Contracts| {
        let mut lock = Lock::read(folder.path()).unwrap();
        let added: Vec<_> =
            lock.extend(contracts).unwrap().into_iter().map(|locked| (locked.id, locked.contract)).collect();
        lock.write(folder.path()).unwrap();
        added
    };
    let first = one_contract("m.v1.avsc", "int", "true");
    assert_eq!(lock_in(&first), [(1, "m".into())]);
    assert_eq!(lock_in(&one_contract("m.v1.avsc", "int", "this.x > 0")), [], "rules may change within a version");
    assert_eq!(lock_in(&one_contract("a.v1.avsc", "long", "true")), [(2, "a".into())]);
    let lock = Lock::read(folder.path()).unwrap();
    assert_eq!(lock.get(SchemaId::Id(1)).unwrap().schema.shape(), first.find("m").unwrap().schema.shape());
}

#[test]
fn a_locked_shape_cannot_change() {
    let mut lock = Lock::default();
    lock.extend(&one_contract("m.v1.avsc", "int", "true")).unwrap();
    let error = lock.extend(&one_contract("m.v1.avsc", "long", "true")).unwrap_err();
    assert!(matches!(&error, LockError::ShapeChanged { path, .. } if path == "/x"), "{error}");
}

#[test]
fn a_badly_merged_or_newer_lock_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let entry = json!({"id": 1, "guid": stamp()["drop_id"], "contract": "m", "version": 1, "schema": "int"});
    for (text, cause) in
        [(json!({"v": 1, "schemas": [entry, entry]}), "id 1 is taken twice"), (json!({"v": 2}), "newer Dropgate")]
    {
        std::fs::write(folder.path().join(LOCK_FILE), text.to_string()).unwrap();
        assert!(Lock::read(folder.path()).unwrap_err().to_string().contains(cause));
    }
}
