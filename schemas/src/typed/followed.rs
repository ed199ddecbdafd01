//! The rules that generated types run in place of their own, in a program that follows its gates or its folder.

use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use foldhash::HashMap;

use crate::Contract;

/// By shape. It has no lock, which a fork could copy while it is held.
static FOLLOWED: LazyLock<ArcSwap<HashMap<String, Arc<Contract>>>> = LazyLock::new(ArcSwap::default);

/// Makes every generated type of a contract's shape run that contract's rules, in the whole process.
#[doc(hidden)]
pub fn follow_rules(contracts: &[&Arc<Contract>]) {
    FOLLOWED.rcu(|followed| {
        let mut followed = HashMap::clone(followed);
        followed.extend(contracts.iter().map(|contract| (contract.schema.shape().into(), Arc::clone(contract))));
        followed
    });
}

/// Calls `judge` with the contract whose rules count for a generated type.
///
/// It has the same shape, and so the same node ids. Its spellings may differ, so only the generated one encodes.
pub(super) fn with_followed<T>(generated: &Contract, judge: impl FnOnce(&Contract) -> T) -> T {
    judge(FOLLOWED.load().get(generated.schema.shape()).map_or(generated, |followed| followed))
}
