//! Judging what a program gives a generated class, in a language whose types check their values as they are made.
//!
//! The values are in the JSON form. Those that were typed already have their union's wrapper.

use super::followed::with_followed;
use super::observer;
use crate::avro::plan::NodeId;
use crate::json::{self, Dialect};
use crate::{Contract, Json, Judge, Violation};

/// One of the generated classes of a contract.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Class<'a> {
    pub generated: &'a Contract,
    /// `None` for the body.
    pub record: Option<NodeId>,
}

impl Class<'_> {
    /// Judges a value as `parse` does, and gives its datum.
    ///
    /// With `is_counted`, a broken constraint or rule counts as a refusal. A wrong shape never does, since frameworks
    /// try unfinished answers and several classes in turn.
    pub fn validate(self, value: &Json<'_>, is_counted: bool, judge: &mut Judge) -> Result<Vec<u8>, Vec<Violation>> {
        let Self { generated, record } = self;
        let datum = match record {
            Some(record) => json::encode_value(&generated.schema.plan, record, value, Dialect::Mixed)?,
            None => judge.encode_body(generated, value, Dialect::Mixed)?,
        };
        let judged = with_followed(generated, |contract| match record {
            Some(record) => judge.judge_part(contract, record, &datum).map(|()| datum),
            None => judge.judge_encoded_body(contract, datum),
        });
        if is_counted && let Err(violations) = &judged {
            observer::report(generated, violations);
        }
        judged
    }
}
