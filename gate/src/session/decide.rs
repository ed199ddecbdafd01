//! What is to become of one record.

use dropgate_bus::Record;
use dropgate_records::Lineage;
use dropgate_records::RecordView;
use dropgate_schemas::{Code, SchemaId, Sensitive, Verdict, Violation};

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
    /// For a record that an operator has replayed.
    pub lineage: Option<Box<Lineage>>,
}

impl Session<'_> {
    #[inline]
    pub(super) fn decide(&mut self, record: &Record) -> Result<Decision, Hold> {
        let refused = |violation: Violation| Verdict::refused(vec![violation]);
        if let Some(partition) = self.topology.leaderless_verdicts_partition(record) {
            return Err(Hold::Verdicts(partition));
        }
        let lineage = self.proven_lineage(record)?;
        let mut door_refusal = None;
        let (contract, verdict) = match record.unframe() {
            Err(violation) => (None, refused(violation)),
            Ok(None) => (
                None,
                if self.lane.route.forward_tombstones {
                    Verdict::default()
                } else {
                    refused(Violation::new(
                        Code::Tombstone,
                        "",
                        "needs a value; this route does not forward tombstones",
                    ))
                },
            ),
            Ok(Some((id, datum))) => {
                let ends = || {
                    self.partitions
                        .assigned()
                        .into_iter()
                        .filter_map(|at| Some((at, self.member.known_end(at)?)))
                        .collect()
                };
                let admission = self.memory.admissions.admit(id, record, ends);
                match admission.map_or_else(|| self.set_aside_or_hold(record, id), Ok)? {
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
        Ok(Decision { contract, verdict, truncated: record.has_too_many_headers(), door_refusal, lineage })
    }

    #[cold]
    fn set_aside_or_hold(&self, record: &Record, id: SchemaId) -> Result<Admission, Hold> {
        let offset = record.offset();
        let who = self.who_set_aside(record.partition(), offset, id).ok_or(Hold::Schema { id, offset })?;
        let message =
            format!("needs a registered schema; the registry gave no answer for {id}, and {who} set it aside");
        Ok(Admission::Refused(None, Violation::new(Code::UnknownSchema, "", message).into()))
    }
}
