//! The verdict that a gate with given contracts would reach.

use dropgate_bus::{RegistryError, SchemaCache};
use dropgate_consumer::schemas::RouteSchemas;
use dropgate_records::{Admission, RecordView, RouteContracts};
use dropgate_schemas::{Contracts, Judge, Verdict};

use crate::context::RouteContext;

pub(crate) struct VerdictPredictor {
    schemas: RouteSchemas,
    pub contracts: RouteContracts,
    judge: Judge,
    admissions: SchemaCache<Admission>,
}

impl VerdictPredictor {
    pub fn new(context: &RouteContext, contracts: &Contracts) -> Self {
        let listed = contracts.iter().filter(|contract| context.route.lists(contract)).cloned().collect();
        Self {
            schemas: RouteSchemas::new(context.project.clone(), &context.route),
            contracts: RouteContracts::new(listed, context.route.forward_tombstones),
            judge: Judge::new(context.config().limits),
            admissions: SchemaCache::default(),
        }
    }

    pub fn verdict(&mut self, record: &impl RecordView, staged_at: i64) -> Result<Verdict, RegistryError> {
        let admit = |id| {
            let look_up = || self.schemas.look_up(id);
            self.admissions.resolve(id, look_up, |lookup| self.contracts.admit(id, lookup)).cloned()
        };
        Ok(self.contracts.judge(&mut self.judge, record, staged_at, admit)?.verdict)
    }
}
