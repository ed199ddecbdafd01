//! The door's decision on a drop: stamp it, encode it, and judge it.

use std::borrow::Cow;

use dropgate_bus::now_millis;
use dropgate_records::{Parent, is_traceparent};
use dropgate_schemas::{Code, Contract, Json, Judge, Verdict, Violation, strict};

use crate::run::Run;
use crate::sending::{Checks, Sending};
use crate::staging::StagingRecord;

/// A drop in the form in which its writer has it.
#[doc(hidden)]
pub enum Draft<'a> {
    /// The JSON form.
    Json(Json<'a>),
    /// The tree of a generated type.
    Typed(Json<'a>),
    /// Bare Avro, stamp included.
    Datum(&'a [u8]),
    /// Input that could not even be read as a record of the contract.
    Unreadable(Violation),
}

/// A drop that the door lets through.
pub(crate) struct Admitted<'a> {
    pub datum: Cow<'a, [u8]>,
    pub drop_id: Option<String>,
    /// True if a retry would have the same `drop_id`.
    pub retry_safe: bool,
    key: Option<&'a [u8]>,
    parent: Option<Parent<'a>>,
    traceparent: Option<&'a str>,
}

impl Admitted<'_> {
    pub fn to_record(&self, schema_id: u32) -> StagingRecord {
        StagingRecord {
            parent: self.parent.as_ref().map(Parent::to_header),
            traceparent: self.traceparent.map(Into::into),
            ..StagingRecord::framed(schema_id, &self.datum, self.key, self.drop_id.as_deref())
        }
    }
}

impl<'a> Draft<'a> {
    /// The JSON form of a draft that is an answer to the contract's strict schema.
    pub fn read_as_strict(self, contract: &Contract) -> Self {
        let Self::Json(answer) = self else { return self };
        strict::to_json_form(contract, answer).map_or_else(Self::Unreadable, Self::Json)
    }

    /// The verdict on the draft as it is, with no stamp added.
    pub fn judge(self, contract: &Contract, judge: &mut Judge) -> Verdict {
        match self.encode(contract, judge) {
            Ok(datum) => judge.judge(contract, &datum, now_millis()),
            Err(violations) => Verdict::refused(violations),
        }
    }

    pub(crate) fn admit(
        mut self,
        contract: &'a Contract,
        judge: &mut Judge,
        run: &'a Run,
        sending: Sending<'a>,
    ) -> Result<Admitted<'a>, Vec<Violation>> {
        let is_stamped_by_run = match &mut self {
            Self::Json(drop) | Self::Typed(drop) => run.fill(contract, sending, drop),
            Self::Datum(_) | Self::Unreadable(_) => false,
        };
        let datum = self.encode(contract, judge)?;
        let has_own_stamp = !is_stamped_by_run && contract.stamp().is_some();
        if let Some(message) = shared_id_risk(run, sending.idempotency_key, has_own_stamp) {
            return Err(vec![Violation::new(Code::InvalidValue, "/stamp/drop_id", message)]);
        }
        let drop_id = match sending.checks {
            Checks::AtDoor => judge.pass(contract, &datum, now_millis())?,
            Checks::AtGate => judge.drop_id(contract, &datum),
        };
        let retry_safe = drop_id.is_some() && (!is_stamped_by_run || sending.idempotency_key.is_some());
        let parent = sending.cause.map(|cause| cause.as_parent(sending.key.is_none()));
        let causes_place = sending.cause.map(|cause| cause.place);
        let traceparent = sending.traceparent.filter(|text| is_traceparent(text));
        Ok(Admitted {
            datum,
            drop_id,
            retry_safe,
            key: sending.key.or_else(|| causes_place?.key.as_deref()),
            parent: parent.transpose().map_err(|violation| vec![violation])?,
            traceparent: traceparent.or_else(|| causes_place?.traceparent.as_deref()),
        })
    }

    fn encode(self, contract: &Contract, judge: &Judge) -> Result<Cow<'a, [u8]>, Vec<Violation>> {
        match self {
            Self::Json(json) => judge.encode(contract, &json).map(Into::into),
            Self::Typed(json) => judge.encode_typed(contract, &json).map(Into::into),
            Self::Datum(datum) => Ok(datum.into()),
            Self::Unreadable(violation) => Err(vec![violation]),
        }
    }
}

/// The message for options that would give different drops one `drop_id`. The gate would forward only the first.
fn shared_id_risk(run: &Run, idempotency_key: Option<&str>, has_own_stamp: bool) -> Option<&'static str> {
    if run.stamp.contains_key("drop_id") {
        return Some("needs to be each drop's own, so a run cannot set it");
    }
    match idempotency_key {
        Some("") => Some("needs an idempotency key that is not empty, or none"),
        Some(_) if has_own_stamp => Some("needs a stamp or an idempotency key, not both: each would set the drop_id"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use dropgate_schemas::typed::{Body, to_json};
    use uuid::Uuid;

    use super::*;
    use crate::built_in::DoorRefusal;
    use crate::testing::body;

    fn admit<'a>(draft: Draft<'a>, run: &'a Run, sending: Sending<'a>) -> Result<Admitted<'a>, Vec<Violation>> {
        draft.admit(DoorRefusal::contract(), &mut Judge::default(), run, sending)
    }

    fn typed(body: &DoorRefusal) -> Draft<'_> {
        Draft::Typed(to_json(body).unwrap())
    }

    fn keyed(key: &str) -> Sending<'_> {
        Sending { idempotency_key: Some(key), ..Sending::default() }
    }

    #[test]
    fn a_retry_is_safe_only_with_an_idempotency_key_or_a_stamp_of_the_callers() {
        let run = Run::fresh("agent");
        let body = body("a");
        let stamped = run.seal(&body).unwrap();
        assert!(!admit(typed(&body), &run, Sending::default()).unwrap().retry_safe);
        assert!(admit(typed(&body), &run, keyed("k")).unwrap().retry_safe);
        assert!(admit(Draft::Datum(&stamped), &run, Sending::default()).unwrap().retry_safe);
    }

    #[test]
    fn options_that_would_give_two_drops_one_id_are_refused() {
        let run = Run::fresh("agent");
        let run_with_id = Run::fresh("agent").with("drop_id", Uuid::new_v4().to_string());
        let body = body("a");
        let stamped = run.seal(&body).unwrap();
        for (result, cause) in [
            (admit(typed(&body), &run_with_id, Sending::default()), "a run cannot set it"),
            (admit(typed(&body), &run, keyed("")), "not empty"),
            (admit(Draft::Datum(&stamped), &run, keyed("k")), "not both"),
        ] {
            let violations = result.err().unwrap();
            assert!(violations[0].message.contains(cause), "{violations:?}");
        }
    }

    #[test]
    fn a_broken_rule_can_be_left_to_the_gate() {
        let run = Run::fresh("agent");
        let wrong = DoorRefusal { violations: Vec::new(), ..body("a") };
        let violations = admit(typed(&wrong), &run, Sending::default()).err().unwrap();
        assert_eq!(violations[0].code, Code::RuleFailed);
        let at_gate = Sending { checks: Checks::AtGate, ..Sending::default() };
        assert!(admit(typed(&wrong), &run, at_gate).unwrap().drop_id.is_some());
    }
}
