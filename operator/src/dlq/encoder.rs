//! Writes a mended record in Avro, and finds the verdict that it would get.

use std::sync::Arc;

use dropgate_bus::{Admin, Record, SchemaIds, TopicSettings, now_millis};
use dropgate_records::RecordView;
use dropgate_schemas::{Code, Contract, Json, Sensitive, Verdict, Violation, frame};
use serde_json::Value;

use super::drop_ids::NewDropIds;
use super::letter_reader::Letter;
use super::masks::Document;
use super::mended::{Attempt, Mended, Unsendable};
use super::{Difference, Replay};
use crate::envelope::{has_sensitive_keys, is_key_sensitive};
use crate::predictor::VerdictPredictor;
use crate::{AdminError, RouteAdmin};

pub(super) struct Encoder<'a> {
    admin: &'a RouteAdmin,
    replay: &'a Replay,
    predictor: VerdictPredictor<'a>,
    /// What `--as` names.
    pub target: Option<Arc<Contract>>,
    schema_ids: SchemaIds,
    sink: TopicSettings,
    new_drop_ids: NewDropIds,
}

impl<'a> Encoder<'a> {
    pub fn new(admin: &'a RouteAdmin, replay: &'a Replay) -> Result<Self, AdminError> {
        let predictor = VerdictPredictor::new(admin, &admin.project.contracts);
        let target = replay.as_contract.as_ref().map(|name| match predictor.contracts.listed().find(name) {
            Ok(contract) if contract.retired => {
                Err(AdminError::Request(format!("{contract} is retired; name a live version")))
            }
            found => found
                .cloned()
                .map_err(|error| AdminError::Request(format!("on the route `{}`, {error}", admin.route.name))),
        });
        let sink = Admin::connect(&admin.project.config)?.settings(&admin.route.sink).unwrap_or_default();
        Ok(Self {
            target: target.transpose()?,
            admin,
            replay,
            predictor,
            schema_ids: SchemaIds::default(),
            sink,
            new_drop_ids: NewDropIds::default(),
        })
    }

    pub fn judge(
        &mut self,
        letter: &Letter,
        record: &Record,
        mut mended: Mended,
        change: Option<(Document, Value)>,
    ) -> Result<Attempt<Mended>, AdminError> {
        let verdict = match change {
            None => self.predictor.verdict(record, now_millis())?,
            Some((document, json)) => match self.encode(letter, record, &document, &json, &mut mended)? {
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
        letter: &Letter,
        record: &Record,
        document: &Document,
        json: &Value,
        mended: &mut Mended,
    ) -> Result<Attempt<Verdict>, AdminError> {
        let written = document.contract.as_deref();
        let live = document.contract.clone().filter(|own| !own.retired && self.admin.route.lists(own));
        let Some(contract) = self.target.clone().or(live) else {
            return Ok(Err("it was not written under a live contract of this route; name one with --as".into()));
        };
        let datum = match self.encode_without_leak(document, json, &contract) {
            Ok(datum) => datum,
            Err(why) => return Ok(Err(why)),
        };
        if mended.key.is_none() && self.would_show_key(record, written, &contract) {
            let why = format!("its masked key would be shown under {contract}; to allow that, use --reveal");
            return Ok(Err(why.into()));
        }
        if !self.claim_drop_id(record, written, &contract, &datum) {
            return Err(AdminError::Request(format!(
                "the fix gives {} the same drop_id as another letter, so readers would skip it; \
                 give each its own, with --exec or --from. Nothing of this batch was sent",
                letter.id
            )));
        }
        let (judge, sensitive) = (&mut self.predictor.judge, self.admin.sensitive);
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
            let id = self.schema_ids.of(&self.admin.project.registry, &contract, &self.admin.route.staging)?;
            mended.value = Some(frame(id, &datum));
        }
        Ok(Ok(judge.judge(&contract, &datum, now_millis())))
    }

    /// The datum for `json`. Without `--reveal`, each sensitive field of `document` must stay sensitive in it.
    fn encode_without_leak(&mut self, document: &Document, json: &Value, contract: &Contract) -> Attempt<Vec<u8>> {
        let judge = &mut self.predictor.judge;
        let datum = judge.encode(contract, &Json::from(json));
        if self.admin.sensitive == Sensitive::Reveal || !document.has_masks() {
            return datum.map_err(Unsendable::Unencodable);
        }
        // A sensitive map's keys may have been moved to where they are unknown fields.
        let without_keys = |mut violations: Vec<Violation>| {
            violations.iter_mut().for_each(|found| found.path = contract.path_pattern(&found.path));
            Unsendable::Unencodable(violations)
        };
        let datum = datum.map_err(without_keys)?;
        if document.is_exposed_by(json, judge.decode_leniently(&contract.schema, &datum).map_err(without_keys)?) {
            return Err("a sensitive value would end up in a field that is not; to allow that, use --reveal".into());
        }
        Ok(datum)
    }

    /// Whether a key that is masked under the `written` contract would be shown under `contract`.
    fn would_show_key(&mut self, record: &Record, written: Option<&Contract>, contract: &Contract) -> bool {
        self.admin.sensitive == Sensitive::Mask
            && written.is_some()
            && !has_sensitive_keys(Some(contract))
            && is_key_sensitive(record, written, &mut self.predictor.judge)
    }

    /// False if the fix has given `datum` a `drop_id` that it gave a different drop before.
    fn claim_drop_id(
        &mut self,
        record: &Record,
        written: Option<&Contract>,
        contract: &Contract,
        datum: &[u8],
    ) -> bool {
        let judge = &mut self.predictor.judge;
        let Some(new_id) = judge.drop_id(contract, datum) else { return true };
        let old_id = written.and_then(|own| judge.drop_id(own, record.unframe().ok()??.1));
        if old_id.as_ref() == Some(&new_id) {
            return true;
        }
        let old_identity = old_id.as_deref().map(str::as_bytes).or(record.value()).unwrap_or_default();
        self.new_drop_ids.claim(&contract.name, &new_id, old_identity)
    }
}
