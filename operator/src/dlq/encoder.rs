//! Writes a mended record in Avro, unless that would expose a sensitive value or repeat a `drop_id`.

use std::sync::Arc;

use dropgate_bus::{Record, SchemaIds};
use dropgate_records::{Origin, RecordView};
use dropgate_schemas::{Contract, Json, Judge, SchemaId, Sensitive, Violation, frame};
use serde_json::Value;

use super::difference::{Difference, Forms};
use super::drop_ids::NewDropIds;
use super::masks::Document;
use super::mended::Mended;
use super::unsendable::{Attempt, Unsendable};
use crate::context::RouteContext;
use crate::envelope::{has_sensitive_keys, is_key_sensitive};
use crate::{AdminError, RequestError};

pub(super) struct Encoder<'a> {
    context: &'a RouteContext,
    /// The contract to write under, in place of each record's own.
    target: Option<Arc<Contract>>,
    reports_differences: bool,
    judge: Judge,
    schema_ids: SchemaIds,
    new_drop_ids: NewDropIds,
}

impl<'a> Encoder<'a> {
    pub fn new(context: &'a RouteContext, target: Option<Arc<Contract>>, reports_differences: bool) -> Self {
        Self {
            context,
            target,
            reports_differences,
            judge: Judge::new(context.config().limits),
            schema_ids: SchemaIds::default(),
            new_drop_ids: NewDropIds::default(),
        }
    }

    /// Encodes `json` as the new value of `record`, whose JSON form was `document`, and puts it in `mended`.
    pub fn encode(
        &mut self,
        id: &Origin,
        record: &Record,
        document: &Document,
        json: &Value,
        mended: &mut Mended,
    ) -> Result<Attempt<()>, AdminError> {
        let route = &self.context.route;
        let written = document.contract.as_deref();
        let live = document.contract.clone().filter(|contract| !contract.retired && route.lists(contract));
        let Some(contract) = self.target.clone().or(live) else { return Ok(Err(Unsendable::NoLiveContract)) };
        let datum = match self.encode_without_leak(document, json, &contract) {
            Ok(datum) => datum,
            Err(why) => return Ok(Err(why)),
        };
        if mended.key.is_none() && self.would_show_key(record, written, &contract) {
            return Ok(Err(Unsendable::ExposesKey { contract: contract.to_string() }));
        }
        let (old_id, old_value) = record.unframe().ok().flatten().unzip();
        let (branch, old_datum) = old_value.unwrap_or_default().split_at(document.branch_bytes);
        if !self.claim_drop_id(record, written, old_datum, &contract, &datum) {
            return Err(RequestError::DuplicateDropId { letter: id.clone() }.into());
        }
        if self.reports_differences {
            mended.differences.extend(self.differences(document, &contract, &datum));
        }
        let keeps_contract = document.contract.as_ref().is_some_and(|written| Arc::ptr_eq(written, &contract));
        mended.value = Some(match old_id {
            Some(_) if keeps_contract && old_datum == datum => return Ok(Ok(())),
            // The topic's consumers expect the union, and its subject may have nothing else.
            Some(SchemaId::Id(union)) if keeps_contract && !branch.is_empty() => {
                frame(union, &[branch, &datum].concat())
            }
            _ => {
                let schema_id = self.schema_ids.of(&self.context.project.registry, &contract, &route.staging)?;
                self.context.project.require_agreement(route, &contract, schema_id)?;
                frame(schema_id, &datum)
            }
        });
        Ok(Ok(()))
    }

    /// The datum for `json`. Without `--reveal`, each sensitive field of `document` must stay sensitive in it.
    fn encode_without_leak(&mut self, document: &Document, json: &Value, contract: &Contract) -> Attempt<Vec<u8>> {
        let datum = self.judge.encode(contract, &Json::from(json));
        if self.context.sensitive == Sensitive::Reveal || !document.has_masks() {
            return datum.map_err(Unsendable::Unencodable);
        }
        // A sensitive map's keys may have been moved to where they are unknown fields.
        let without_keys = |mut violations: Vec<Violation>| {
            for violation in &mut violations {
                violation.path = contract.path_pattern(&violation.path);
            }
            Unsendable::Unencodable(violations)
        };
        let datum = datum.map_err(without_keys)?;
        let encoded = self.judge.decode_leniently(&contract.schema, &datum).map_err(without_keys)?;
        if document.is_exposed_by(json, encoded) {
            return Err(Unsendable::ExposesValue);
        }
        Ok(datum)
    }

    /// Whether a key that is masked under the `written` contract would be shown under `contract`.
    fn would_show_key(&mut self, record: &Record, written: Option<&Contract>, contract: &Contract) -> bool {
        self.context.sensitive == Sensitive::Mask
            && written.is_some()
            && !has_sensitive_keys(Some(contract))
            && is_key_sensitive(record, written, &mut self.judge)
    }

    /// False if the fix has given `datum` a `drop_id` that it gave a different drop before.
    fn claim_drop_id(
        &mut self,
        record: &Record,
        written: Option<&Contract>,
        old_datum: &[u8],
        contract: &Contract,
        datum: &[u8],
    ) -> bool {
        let Some(new_id) = self.judge.drop_id(contract, datum) else { return true };
        let old_id = written.and_then(|written| self.judge.drop_id(written, old_datum));
        if old_id.as_ref() == Some(&new_id) {
            return true;
        }
        let old_identity = old_id.as_deref().map(str::as_bytes).or(record.value()).unwrap_or_default();
        self.new_drop_ids.claim(&contract.name, &new_id, old_identity)
    }

    fn differences(&mut self, before: &Document, contract: &Contract, datum: &[u8]) -> Vec<Difference> {
        let sensitive = self.context.sensitive;
        // A datum that exceeds a limit has no JSON form. It shows as null, and its verdict says why.
        let mut json_form = |sensitive| -> Value {
            let text = self.judge.to_json(&contract.schema, datum, sensitive).ok();
            text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or(Value::Null)
        };
        Difference::between(
            Forms { revealed: &before.revealed, shown: before.shown(sensitive) },
            Forms { revealed: &json_form(Sensitive::Reveal), shown: &json_form(sensitive) },
        )
    }
}
