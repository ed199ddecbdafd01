//! From a record to its verdict. The gate, a replay's dry run and a backtest all use this, so they agree.

use std::sync::Arc;

use dropgate_schemas::{Code, Contract, Contracts, Judge, Schema, SchemaId, Verdict, Violation};

use crate::RecordView;

/// A registry's answer for a schema id.
#[derive(Clone, Debug)]
pub enum Lookup {
    Avro(Arc<Schema>),
    /// A real schema that no contract can match, and why.
    Unusable(String),
    Unknown,
}

/// What a route does with the records of one schema id. A contract is given by its index in [`RouteContracts`].
#[derive(Clone, Debug)]
pub enum Admission {
    /// They are judged by this contract.
    Admitted(usize),
    /// They are all refused. There is a contract if the schema is a retired one's.
    Refused { contract: Option<usize>, violation: Box<Violation> },
}

impl Admission {
    pub fn refused(violation: Violation) -> Self {
        Self::Refused { contract: None, violation: violation.into() }
    }
}

#[derive(Debug)]
pub struct Judgment {
    /// The index of the record's contract in [`RouteContracts`].
    pub contract: Option<usize>,
    pub verdict: Verdict,
}

/// The contracts that a route lists, retired ones included.
pub struct RouteContracts {
    listed: Contracts,
    by_index: Vec<Arc<Contract>>,
    forward_tombstones: bool,
}

impl RouteContracts {
    pub fn new(listed: Contracts, forward_tombstones: bool) -> Self {
        Self { by_index: listed.iter().cloned().collect(), listed, forward_tombstones }
    }

    pub fn listed(&self) -> &Contracts {
        &self.listed
    }

    #[inline]
    pub fn get(&self, index: usize) -> &Arc<Contract> {
        &self.by_index[index]
    }

    /// The admission of `id`, given the registry's answer for it.
    pub fn admit(&self, id: SchemaId, lookup: &Lookup) -> Admission {
        let schema = match lookup {
            Lookup::Avro(schema) => schema,
            Lookup::Unusable(why) => return Admission::refused(Violation::new(Code::SchemaNotAdmitted, "", why)),
            Lookup::Unknown => return Admission::refused(id.unknown()),
        };
        match self.listed.admit(schema) {
            Ok(contract) => Admission::Admitted(self.index_of(contract)),
            Err(violation) => Admission::Refused {
                contract: self.listed.matching(schema).map(|retired| self.index_of(retired)),
                violation: violation.into(),
            },
        }
    }

    fn index_of(&self, contract: &Arc<Contract>) -> usize {
        self.by_index.iter().position(|listed| Arc::ptr_eq(listed, contract)).expect("the contract is a listed one")
    }

    /// Judges a record as of `staged_at`. `admit` gives the admission of its schema id, or why there is none yet.
    #[inline]
    pub fn judge<E>(
        &self,
        judge: &mut Judge,
        record: &impl RecordView,
        staged_at: i64,
        admit: impl FnOnce(SchemaId) -> Result<Admission, E>,
    ) -> Result<Judgment, E> {
        let refused = |contract, violation| Judgment { contract, verdict: Verdict::refused(vec![violation]) };
        Ok(match record.unframe() {
            Err(violation) => refused(None, violation),
            Ok(None) if self.forward_tombstones => Judgment { contract: None, verdict: Verdict::default() },
            Ok(None) => {
                let message = "needs a value; this route does not forward tombstones";
                refused(None, Violation::new(Code::Tombstone, "", message))
            }
            Ok(Some((id, datum))) => match admit(id)? {
                Admission::Admitted(index) => {
                    Judgment { contract: Some(index), verdict: judge.judge(self.get(index), datum, staged_at) }
                }
                Admission::Refused { contract, violation } => refused(contract, *violation),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::frame;

    use super::*;
    use crate::OwnedRecord;

    const OLD: &str = r#"{"type": "record", "name": "Note", "stamped": false, "retired": true, "fields": []}"#;
    const NEW: &str =
        r#"{"type": "record", "name": "Note", "stamped": false, "fields": [{"name": "n", "type": "int"}]}"#;

    /// The version of the record's contract, and its first violation's code.
    fn judged(value: Option<Vec<u8>>, lookup: &Lookup, forward_tombstones: bool) -> (Option<u32>, Option<Code>) {
        let listed = Contracts::from_files(&[("note.v1.avsc", OLD), ("note.v2.avsc", NEW)]).unwrap();
        let contracts = RouteContracts::new(listed, forward_tombstones);
        let record = OwnedRecord { value, ..OwnedRecord::default() };
        let admit = |id| Ok::<_, ()>(contracts.admit(id, lookup));
        let Judgment { contract, verdict } = contracts.judge(&mut Judge::default(), &record, 0, admit).unwrap();
        (contract.map(|index| contracts.get(index).version), verdict.violations.first().map(|first| first.code))
    }

    fn avro(text: &str) -> Lookup {
        Lookup::Avro(Schema::parse(text, &[]).unwrap().into())
    }

    #[test]
    fn the_registrys_answer_decides_which_contract_judges() {
        for (lookup, datum, expected) in [
            (avro(NEW), &[2][..], (Some(2), None)),
            (avro(NEW), &[0x80], (Some(2), Some(Code::Malformed))),
            (avro(OLD), &[], (Some(1), Some(Code::SchemaNotAdmitted))),
            (avro(r#""int""#), &[2], (None, Some(Code::SchemaNotAdmitted))),
            (Lookup::Unusable("it is Protobuf".into()), &[2], (None, Some(Code::SchemaNotAdmitted))),
            (Lookup::Unknown, &[2], (None, Some(Code::UnknownSchema))),
        ] {
            assert_eq!(judged(Some(frame(7, datum)), &lookup, false), expected, "{lookup:?}");
        }
    }

    #[test]
    fn a_tombstone_or_a_bad_frame_needs_no_schema() {
        assert_eq!(judged(None, &Lookup::Unknown, true), (None, None));
        assert_eq!(judged(None, &Lookup::Unknown, false), (None, Some(Code::Tombstone)));
        assert_eq!(judged(Some(b"{}".into()), &Lookup::Unknown, true), (None, Some(Code::BadFrame)));
    }
}
