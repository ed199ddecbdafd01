//! The one judge. The gate, the door and `check` all call it.

use crate::avro::tape::{CellId, Decoded, Tape};
use crate::json::{self, Json, Sensitive};
use crate::{Code, Contract, Limits, Schema, Verdict, Violation};

/// Holds the limits and the scratch space, so keep one per thread. Once warm, it passes a record without allocating.
#[derive(Default)]
pub struct Judge {
    limits: Limits,
    tape: Tape,
    stamp_keys: Vec<CellId>,
}

impl Judge {
    pub fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Judges a bare Avro datum. `staged_at` is the record's Kafka time, in milliseconds since 1970.
    pub fn judge(&mut self, contract: &Contract, datum: &[u8], staged_at: i64) -> Verdict {
        if contract.retired {
            return Verdict::refused(vec![Violation::new(
                Code::SchemaNotAdmitted,
                "",
                format!("{contract} is retired"),
            )]);
        }
        let plan = &contract.schema.plan;
        if let Err(violations) = plan.decode(datum, &self.limits, &mut self.tape) {
            return Verdict::refused(violations);
        }
        let drop = Decoded { plan, cells: &self.tape.cells, datum };
        let mut verdict = Verdict::default();
        if let Some(stamp) = &contract.stamp {
            stamp.check(drop, &mut self.stamp_keys, &mut verdict.violations);
        }
        contract.rules.check(drop, &self.tape.ruled, staged_at, self.limits.max_rule_steps, &mut verdict);
        verdict
    }

    /// The bare datum for a record in the JSON form. It still has to be judged.
    pub fn encode(&self, contract: &Contract, record: &Json<'_>) -> Result<Vec<u8>, Vec<Violation>> {
        json::encode(contract, record, &self.limits)
    }

    /// A datum in the JSON form. Only a contract's schema knows which fields are sensitive.
    pub fn to_json(&mut self, schema: &Schema, datum: &[u8], sensitive: Sensitive) -> Result<String, Vec<Violation>> {
        schema.plan.decode(datum, &self.limits, &mut self.tape)?;
        let mut text = Vec::with_capacity(datum.len() * 2);
        let drop = Decoded { plan: &schema.plan, cells: &self.tape.cells, datum };
        json::write_value(drop, crate::avro::plan::ROOT, 0, sensitive, &mut text);
        Ok(String::from_utf8(text).unwrap_or_default())
    }

    /// The `drop_id` in a datum's stamp, as text.
    pub fn drop_id(&mut self, contract: &Contract, datum: &[u8]) -> Option<String> {
        let (plan, stamp) = (&contract.schema.plan, contract.stamp.as_ref()?);
        let position = plan.record(stamp.node)?.position("drop_id")?;
        plan.decode(datum, &self.limits, &mut self.tape).ok()?;
        let drop = Decoded { plan, cells: &self.tape.cells, datum };
        let cell = drop.field(drop.field(0, stamp.position), position);
        let mut text = Vec::new();
        json::write_value(drop, drop.cell(cell).node, cell, Sensitive::Reveal, &mut text);
        match serde_json::from_slice(&text).ok()? {
            serde_json::Value::Null => None,
            serde_json::Value::String(id) => Some(id),
            other => Some(other.to_string()),
        }
    }
}
