//! What a gate with these contracts would say of a record.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_bus::{Record, RegistryError, Route};
use dropgate_schemas::{Contract, Contracts, Judge, SchemaId, Verdict, Violation};

use crate::Desk;
use crate::schemas::{MAX_CACHED_IDS, Schemas};

pub(crate) struct Examiner<'a> {
    route: &'a Route,
    /// The route's.
    pub contracts: Contracts,
    pub judge: Judge,
    schemas: Schemas,
    admissions: HashMap<SchemaId, Result<Arc<Contract>, Violation>>,
}

impl<'a> Examiner<'a> {
    pub fn new(desk: &'a Desk, contracts: &Contracts) -> Self {
        Self {
            route: &desk.route,
            contracts: contracts.iter().filter(|contract| desk.route.lists(contract)).cloned().collect(),
            judge: Judge::new(desk.project.config.limits),
            schemas: Schemas::new(desk.project.clone(), &desk.route.staging),
            admissions: HashMap::new(),
        }
    }

    pub fn verdict(&mut self, record: &Record, staged_at: i64) -> Result<Verdict, RegistryError> {
        let (id, datum) = match record.unframe() {
            Ok(Some(unframed)) => unframed,
            Ok(None) => return Ok(self.route.judge_tombstone()),
            Err(violation) => return Ok(Verdict::refused(vec![violation])),
        };
        if !self.admissions.contains_key(&id) {
            if self.admissions.len() == MAX_CACHED_IDS {
                self.admissions.clear();
            }
            let written = self.schemas.get(id)?.schema().map_err(Violation::clone);
            self.admissions.insert(id, written.and_then(|schema| self.contracts.admit(schema).cloned()));
        }
        Ok(match &self.admissions[&id] {
            Ok(contract) => self.judge.judge(contract, datum, staged_at),
            Err(violation) => Verdict::refused(vec![violation.clone()]),
        })
    }
}
