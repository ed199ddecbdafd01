//! Seeded schemas, and datums for them from a writer that shares nothing with the product.

use rand::prelude::*;
use serde_json::{Value, json};

pub struct Random {
    pub rng: StdRng,
    names: usize,
}

const TEXTS: [&str; 9] = ["", "a", "b", "ab", "NaN", "YWJj", "Straße 契約 🙂", "string", "a/b~\"\\\n"];

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), names: 0 }
    }

    pub fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from.choose(&mut self.rng).unwrap().clone()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("T{}", self.names)
    }

    pub fn contract(&mut self) -> Value {
        let fields: Vec<_> =
            (0..2 + self.below(6)).map(|at| json!({"name": format!("f{at}"), "type": self.schema(3)})).collect();
        json!({"type": "record", "name": "Case", "stamped": false, "fields": fields})
    }

    fn schema(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 1 } else { 9 }) {
            0..=3 => self.scalar(),
            4 => json!({"type": "array", "items": self.schema(depth - 1)}),
            5 => json!({"type": "map", "values": self.schema(depth - 1)}),
            6 => {
                let fields: Vec<_> = (0..self.below(4))
                    .map(|at| json!({"name": format!("g{at}"), "type": self.schema(depth - 1)}))
                    .collect();
                json!({"type": "record", "name": self.name(), "fields": fields})
            }
            _ => {
                let mut branches = if self.rng.random() { vec![json!("null")] } else { vec![self.scalar()] };
                for _ in 0..=self.below(3) {
                    let branch = self.schema(depth - 1);
                    let base = |of: &Value| of.get("name").or(of.get("type")).unwrap_or(of).clone();
                    if !branch.is_array() && branches.iter().all(|other| base(other) != base(&branch)) {
                        branches.push(branch);
                    }
                }
                branches.into()
            }
        }
    }

    fn scalar(&mut self) -> Value {
        let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
        match self.below(10) {
            0 => json!({"type": "enum", "name": self.name(), "symbols": ["a", "b", "ab"]}),
            1 => {
                let name = self.name();
                self.pick(&[
                    json!({"type": "fixed", "name": name, "size": 3}),
                    json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
                    json!({"type": "fixed", "name": name, "size": 4, "logicalType": "decimal", "precision": 8, "scale": 2}),
                ])
            }
            2 | 3 => self.pick(&[
                logical("string", "uuid"),
                logical("int", "date"),
                logical("int", "time-millis"),
                logical("long", "time-micros"),
                logical("long", "timestamp-millis"),
                logical("long", "timestamp-nanos"),
                logical("long", "local-timestamp-micros"),
                json!({"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 3}),
            ]),
            _ => self
                .pick(&["null", "boolean", "int", "int", "long", "float", "double", "string", "string", "bytes"])
                .into(),
        }
    }

    pub fn datum(&mut self, schema: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(schema, &mut out);
        out
    }

    fn whole(&mut self, low: i64, high: i64) -> i64 {
        let any = self.rng.random_range(low..=high);
        self.pick(&[low, high, any, any, 0, 0, 1, 1, 2, 3, -1]).max(low)
    }

    fn write(&mut self, schema: &Value, out: &mut Vec<u8>) {
        if let Some(branches) = schema.as_array() {
            let index = self.below(branches.len());
            long(out, index as i64);
            return self.write(&branches[index], out);
        }
        match (schema.get("type").unwrap_or(schema).as_str().unwrap(), schema["logicalType"].as_str().unwrap_or("")) {
            ("null", _) => {}
            ("boolean", _) => out.push(self.below(2) as u8),
            (_, "date") => long(out, self.whole(-719_162, 2_932_896)),
            (_, "time-millis") => long(out, self.whole(0, 86_399_999)),
            (_, "time-micros") => long(out, self.whole(0, 86_399_999_999)),
            (_, "timestamp-millis") => long(out, self.whole(-62_135_596_800_000, 253_402_300_799_999)),
            (_, "local-timestamp-micros") => long(out, self.whole(-62_135_596_800_000_000, 253_402_300_799_999_999)),
            ("int", _) => long(out, self.whole(i32::MIN.into(), i32::MAX.into())),
            ("long", _) => long(out, self.whole(i64::MIN, i64::MAX)),
            ("float", _) => out.extend(
                self.pick(&[0.0, -0.0, 1.0, 0.1, 7.038531e-26, f32::MAX, f32::NAN, f32::INFINITY]).to_le_bytes(),
            ),
            ("double", _) => out.extend(
                self.pick(&[0.0, 1.0, 2.0, -1.5, 0.1, 1e300, 5e-324, f64::NAN, f64::NEG_INFINITY]).to_le_bytes(),
            ),
            ("string", "uuid") => sized(out, uuid::Uuid::from_u128(self.rng.random()).to_string().as_bytes()),
            ("string", _) => sized(out, self.pick(&TEXTS).as_bytes()),
            ("bytes", "decimal") => {
                sized(out, &num_bigint::BigInt::from(self.whole(i64::MIN, i64::MAX)).to_signed_bytes_be())
            }
            ("bytes", _) => sized(out, self.pick(&[&b""[..], b"a", b"abc", b"\xff\x00"])),
            ("fixed", "decimal") => out.extend((self.whole(-99_999_999, 99_999_999) as i32).to_be_bytes()),
            ("fixed", _) => out.extend((0..schema["size"].as_u64().unwrap()).map(|_| self.rng.random::<u8>())),
            ("enum", _) => long(out, self.below(3) as i64),
            ("record", _) => {
                schema["fields"].as_array().unwrap().iter().for_each(|field| self.write(&field["type"], out))
            }
            (kind, _) => self.collection(kind, schema, out),
        }
    }

    fn collection(&mut self, kind: &str, schema: &Value, out: &mut Vec<u8>) {
        let count = self.pick(&[0, 1, 1, 2, 3, 3, 20]);
        let first_key = self.below(TEXTS.len());
        let items: Vec<Vec<u8>> = (0..count)
            .map(|at| {
                let mut item = Vec::new();
                if kind == "map" {
                    sized(
                        &mut item,
                        TEXTS.get(first_key + at).map_or(format!("k{at}"), |key| (*key).into()).as_bytes(),
                    );
                }
                self.write(&schema[if kind == "map" { "values" } else { "items" }], &mut item);
                item
            })
            .collect();
        for block in items.chunks(self.pick(&[2, 100, 100])) {
            let with_size = self.below(4) == 0;
            long(out, if with_size { -(block.len() as i64) } else { block.len() as i64 });
            if with_size {
                long(out, block.concat().len() as i64);
            }
            out.extend(block.concat());
        }
        out.push(0);
    }
}

pub fn long(out: &mut Vec<u8>, value: i64) {
    let zigzag = u128::from(value.unsigned_abs()) * 2 - u128::from(value < 0);
    let groups = (128 - zigzag.leading_zeros()).div_ceil(7).max(1);
    out.extend(
        (0..groups).map(|group| (zigzag >> (7 * group)) as u8 & 0x7f | if group + 1 < groups { 0x80 } else { 0 }),
    );
}

pub fn sized(out: &mut Vec<u8>, bytes: &[u8]) {
    long(out, bytes.len() as i64);
    out.extend(bytes);
}
