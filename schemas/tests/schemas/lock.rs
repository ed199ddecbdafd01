//! The file `registry.lock`.

use dropgate_schemas::{Contracts, LOCK_FILE, Lock, LockError, SchemaId};
use serde_json::json;

use crate::support::*;

/// A set of one contract, whose field `x` has this type and this rule.
fn one_contract(file_name: &str, kind: &str, check: &str) -> Contracts {
    let text = schema(json!([{"name": "x", "type": kind}]), &[check]).to_string();
    Contracts::from_files(&[(file_name, &text)]).unwrap()
}

fn locked(steps: &[&Contracts]) -> Lock {
    let mut lock = Lock::default();
    for contracts in steps {
        lock.extend(contracts).unwrap();
    }
    lock
}

fn id_of(lock: &Lock, contracts: &Contracts) -> u32 {
    lock.verify(contracts.iter().next().unwrap()).unwrap().id
}

/// A lock's text with these ids and contracts, each of the schema `"int"`.
fn stored(entries: &[(u32, &str)]) -> String {
    let entry = |(id, name): &(u32, &str)| json!({"id": id, "guid": stamp()["drop_id"], "contract": name, "version": 1, "schema": "int"});
    json!({"v": 1, "schemas": Vec::from_iter(entries.iter().map(entry))}).to_string()
}

fn folder_with(lock: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(LOCK_FILE), lock).unwrap();
    folder
}

#[test]
fn an_id_depends_on_its_contract_alone_and_two_of_one_shape_get_their_own() {
    let files = [("m.v1.avsc", "int"), ("m.v2.avsc", "int"), ("n.v1.avsc", "int"), ("o.v1.avsc", "long")];
    let all = files.map(|(name, kind)| one_contract(name, kind, "true"));
    let together = locked(&all.each_ref());
    let ids = all.each_ref().map(|contracts| id_of(&together, contracts));
    assert_eq!(ids, all.each_ref().map(|contracts| id_of(&locked(&[contracts]), contracts)));
    assert_eq!(std::collections::HashSet::from(ids).len(), 4);
    assert!(ids.iter().all(|id| (1_000_000..2_000_000_000).contains(id)), "{ids:?}");
    let other_shape = one_contract("m.v1.avsc", "long", "true");
    assert_ne!(id_of(&locked(&[&other_shape]), &other_shape), ids[0]);
}

#[test]
fn an_id_that_is_taken_stays_with_its_contract() {
    let new = one_contract("m.v1.avsc", "int", "true");
    let wanted = id_of(&locked(&[&new]), &new);
    let mut lock = Lock::read(folder_with(&stored(&[(1, "old"), (wanted, "other")])).path()).unwrap();
    lock.extend(&new).unwrap();
    let names = [1, wanted, id_of(&lock, &new)].map(|id| lock.get(SchemaId::Id(id)).unwrap().contract.as_str());
    assert_eq!(names, ["old", "other", "m"]);
}

#[test]
fn a_conflict_is_merged_with_the_shared_branchs_entries_first() {
    let ours = stored(&[(1, "base"), (70, "ours")]);
    let base = stored(&[(1, "base")]);
    let theirs = stored(&[(1, "base"), (50, "theirs")]);
    for (label, expected) in [("feature", [1, 70, 50]), ("origin/main", [1, 50, 70])] {
        let text =
            format!("<<<<<<< HEAD\r\n{ours}\r\n||||||| base\r\n{base}\r\n=======\r\n{theirs}\r\n>>>>>>> {label}\r\n");
        let folder = folder_with(&text);
        assert!(matches!(Lock::read(folder.path()), Err(LockError::Conflicted { .. })));
        let merged = Lock::read_conflicted(folder.path()).unwrap();
        let ids = merged.iter().filter(|locked| !locked.is_built_in()).map(|locked| locked.id);
        assert_eq!(Vec::from_iter(ids), expected);
    }
}

#[test]
fn a_version_that_two_branches_have_shaped_keeps_both_ids() {
    let [ours, theirs, third] = ["int", "long", "string"].map(|kind| one_contract("m.v2.avsc", kind, "true"));
    let mut lock = locked(&[&ours]);
    lock.merge(locked(&[&theirs])).unwrap();
    for contracts in [&ours, &theirs] {
        assert_eq!(id_of(&lock, contracts), id_of(&locked(&[contracts]), contracts));
    }
    assert!(matches!(lock.extend(&third), Err(LockError::ShapeChanged { .. })));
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
    let added = lock_in(&first);
    assert_eq!(added, [(id_of(&locked(&[&first]), &first), "m".into())]);
    assert_eq!(lock_in(&one_contract("m.v1.avsc", "int", "this.x > 0")), [], "rules may change within a version");
    assert_eq!(lock_in(&one_contract("a.v1.avsc", "long", "true")).len(), 1);
    let lock = Lock::read(folder.path()).unwrap();
    assert_eq!(lock.get(SchemaId::Id(added[0].0)).unwrap().schema.shape(), first.find("m").unwrap().schema.shape());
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
    let conflict = format!("<<<<<<< a\n{}\n=======\n{}\n>>>>>>> b\n", stored(&[(2, "m")]), stored(&[(2, "n")]));
    for (text, cause) in [
        (stored(&[(2, "m"), (2, "n")]), "the id 2 to both m.v1 and n.v1. Take the file from the branch"),
        (conflict, "the id 2 to both m.v1 and n.v1"),
        (stored(&[(2_000_000_000, "m")]), "Dropgate's own"),
        (json!({"v": 2}).to_string(), "newer Dropgate"),
    ] {
        let error = Lock::read_conflicted(folder_with(&text).path()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
