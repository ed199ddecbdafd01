//! From a record to its verdict. The gate, a replay's dry run and a backtest all use this, so they agree.

use std::sync::Arc;

use dropgate_schemas::{
    Code, Contract, Contracts, Judge, Schema, SchemaId, Verdict, Violation, no_such_branch, split_branch,
};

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
    /// The schema is a union, and each of its branches has an admission of its own.
    ByBranch(Arc<[Admission]>),
}

impl Admission {
    pub fn refused(violation: Violation) -> Self {
        Self::Refused { contract: None, violation: violation.into() }
    }

    /// For a union, the admission and the datum of the branch that `datum` names. Anything else stays as it is.
    #[inline]
    fn of_datum(self, datum: &[u8]) -> (Self, &[u8]) {
        match &self {
            Self::ByBranch(branches) if let Some((branch, own)) = split_branch(branches, datum) => {
                (branch.clone(), own)
            }
            _ => (self, datum),
        }
    }
}

#[derive(Debug)]
pub struct Judgment<'r> {
    /// The index of the record's contract in [`RouteContracts`].
    pub contract: Option<usize>,
    pub verdict: Verdict,
    /// The datum that the contract has judged. It is empty if there was none to judge.
    pub datum: &'r [u8],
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
        match lookup {
            Lookup::Avro(schema) if let Some(branches) = schema.branches() => {
                Admission::ByBranch(branches.iter().map(|branch| self.admit_schema(branch)).collect())
            }
            Lookup::Avro(schema) => self.admit_schema(schema),
            Lookup::Unusable(why) => Admission::refused(Violation::new(Code::SchemaNotAdmitted, "", why)),
            Lookup::Unknown => Admission::refused(id.unknown()),
        }
    }

    fn admit_schema(&self, schema: &Schema) -> Admission {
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
    pub fn judge<'r, E>(
        &self,
        judge: &mut Judge,
        record: &'r impl RecordView,
        staged_at: i64,
        admit: impl FnOnce(SchemaId) -> Result<Admission, E>,
    ) -> Result<Judgment<'r>, E> {
        let refused =
            |contract, violation| Judgment { contract, verdict: Verdict::refused(vec![violation]), datum: &[] };
        Ok(match record.unframe() {
            Err(violation) => refused(None, violation),
            Ok(None) if self.forward_tombstones => Judgment { contract: None, verdict: Verdict::default(), datum: &[] },
            Ok(None) => {
                let message = "needs a value; this route does not forward tombstones";
                refused(None, Violation::new(Code::Tombstone, "", message))
            }
            Ok(Some((id, datum))) => match admit(id)?.of_datum(datum) {
                (Admission::Admitted(index), datum) => {
                    Judgment { contract: Some(index), verdict: judge.judge(self.get(index), datum, staged_at), datum }
                }
                (Admission::Refused { contract, violation }, datum) => {
                    Judgment { datum, ..refused(contract, *violation) }
                }
                (Admission::ByBranch(_), _) => refused(None, no_such_branch()),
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
        let Judgment { contract, verdict, .. } = contracts.judge(&mut Judge::default(), &record, 0, admit).unwrap();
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
    fn each_branch_of_a_union_is_judged_by_its_own_contract() {
        let other = r#"{"type": "record", "name": "Other", "fields": []}"#;
        let union = avro(&format!(r#"[{other}, {NEW}, "null"]"#));
        for (datum, expected) in [
            (&[2, 8][..], (Some(2), None)),
            (&[2, 8, 0], (Some(2), Some(Code::Malformed))),
            (&[0], (None, Some(Code::SchemaNotAdmitted))),
            (&[4], (None, Some(Code::SchemaNotAdmitted))),
            (&[6], (None, Some(Code::Malformed))),
            (&[1], (None, Some(Code::Malformed))),
            (&[], (None, Some(Code::Malformed))),
        ] {
            assert_eq!(judged(Some(frame(7, datum)), &union, false), expected, "{datum:?}");
        }
    }

    #[test]
    fn a_tombstone_or_a_bad_frame_needs_no_schema() {
        assert_eq!(judged(None, &Lookup::Unknown, true), (None, None));
        assert_eq!(judged(None, &Lookup::Unknown, false), (None, Some(Code::Tombstone)));
        assert_eq!(judged(Some(b"{}".into()), &Lookup::Unknown, true), (None, Some(Code::BadFrame)));
    }
}
