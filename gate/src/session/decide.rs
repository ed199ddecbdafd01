//! What is to become of one record.

use dropgate_bus::Record;
use dropgate_schemas::{Sensitive, Verdict, Violation};

use super::Session;
use super::partitions::Hold;
use crate::admission::Admission;

pub(super) struct Decision {
    /// The contract's index in its route.
    pub contract: Option<usize>,
    pub verdict: Verdict,
    /// Whether the dead letter goes without the record.
    pub truncated: bool,
    /// The JSON form of an accepted `door_refusal`, for the metrics.
    pub door_refusal: Option<String>,
}

impl Session<'_> {
    #[inline]
    pub(super) fn decide(&mut self, record: &Record) -> Result<Decision, Hold> {
        let refused = |violation: Violation| Verdict::refused(vec![violation]);
        let mut door_refusal = None;
        let (contract, verdict) = match record.unframe() {
            Err(violation) => (None, refused(violation)),
            Ok(None) => (None, self.lane.route.judge_tombstone()),
            Ok(Some((id, datum))) => {
                let ends = || {
                    self.partitions
                        .assigned()
                        .into_iter()
                        .filter_map(|at| Some((at, self.member.known_end(at)?)))
                        .collect()
                };
                match self.memory.admissions.admit(id, record, ends).ok_or(Hold::Schema(id))? {
                    Admission::Admitted(index) => {
                        let (contract, judge) =
                            (&self.memory.admissions.edition.contracts[index], &mut self.memory.judge);
                        let verdict = judge.judge(contract, datum, record.timestamp());
                        if contract.name == "door_refusal" && verdict.passed() {
                            door_refusal = judge.to_json(&contract.schema, datum, Sensitive::Mask).ok();
                        }
                        (Some(index), verdict)
                    }
                    Admission::Refused(index, violation) => (index, refused(*violation)),
                }
            }
        };
        Ok(Decision { contract, verdict, truncated: record.has_too_many_headers(), door_refusal })
    }
}
