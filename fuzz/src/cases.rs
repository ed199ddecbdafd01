//! The contracts, records and rules that fuzzing starts from.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use dropgate_schemas::{Contract, Contracts, Json, Judge};
use serde_json::{Value, json};

/// A contract in the forms that the checks compare, with valid records of it.
pub struct Case {
    pub contract: Arc<Contract>,
    /// The same contract, with every rule run by the interpreter.
    pub interpreted: Contract,
    pub avro: apache_avro::Schema,
    /// Valid records, in the JSON form.
    pub samples: Vec<String>,
}

impl Case {
    fn load(folder: &str, name: &str, samples: &[Value]) -> Self {
        let load = || Contracts::load(&in_repository(folder)).unwrap().find(name).unwrap().clone();
        let contract = load();
        let unshared = load();
        Self {
            interpreted: Arc::into_inner(unshared).unwrap().interpreted(),
            avro: apache_avro::Schema::parse(contract.schema.plain_avro()).unwrap(),
            samples: samples.iter().map(Value::to_string).collect(),
            contract,
        }
    }

    pub fn encode(&self, text: &str) -> Vec<u8> {
        encode(&self.contract, &serde_json::from_str(text).unwrap())
    }
}

fn encode(contract: &Contract, record: &Value) -> Vec<u8> {
    Judge::default().encode(contract, &Json::from(record)).unwrap()
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read_json_lines(path: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(in_repository(path)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn sample_bodies(contract: &str) -> Vec<Value> {
    let samples = read_json_lines("tests/types/samples.jsonl");
    samples.iter().filter(|sample| sample["contract"] == contract).map(|sample| sample["body"].clone()).collect()
}

pub static CASES: LazyLock<[Case; 3]> = LazyLock::new(|| {
    let golden = read_json_lines("tests/golden/step_drop.jsonl");
    let step_drops: Vec<Value> = golden.iter().map(|line| line["drop"].clone()).collect();
    let stamp =
        json!({"drop_id": "0b8f6c1e-6d0a-4c57-9a43-2f1f7f0e9d11", "agent": "a", "tenant": "acme", "produced_at": 0});
    let mut scalars = sample_bodies("scalars.v1");
    for body in &mut scalars {
        body["stamp"] = stamp.clone();
    }
    [
        Case::load("schemas/contracts", "step_drop.v1", &step_drops),
        Case::load("tests/types/contracts", "scalars.v1", &scalars),
        Case::load("tests/types/contracts", "unions.v1", &sample_bodies("unions.v1")),
    ]
});

/// A contract with this rule and a field of each type, or `None` if the rule does not load.
///
/// The fields' names are one letter long, so that a mutated rule often names one.
pub fn with_rule(check: &str) -> Option<Contract> {
    let item_fields = json!([{"name": "i", "type": "int"}, {"name": "o", "type": ["null", "string"]}]);
    let item = json!({"type": "record", "name": "R", "fields": item_fields});
    let types = json!({
        "i": "long", "d": "double", "f": "float", "s": "string", "y": "bytes", "b": "boolean", "r": item,
        "e": {"type": "enum", "name": "E", "symbols": ["a", "b"]}, "u": ["null", "long", "string", "R"],
        "t": {"type": "long", "logicalType": "timestamp-millis"}, "h": {"type": "int", "logicalType": "time-millis"},
        "p": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2},
        "l": {"type": "array", "items": "long"}, "a": {"type": "array", "items": "R"}, "m": {"type": "map", "values": "double"},
    });
    let fields = Value::from_iter(types.as_object()?.iter().map(|(name, kind)| json!({"name": name, "type": kind})));
    let rules = json!([{"name": "r", "check": check, "message": "m"}]);
    let schema = json!({"type": "record", "name": "Case", "stamped": false, "fields": fields, "rules": rules});
    Contract::from_text("case.v1.avsc", &schema.to_string()).ok()
}

/// The datums on which each fuzzed rule is run: an ordinary one, and two with extreme values.
pub static RULE_DATUMS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let one = json!({"i": 1, "o": "a"});
    let other = json!({"i": i32::MIN, "o": null});
    [
        json!({"i": 1, "d": 1.0, "f": 0.1, "s": "a", "y": "YQ==", "b": true, "r": one, "e": "a", "u": 1, "t": 0, "h": 0, "p": "1.00",
               "l": [1, 2], "a": [one, other], "m": {"a": 1.0, "b": 2.5}}),
        json!({"i": i64::MIN, "d": "NaN", "f": "Infinity", "s": "", "y": "", "b": false, "r": other, "e": "b", "u": null,
               "t": "9999-12-31T23:59:59Z", "h": 86_399_999, "p": "-90071992547409.93", "l": [], "a": [], "m": {}}),
        json!({"i": (1i64 << 53) + 1, "d": 9007199254740992.0, "f": -0.0, "s": "契 ß", "y": "/w==", "b": true, "r": one, "e": "a", "u": one,
               "t": "0001-01-01T00:00:00Z", "h": 1, "p": "0.00", "l": Vec::from_iter(-1..20), "a": [other], "m": {"": "NaN"}}),
    ]
    .map(|record| encode(&with_rule("true").unwrap(), &record))
});

/// The seeds of the `rules` target.
pub const RULES: [&str; 14] = [
    "this.i + 1 > this.r.i * 2 && this.i / -1 != this.i % 3",
    "this.d <= this.i || this.f == 0.1 || this.p >= 1",
    "this.s.startsWith('a') ? this.s.contains(this.e) : this.s.endsWith('')",
    "this.s.matches('^.+$') && size(this.s) < size(this.y)",
    "has(this.u) && !has(this.r.o) || this.u == null || this.u.i < 2",
    "this.l.all(x, x >= 0 && x in this.l) || this.l[1] == 2",
    "this.a.exists(x, x.i < this.i && x.o != 'a')",
    "this.a.all(x, this.a.all(y, x.i <= y.i))",
    "this.m.all(k, this.m[k] > 1.0) || 'a' in this.m || has(this.m.b)",
    "this.t - this.h < record.timestamp + duration('5m')",
    "this.t - timestamp('1970-01-01T00:00:00Z') > this.h",
    "this.e in ['a', 'b'] && this.b != (this.y < b'a')",
    "this.l.distinct().map(x, string(x)).join(this.s).replace('1', this.s).indexOf('2') < 9",
    "sets.contains(this.l, lists.range(3)) || math.abs(this.i) > 1 || this.u in [1, 'a', null]",
];
