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
