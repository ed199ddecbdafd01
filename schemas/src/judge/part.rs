//! Judging one of a contract's types by itself, outside a drop.

use super::Judge;
use crate::avro::logical::LogicalChecks;
use crate::avro::plan::NodeId;
use crate::avro::tape::Decoded;
use crate::constraints::Checker;
use crate::{Contract, Verdict, Violation};

impl Judge {
    /// Decodes a value of one of the contract's types, which the encoder has written.
    pub fn decode_part<'a>(
        &'a mut self,
        contract: &'a Contract,
        node: NodeId,
        datum: &'a [u8],
    ) -> Result<Decoded<'a>, Vec<Violation>> {
        let plan = &contract.schema.plan;
        plan.walk(node, datum, &self.limits, LogicalChecks::None, &mut self.tape).map_err(|found| vec![found])?;
        Ok(self.last_decoded(contract, datum))
    }

    /// Runs the constraints on such a value, and the rules that need neither the stamp nor the time.
    pub(crate) fn judge_part(&mut self, contract: &Contract, node: NodeId, datum: &[u8]) -> Result<(), Vec<Violation>> {
        self.decode_part(contract, node, datum)?;
        let drop = Decoded { plan: &contract.schema.plan, cells: &self.tape.cells, datum };
        let records = &self.tape.records_with_rules;
        let mut verdict = Verdict::default();
        let violations = &mut verdict.violations;
        Checker { drop, digester: &contract.digester, digests: &mut self.item_digests, violations }
            .check_records(&contract.constraints, records);
        contract.rules.check(drop, records, None, self.limits.max_rule_steps, &mut verdict);
        if verdict.passed() { Ok(()) } else { Err(verdict.violations) }
    }
}
