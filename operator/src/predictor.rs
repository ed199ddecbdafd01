//! What a gate with these contracts would say of a record.

use dropgate_bus::{Project, RegistryError, SchemaCache};
use dropgate_config::Route;
use dropgate_records::{Admission, RecordView, RouteContracts};
use dropgate_schemas::{Contracts, Judge, Verdict};

use crate::RouteAdmin;

pub(crate) struct VerdictPredictor<'a> {
    project: &'a Project,
    route: &'a Route,
    pub contracts: RouteContracts,
    pub judge: Judge,
    admissions: SchemaCache<Admission>,
}

impl<'a> VerdictPredictor<'a> {
    pub fn new(admin: &'a RouteAdmin, contracts: &Contracts) -> Self {
        let route = &admin.route;
        let listed = contracts.iter().filter(|contract| route.lists(contract)).cloned().collect();
        Self {
            project: &admin.project,
            route,
            contracts: RouteContracts::new(listed, route.forward_tombstones),
            judge: Judge::new(admin.project.config.limits),
            admissions: SchemaCache::default(),
        }
    }

    pub fn verdict(&mut self, record: &impl RecordView, staged_at: i64) -> Result<Verdict, RegistryError> {
        let admit = |id| {
            let look_up = || self.project.registry.look_up(id, &self.route.staging);
            self.admissions.resolve(id, look_up, |lookup| self.contracts.admit(id, lookup)).cloned()
        };
        Ok(self.contracts.judge(&mut self.judge, record, staged_at, admit)?.verdict)
    }
}
