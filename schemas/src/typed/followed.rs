//! The rules that `parse` runs in place of the generated ones, in a program that follows its gates.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;

use crate::Contract;

/// By shape. It has no lock, which a fork could copy while it is held.
static FOLLOWED: LazyLock<ArcSwap<HashMap<String, Arc<Contract>>>> = LazyLock::new(ArcSwap::default);

/// Makes `parse` run this contract's rules for every generated type of its shape, in the whole process.
#[doc(hidden)]
pub fn follow_rules(contract: &Arc<Contract>) {
    FOLLOWED.rcu(|followed| {
        let mut followed = HashMap::clone(followed);
        followed.insert(contract.schema.shape().into(), contract.clone());
        followed
    });
}

pub(super) fn followed(generated: &Contract) -> Option<Arc<Contract>> {
    FOLLOWED.load().get(generated.schema.shape()).cloned()
}
