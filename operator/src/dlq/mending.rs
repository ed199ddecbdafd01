//! Applies a fix to letters, and predicts the verdict on each result.

use std::sync::Arc;

use dropgate_bus::{Admin, Record, TopicSettings, now_millis};
use dropgate_records::RecordView;
use dropgate_schemas::{Code, Contract, Contracts, Sensitive};
use serde_json::{Value, json};
use uuid::Uuid;

use super::encoder::Encoder;
use super::fix::{FixKind, edited_key};
use super::letter::Letter;
use super::masks::Document;
use super::mended::Mended;
use super::taken_ids::TakenIds;
use super::unsendable::{Attempt, Unsendable};
use super::{Difference, Replay, fix_command};
use crate::context::RouteContext;
use crate::decoder::Decoder;
use crate::envelope::has_sensitive_keys;
use crate::predictor::VerdictPredictor;
use crate::{AdminError, Key, RequestError};

pub(super) struct Mender<'a> {
    context: &'a RouteContext,
    options: &'a Replay,
    /// The contract that `--as` names.
    pub target: Option<Arc<Contract>>,
    decoder: Decoder,
    encoder: Encoder<'a>,
    predictor: VerdictPredictor,
    sink: TopicSettings,
    pub taken_ids: TakenIds,
}

/// A letter that is ready for its fix.
struct Prepared<'l> {
    record: &'l Record,
    /// `None` if the record is sent as it is.
    document: Option<Document>,
}

impl<'a> Mender<'a> {
    pub fn new(context: &'a RouteContext, options: &'a Replay) -> Result<Self, AdminError> {
        let predictor = VerdictPredictor::new(context, &context.project.contracts);
        let target = match &options.as_contract {
            Some(name) => Some(live_contract(predictor.contracts.listed(), name, &context.route.name)?),
            None => None,
        };
        // An operator who may not describe the sink gets Kafka's defaults.
        let sink = Admin::connect(context.config())?.settings(&context.route.sink).unwrap_or_default();
        let encoder = Encoder::new(context, target.clone(), options.dry_run);
        Ok(Self {
            context,
            options,
            target,
            decoder: context.decoder(),
            encoder,
            predictor,
            sink,
            taken_ids: TakenIds::default(),
        })
    }

    /// One result for each letter.
    pub fn mend(&mut self, batch: &[Letter]) -> Result<Vec<Attempt<Mended>>, AdminError> {
        if let Some(FixKind::Command(command)) = self.options.fix_kind() {
            return self.mend_with_command(batch, command);
        }
        let mut results = Vec::with_capacity(batch.len());
        for letter in batch {
            results.push(match self.prepare(letter)? {
                Ok(prepared) => self.mend_one(letter, prepared, None)?,
                Err(why) => Err(why),
            });
        }
        Ok(results)
    }

    fn mend_with_command(&mut self, batch: &[Letter], command: &str) -> Result<Vec<Attempt<Mended>>, AdminError> {
        let prepared = batch.iter().map(|letter| self.prepare(letter)).collect::<Result<Vec<_>, _>>()?;
        let documents = prepared.iter().flatten().filter_map(|prepared| prepared.document.as_ref());
        let inputs: Vec<&Value> = documents.map(|document| document.shown(self.context.sensitive)).collect();
        let outputs = if inputs.is_empty() { Vec::new() } else { fix_command::run(command, &inputs)? };

        let mut outputs = outputs.into_iter();
        let mut results = Vec::with_capacity(batch.len());
        for (letter, prepared) in batch.iter().zip(prepared) {
            results.push(match prepared {
                Ok(prepared) => self.mend_one(letter, prepared, outputs.next())?,
                Err(why) => Err(why),
            });
        }
        Ok(results)
    }

    fn prepare<'l>(&mut self, letter: &'l Letter) -> Result<Attempt<Prepared<'l>>, AdminError> {
        let record = match self.copyable_record(letter) {
            Ok(record) => record,
            Err(why) => return Ok(Err(why)),
        };
        if self.options.fix.is_none() && self.target.is_none() && !self.options.new_id {
            return Ok(Ok(Prepared { record, document: None }));
        }
        let document = match Document::decode(record, &mut self.decoder)? {
            // By hand, a record that does not decode can be written anew.
            Err(_) if matches!(self.options.fix_kind(), Some(FixKind::Edits(_))) => {
                Ok(Document::blank(self.decoder.identify(record, Sensitive::Mask)?.contract))
            }
            document => document,
        };
        Ok(document.map(|document| Prepared { record, document: Some(document) }))
    }

    fn copyable_record<'l>(&self, letter: &'l Letter) -> Attempt<&'l Record> {
        let record = letter.content()?;
        let route = &self.context.route;
        let is_from_gate = letter.refusal.is_some() && route.reads(&letter.id.topic);
        if !is_from_gate && letter.failed_in().is_none_or(|failed_in| failed_in.input.topic != route.sink) {
            return Err(Unsendable::NotFromGate);
        }
        if record.has_too_many_headers() {
            return Err(Unsendable::TooManyHeaders);
        }
        if let Some(accepted) = &letter.superseded_by
            && !self.options.new_id
        {
            return Err(Unsendable::Superseded { by: accepted.clone() });
        }
        Ok(record)
    }

    fn mend_one(
        &mut self,
        letter: &Letter,
        Prepared { record, document }: Prepared<'_>,
        command_output: Option<Value>,
    ) -> Result<Attempt<Mended>, AdminError> {
        // A new id cannot have been used, and the ledger sees to it that it is sent once.
        let is_idempotent = record.is_idempotent() && !self.options.new_id;
        let mut mended = Mended { is_idempotent, ..Mended::default() };
        if let Some(mut document) = document {
            let encoded = match self.apply_fix(letter, record, &mut document, command_output, &mut mended) {
                Ok(Some(json)) => self.encoder.encode(&letter.id, record, &document, &json, &mut mended)?,
                Ok(None) => Ok(()),
                Err(why) => Err(why),
            };
            if let Err(why) = encoded {
                return Ok(Err(why));
            }
        }

        if letter.failed_in().is_some() {
            // The gate has passed this value already.
            if mended.value.is_none() {
                return Ok(Ok(mended));
            }
            if record.origin().is_some_and(|origin| !self.context.route.reads(&origin.topic)) {
                return Ok(Err(Unsendable::OfAnotherRoute));
            }
        }
        let record = mended.applied_to(record);
        let mut violations = self.predictor.verdict(&record, now_millis())?.violations;
        if let Some(earlier) = letter.violations().first()
            && earlier.code == Code::Unforwardable
            && still_refuses(&self.sink, &record)
        {
            violations.push(earlier.clone());
        }
        if is_idempotent
            && violations.is_empty()
            && let Err(why) = self.claim_key(letter, &record)?
        {
            return Ok(Err(why));
        }
        Ok(Ok(Mended { violations, ..mended }))
    }

    /// Fails for a valid keyed record whose `drop_id` stands for another drop.
    fn claim_key(&mut self, letter: &Letter, mended: &impl RecordView) -> Result<Attempt<()>, AdminError> {
        let Some(drop) = self.decoder.fingerprint(mended)? else { return Ok(Err(Unsendable::NoDropId)) };
        // The sink may no longer have the drop that holds the key, but readers have had it.
        if letter.was_refused_as(Code::KeyReused)
            && let Some(refused) = self.decoder.fingerprint(letter.fullest_record())?
            && refused.contract == drop.contract
            && refused.drop_id == drop.drop_id
        {
            return Ok(Err(Unsendable::KeyReused));
        }
        let claim = self.taken_ids.check(&drop);
        if claim.is_ok() {
            self.taken_ids.add_sent(&drop);
        }
        Ok(claim)
    }

    /// The record's JSON after the fix, or `None` if the value is to stay as it is. A new key goes into `mended`.
    fn apply_fix(
        &self,
        letter: &Letter,
        record: &Record,
        document: &mut Document,
        command_output: Option<Value>,
        mended: &mut Mended,
    ) -> Attempt<Option<Value>> {
        let fix = self.options.fix_kind();
        // With nothing to restore or to compare, the JSON is taken rather than copied.
        let can_take = !document.has_masks()
            && !self.options.dry_run
            && !self.options.new_id
            && matches!(fix, None | Some(FixKind::Patch { has_mask: false, .. }));
        let mut revealed = || if can_take { document.revealed.take() } else { document.revealed.clone() };
        let mut json = match fix {
            None => revealed(),
            Some(FixKind::Patch { patch, .. }) => {
                let mut json = revealed();
                if self.context.sensitive == Sensitive::Mask && document.has_masks() {
                    document.track(patch, self.target.as_deref())?;
                }
                json_patch::patch_unsafe(&mut json, patch).map_err(|error| Unsendable::PatchDoesNotApply {
                    operation: error.operation + 1,
                    path: error.path,
                })?;
                json
            }
            Some(FixKind::Command(_)) => {
                command_output.filter(|json| !json.is_null()).ok_or(Unsendable::LeftByCommand)?
            }
            Some(FixKind::Edits(edits)) => {
                let edit = edits.get(&letter.id).ok_or(Unsendable::NotInFile)?;
                mended.key = edited_key(edit, record)?;
                if let Some(new_key) = &mended.key {
                    mended.differences.push(self.key_difference(document, record.key(), new_key.as_deref()));
                }
                edit.get("record").unwrap_or(&document.revealed).clone()
            }
        };
        if can_take {
            return Ok(Some(json));
        }
        document.restore(&mut json)?;
        if self.options.new_id {
            give_new_id(&mut json, record.key(), mended);
        }
        let needs_encoding = json != document.revealed || self.target.is_some();
        Ok(needs_encoding.then_some(json))
    }

    fn key_difference(&self, document: &Document, before: Option<&[u8]>, after: Option<&[u8]>) -> Difference {
        let is_sensitive = has_sensitive_keys(document.contract.as_deref());
        let sensitive = if is_sensitive { self.context.sensitive } else { Sensitive::Reveal };
        let show = |key| Some(json!(Key::of(key, sensitive)));
        Difference { path: "key".into(), before: show(before), after: show(after) }
    }
}

/// Replaces the `drop_id`, and a key that repeats it: in a compacted sink, that key would remove the other drop.
fn give_new_id(json: &mut Value, key: Option<&[u8]>, mended: &mut Mended) {
    let Some(drop_id) = json.pointer_mut("/stamp/drop_id") else { return };
    let new_id = Uuid::new_v4().to_string();
    if mended.key.is_none() && key.is_some() && key == drop_id.as_str().map(str::as_bytes) {
        mended.key = Some(Some(new_id.clone().into()));
    }
    *drop_id = new_id.into();
}

fn live_contract(listed: &Contracts, name: &str, route: &str) -> Result<Arc<Contract>, RequestError> {
    let contract =
        listed.find(name).map_err(|cause| RequestError::ContractNotOnRoute { route: route.into(), cause })?;
    if contract.retired {
        return Err(RequestError::RetiredContract { contract: contract.to_string() });
    }
    Ok(contract.clone())
}

/// Whether the sink's settings still explain its earlier refusal of this record.
///
/// This compares with the limit itself. A record that only lacks the margin of [`TopicSettings::surely_fits`] must be
/// sent, or a sink that takes a little more than staging would never get staging's largest records.
fn still_refuses(sink: &TopicSettings, record: &impl RecordView) -> bool {
    record.size() > sink.max_bytes || sink.compacted && record.key().is_none()
}

#[cfg(test)]
mod tests {
    use dropgate_records::OwnedRecord;

    use super::*;

    #[test]
    fn an_unforwardable_letter_is_held_only_while_the_sinks_settings_rule_it_out() {
        let record = OwnedRecord { value: Some(vec![0; 100_000]), ..OwnedRecord::default() };
        let sink = |max_bytes, compacted| TopicSettings { max_bytes, compacted, ..TopicSettings::default() };
        assert!(still_refuses(&sink(99_000, false), &record));
        assert!(!sink(101_000, false).surely_fits(record.size()));
        assert!(!still_refuses(&sink(101_000, false), &record));
        assert!(still_refuses(&sink(101_000, true), &record));
        assert!(!still_refuses(&sink(101_000, true), &OwnedRecord { key: Some(Vec::new()), ..record }));
    }
}
