//! The judge, which the gate, the door and `check` all use to validate a record.

mod part;

use jsonptr::Pointer;

use crate::avro::logical::LogicalChecks;
use crate::avro::plan::{ROOT, STAMP};
use crate::avro::tape::{CellId, Decoded, Tape};
use crate::constraints::Checker;
use crate::json::{self, Dialect, Json, Sensitive};
use crate::{Code, Contract, Limits, Schema, Verdict, Violation};

/// The validator of records.
///
/// It holds the limits and scratch space, so keep one per thread. Once its buffers have grown, a record that passes
/// causes no allocation.
#[derive(Default)]
pub struct Judge {
    limits: Limits,
    tape: Tape,
    stamp_keys: Vec<CellId>,
    item_digests: Vec<u64>,
}

impl Judge {
    pub fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Judges a bare Avro datum. `staged_at` is the record's Kafka time, in milliseconds since 1970.
    pub fn judge(&mut self, contract: &Contract, datum: &[u8], staged_at: i64) -> Verdict {
        if contract.retired {
            let message = format!("{contract} is retired");
            return Verdict::refused(vec![Violation::new(Code::SchemaNotAdmitted, "", message)]);
        }
        let plan = &contract.schema.plan;
        if let Err(violations) = plan.decode(datum, &self.limits, LogicalChecks::All, &mut self.tape) {
            return Verdict::refused(violations);
        }
        let drop = Decoded { plan, cells: &self.tape.cells, datum };
        let mut verdict = Verdict::default();
        if let Some(stamp) = &contract.stamp {
            stamp.check(drop, &mut self.stamp_keys, &mut verdict.violations);
        }
        let records = &self.tape.records_with_rules;
        if !contract.constraints.is_empty() {
            let violations = &mut verdict.violations;
            Checker { drop, digester: &contract.digester, digests: &mut self.item_digests, violations }
                .check_records(&contract.constraints, records);
        }
        contract.rules.check(drop, records, Some(staged_at), self.limits.max_rule_steps, &mut verdict);
        verdict
    }

    /// Judges a datum, and gives its `drop_id` if it passes.
    pub fn pass(
        &mut self,
        contract: &Contract,
        datum: &[u8],
        staged_at: i64,
    ) -> Result<Option<String>, Vec<Violation>> {
        let verdict = self.judge(contract, datum, staged_at);
        let drop = self.last_decoded(contract, datum);
        if verdict.passed() { Ok(contract.drop_id(drop).map(Into::into)) } else { Err(verdict.violations) }
    }

    /// The decoded form of the datum that [`Self::judge`] has just passed, which must be `datum` of `contract`.
    pub fn last_decoded<'a>(&'a self, contract: &'a Contract, datum: &'a [u8]) -> Decoded<'a> {
        Decoded { plan: &contract.schema.plan, cells: &self.tape.cells, datum }
    }

    /// The bare datum for a record in the JSON form. It has not been judged yet.
    pub fn encode(&self, contract: &Contract, record: &Json<'_>) -> Result<Vec<u8>, Vec<Violation>> {
        json::encode(&contract.schema.plan, contract.stamp.is_some(), record, Dialect::Form, &self.limits)
    }

    /// The bare datum for the value of a generated type, which names the branch of each ambiguous union.
    pub fn encode_typed(&self, contract: &Contract, record: &Json<'_>) -> Result<Vec<u8>, Vec<Violation>> {
        json::encode(&contract.schema.plan, contract.stamp.is_some(), record, Dialect::Typed, &self.limits)
    }

    /// Judges a body in the JSON form as far as that is possible without a stamp or a time.
    ///
    /// The datum that it gives has a placeholder for a stamp.
    pub fn judge_body(&mut self, contract: &Contract, body: &Json<'_>) -> Result<Vec<u8>, Vec<Violation>> {
        self.judge_encoded_body(contract, self.encode_body(contract, body, Dialect::Model)?)
    }

    pub(crate) fn encode_body(
        &self,
        contract: &Contract,
        body: &Json<'_>,
        dialect: Dialect,
    ) -> Result<Vec<u8>, Vec<Violation>> {
        json::encode_body(&contract.schema.plan, contract.stamp.is_some(), body, dialect, &self.limits)
    }

    pub(crate) fn judge_encoded_body(
        &mut self,
        contract: &Contract,
        datum: Vec<u8>,
    ) -> Result<Vec<u8>, Vec<Violation>> {
        let mut violations = self.judge(contract, &datum, 0).violations;
        violations.retain(|found| {
            let is_in_stamp = contract.stamp.is_some() && is_within_stamp(&found.path);
            let needs_staging = found.rule.as_ref().is_some_and(|rule| contract.rules.needs_staging(rule));
            !is_in_stamp && !needs_staging && found.code != Code::StampMismatch
        });
        if violations.is_empty() { Ok(datum) } else { Err(violations) }
    }

    /// Decodes a datum strictly, without judging it.
    pub fn decode<'a>(&'a mut self, schema: &'a Schema, datum: &'a [u8]) -> Result<Decoded<'a>, Vec<Violation>> {
        // Readers get a big-decimal as bytes, and a sink may hold one from a gate that did not check its layout.
        self.decode_with(schema, datum, LogicalChecks::ExceptBigDecimal)
    }

    /// Decodes a datum, accepting values that their logical type forbids, so that they can be shown and corrected.
    pub fn decode_leniently<'a>(
        &'a mut self,
        schema: &'a Schema,
        datum: &'a [u8],
    ) -> Result<Decoded<'a>, Vec<Violation>> {
        self.decode_with(schema, datum, LogicalChecks::None)
    }

    fn decode_with<'a>(
        &'a mut self,
        schema: &'a Schema,
        datum: &'a [u8],
        checks: LogicalChecks,
    ) -> Result<Decoded<'a>, Vec<Violation>> {
        schema.plan.decode(datum, &self.limits, checks, &mut self.tape)?;
        Ok(Decoded { plan: &schema.plan, cells: &self.tape.cells, datum })
    }

    /// A datum in the JSON form. Only a contract's schema knows which fields are sensitive.
    pub fn to_json(&mut self, schema: &Schema, datum: &[u8], sensitive: Sensitive) -> Result<String, Vec<Violation>> {
        let mut text = Vec::with_capacity(datum.len() * 2);
        json::write_value(self.decode_leniently(schema, datum)?, ROOT, 0, sensitive, &mut text);
        Ok(String::from_utf8(text).unwrap_or_default())
    }

    /// The `drop_id` in a datum's stamp, as text.
    pub fn drop_id(&mut self, contract: &Contract, datum: &[u8]) -> Option<String> {
        contract.drop_id(self.decode(&contract.schema, datum).ok()?).map(Into::into)
    }
}

fn is_within_stamp(path: &str) -> bool {
    Pointer::parse(path).is_ok_and(|path| path.first().is_some_and(|token| token.decoded() == STAMP))
}
