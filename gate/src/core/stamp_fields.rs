//! The places in each contract's stamp of the fields that the budgets and the metrics read.

use dropgate_config::Budget;
use dropgate_schemas::{Contracts, StampString};

use crate::metrics::NameField;

pub(crate) struct StampFields {
    /// One for each of the route's budgets.
    pub budgets: Vec<Option<StampString>>,
    /// One for each of [`NameField::ALL`].
    pub names: [Option<StampString>; NameField::ALL.len()],
}

impl StampFields {
    /// One for each contract, in their order.
    pub fn of_each(listed: &Contracts, budgets: &[Budget]) -> Vec<Self> {
        let shown = NameField::ALL.map(|field| field.may_be_shown(listed).then(|| field.name()));
        let mut all = Vec::new();
        for contract in listed.iter() {
            all.push(Self {
                budgets: budgets.iter().map(|budget| contract.stamp_string(&budget.per)).collect(),
                names: shown.map(|name| contract.stamp_string(name?)),
            });
        }
        all
    }
}
