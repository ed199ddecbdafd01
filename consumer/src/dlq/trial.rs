//! Writes a mended record in Avro, and finds the verdict that it would get.

use std::sync::Arc;

use dropgate_bus::{Admin, Record, SchemaIds, TopicSettings, now_millis};
use dropgate_schemas::{Code, Contract, Json, Sensitive, Verdict, Violation, frame};
use serde_json::Value;

use super::letters::Letter;
use super::masks::Document;
use super::mended::{Attempt, Mended, Unsendable};
use super::{Difference, Replay};
use crate::envelope::{has_sensitive_keys, is_key_sensitive};
use crate::examiner::Examiner;
use crate::{Desk, DeskError};

pub(super) struct Trial<'a> {
    desk: &'a Desk,
    replay: &'a Replay,
    examiner: Examiner<'a>,
    /// What `--as` names.
    pub target: Option<Arc<Contract>>,
    schema_ids: SchemaIds,
    sink: TopicSettings,
}

impl<'a> Trial<'a> {
    pub fn new(desk: &'a Desk, replay: &'a Replay) -> Result<Self, DeskError> {
        let examiner = Examiner::new(desk, &desk.project.contracts);
        let target = replay.as_contract.as_ref().map(|name| match examiner.contracts.find(name) {
            Ok(contract) if contract.retired => {
                Err(DeskError::Request(format!("{contract} is retired; name a live version")))
            }
            found => found
                .cloned()
                .map_err(|error| DeskError::Request(format!("on the route `{}`, {error}", desk.route.name))),
        });
        let sink = Admin::connect(&desk.project.config)?.settings(&desk.route.sink).unwrap_or_default();
        Ok(Self { target: target.transpose()?, desk, replay, examiner, schema_ids: SchemaIds::default(), sink })
    }

    pub fn judge(
        &mut self,
        letter: &Letter,
        record: &Record,
        mut mended: Mended,
        change: Option<(Document, Value)>,
    ) -> Result<Attempt<Mended>, DeskError> {
        let verdict = match change {
            None => self.examiner.verdict(record, now_millis())?,
            Some((document, json)) => match self.encode(record, &document, &json, &mut mended)? {
                Ok(verdict) => verdict,
                Err(why) => return Ok(Err(why)),
            },
        };
        mended.violations = verdict.violations;
        // Only the sink's broker knows, but what it refused once it will refuse again while its settings say so.
        if let Some(earlier) = letter.violations().first().filter(|earlier| earlier.code == Code::Unforwardable) {
            let (size, key) = (
                mended.value.as_deref().or(record.value()).map_or(0, <[u8]>::len),
                mended.key.as_ref().map_or(record.key(), Option::as_deref),
            );
            mended
                .violations
                .extend((size > self.sink.max_bytes || self.sink.compacted && key.is_none()).then(|| earlier.clone()));
        }
        Ok(Ok(mended))
    }

    fn encode(
        &mut self,
        record: &Record,
        document: &Document,
        json: &Value,
        mended: &mut Mended,
    ) -> Result<Attempt<Verdict>, DeskError> {
        let written = document.contract.clone();
        let Some(contract) = self.target.clone().or(written.filter(|own| !own.retired && self.desk.route.lists(own)))
        else {
            return Ok(Err("it was not written under a live contract of this route; name one with --as".into()));
        };
        let (judge, sensitive) = (&mut self.examiner.judge, self.desk.sensitive);
        let is_guarded = sensitive == Sensitive::Mask && document.has_masks();
        let unencodable = |mut violations: Vec<Violation>| {
            if is_guarded {
                // A sensitive map's keys may have been moved to where they are unknown fields.
                violations.iter_mut().for_each(|found| found.path = contract.path_pattern(&found.path));
            }
            Unsendable::Unencodable(violations)
        };
        let datum = match judge.encode(&contract, &Json::from(json)) {
            Ok(datum) => datum,
            Err(violations) => return Ok(Err(unencodable(violations))),
        };
        if is_guarded {
            match judge.decode_leniently(&contract.schema, &datum) {
                Ok(encoded) if !document.is_exposed_by(json, encoded) => {}
                Ok(_) => {
                    return Ok(Err(
                        "a sensitive value would end up in a field that is not; to allow that, use --reveal".into(),
                    ));
                }
                Err(violations) => return Ok(Err(unencodable(violations))),
            }
        }
        if sensitive == Sensitive::Mask
            && mended.key.is_none()
            && !has_sensitive_keys(Some(&contract))
            && document.contract.as_deref().is_some_and(|own| is_key_sensitive(record, Some(own), judge))
        {
            let why = format!("its masked key would be shown under {contract}; to allow that, use --reveal");
            return Ok(Err(why.into()));
        }
        if self.replay.dry_run {
            let mut after = |sensitive| -> Value {
                judge
                    .to_json(&contract.schema, &datum, sensitive)
                    .ok()
                    .and_then(|text| serde_json::from_str(&text).ok())
                    .unwrap_or_default()
            };
            mended.differences.extend(Difference::between(
                [&document.revealed, &after(Sensitive::Reveal)],
                [document.shown(sensitive), &after(sensitive)],
            ));
        }
        let is_as_it_was = document.contract.as_ref().is_some_and(|own| Arc::ptr_eq(own, &contract))
            && matches!(record.unframe(), Ok(Some((_, old))) if old == datum);
        if !is_as_it_was {
            let id = self.schema_ids.of(&self.desk.project.registry, &contract, &self.desk.route.staging)?;
            mended.value = Some(frame(id, &datum));
        }
        Ok(Ok(judge.judge(&contract, &datum, now_millis())))
    }
}
