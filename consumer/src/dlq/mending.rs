//! From a letter to the record that would be staged for it, and the verdict that it would get.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use dropgate_bus::{Admin, Record, TopicSettings, now_millis};
use dropgate_schemas::{Code, Contract, Json, Sensitive, Verdict, Violation, frame};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fix::{self, Kind};
use super::letters::Letter;
use super::masks::Document;
use super::view::envelope;
use super::{Difference, Replay};
use crate::decoder::Decoder;
use crate::examiner::Examiner;
use crate::{Desk, DeskError, Header, Key};

/// What a fix has made of a letter. `None` is what the letter has.
#[derive(Default)]
pub(super) struct Mended {
    pub value: Option<Vec<u8>>,
    pub key: Option<Option<Vec<u8>>>,
    pub violations: Vec<Violation>,
    /// For a dry run.
    pub differences: Vec<Difference>,
}

/// Why a letter cannot be sent, even by force.
#[derive(Debug)]
pub(super) enum Unsendable {
    Because(String),
    /// Its JSON cannot be written in Avro.
    Unencodable(Vec<Violation>),
}

type Attempt<T> = Result<T, Unsendable>;

impl<T: Into<String>> From<T> for Unsendable {
    fn from(why: T) -> Self {
        Self::Because(why.into())
    }
}

pub(super) struct Mender<'a> {
    desk: &'a Desk,
    replay: &'a Replay,
    examiner: Examiner<'a>,
    decoder: Decoder,
    /// What `--as` names.
    pub target: Option<Arc<Contract>>,
    schema_ids: HashMap<String, u32>,
    sink: TopicSettings,
}

impl<'a> Mender<'a> {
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
        Ok(Self {
            target: target.transpose()?,
            desk,
            replay,
            examiner,
            decoder: desk.decoder(),
            schema_ids: HashMap::new(),
            sink,
        })
    }

    pub fn mend(&mut self, batch: &[Letter]) -> Result<Vec<Attempt<Mended>>, DeskError> {
        let Some(Kind::Command(command)) = self.fix() else {
            return batch
                .iter()
                .map(|letter| self.document(letter).and_then(|document| self.finish(letter, document, None)))
                .collect();
        };
        let documents = batch.iter().map(|letter| self.document(letter)).collect::<Result<Vec<_>, _>>()?;
        let shown =
            Vec::from_iter(documents.iter().flatten().flatten().map(|document| document.shown(self.desk.sensitive)));
        let mut outputs = if shown.is_empty() { Vec::new() } else { fix::run(command, &shown)? }.into_iter();
        let finish = |(letter, document): (_, Attempt<_>)| {
            let output = document.is_ok().then(|| outputs.next()).flatten();
            self.finish(letter, document, output)
        };
        batch.iter().zip(documents).map(finish).collect()
    }

    fn fix(&self) -> Option<&'a Kind> {
        self.replay.fix.as_ref().map(|fix| &fix.kind)
    }

    /// Whether the JSON stays in this process, with nothing to mask or to restore.
    fn is_unseen(&self, document: &Document) -> bool {
        !document.has_masks()
            && !self.replay.dry_run
            && matches!(self.fix(), None | Some(Kind::Patch { has_mask: false, .. }))
    }

    /// `None` where nothing is to be mended.
    fn document(&mut self, letter: &Letter) -> Result<Attempt<Option<Document>>, DeskError> {
        let record = match letter.content() {
            Err(why) => return Ok(Err(why.into())),
            _ if letter.refusal.is_none() || !self.desk.route.reads(&letter.id.topic) => {
                return Ok(Err("no gate of this route wrote it".into()));
            }
            Ok(record) if record.has_too_many_headers() => {
                return Ok(Err("it has too many headers to be copied".into()));
            }
            Ok(_) if self.fix().is_none() && self.target.is_none() => return Ok(Ok(None)),
            Ok(record) => record,
        };

        Ok(match Document::of(record, &mut self.decoder)? {
            // By hand, a record that does not decode can be written anew.
            Err(_) if matches!(self.fix(), Some(Kind::Edits(_))) => {
                Ok(Some(Document::blank(self.decoder.identify(record, Sensitive::Mask)?.contract)))
            }
            document => document.map(Some).map_err(|why| format!("it has no JSON form to mend: {why}").into()),
        })
    }

    fn finish(
        &mut self,
        letter: &Letter,
        document: Attempt<Option<Document>>,
        output: Option<Value>,
    ) -> Result<Attempt<Mended>, DeskError> {
        let mut mended = Mended::default();
        let change = document.and_then(|document| {
            let record = letter.content()?;
            let Some(mut document) = document else { return Ok((record, None)) };
            let json = self.apply(letter, record, &mut document, output, &mut mended)?;
            Ok((record, json.map(|json| (document, json))))
        });
        match change {
            Ok((record, change)) => self.judge(letter, record, mended, change),
            Err(why) => Ok(Err(why)),
        }
    }

    /// The record's JSON after the fix, or `None` if the value is to stay as it is.
    fn apply(
        &self,
        letter: &Letter,
        record: &Record,
        document: &mut Document,
        output: Option<Value>,
        mended: &mut Mended,
    ) -> Attempt<Option<Value>> {
        let is_unseen = self.is_unseen(document);
        let mut whole = || if is_unseen { document.revealed.take() } else { document.revealed.clone() };
        let mut json = match self.fix() {
            None => whole(),
            Some(Kind::Patch { patch, .. }) => {
                let mut json = whole();
                // Its own message could quote the record.
                json_patch::patch_unsafe(&mut json, patch).map_err(|error| {
                    format!("operation {} of the patch does not apply at `{}`", error.operation + 1, error.path)
                })?;
                json
            }
            Some(Kind::Command(_)) => output.filter(|json| !json.is_null()).ok_or("the command left it")?,
            Some(Kind::Edits(edits)) => {
                let edit = edits.get(&letter.id).ok_or("the file does not have it")?;
                mended.key = edited_key(edit, record)?;
                if let Some(new) = &mended.key {
                    let (old, _) =
                        envelope(record, self.desk.sensitive == Sensitive::Mask && document.contract.is_none());
                    let [before, after] = [old, Key::of(new.as_deref())].map(|key| Some(json!(key)));
                    mended.differences.push(Difference { path: "key".into(), before, after });
                }
                edit.get("record").unwrap_or(&document.revealed).clone()
            }
        };
        if is_unseen {
            return Ok(Some(json));
        }
        document.restore(&mut json)?;
        Ok(Some(json).filter(|json| *json != document.revealed || self.target.is_some()))
    }

    fn judge(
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
        let datum = match judge.encode(&contract, &Json::from(json)) {
            Ok(datum) => datum,
            Err(mut violations) => {
                // A sensitive map's keys may have been moved to where they are unknown fields.
                violations
                    .iter_mut()
                    .filter(|_| is_guarded)
                    .for_each(|found| found.path = contract.path_pattern(&found.path));
                return Ok(Err(Unsendable::Unencodable(violations)));
            }
        };
        if self.replay.dry_run || is_guarded {
            let mut after = |sensitive| -> Value {
                judge
                    .to_json(&contract.schema, &datum, sensitive)
                    .ok()
                    .and_then(|text| serde_json::from_str(&text).ok())
                    .unwrap_or_default()
            };
            let shown = after(sensitive);
            if is_guarded && document.is_exposed_by(&shown) {
                return Ok(Err(
                    "a sensitive value would end up in a field that is not; to allow that, use --reveal".into()
                ));
            }
            if self.replay.dry_run {
                mended.differences.extend(Difference::between(
                    [&document.revealed, &after(Sensitive::Reveal)],
                    [document.shown(sensitive), &shown],
                ));
            }
        }
        let is_as_it_was = document.contract.as_ref().is_some_and(|own| Arc::ptr_eq(own, &contract))
            && matches!(record.unframe(), Ok(Some((_, old))) if old == datum);
        if !is_as_it_was {
            let id = match self.schema_ids.entry(contract.to_string()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    *new.insert(self.desk.project.registry.id_of(&contract, &self.desk.route.staging)?)
                }
            };
            mended.value = Some(frame(id, &datum));
        }
        Ok(Ok(judge.judge(&contract, &datum, now_millis())))
    }
}

/// The key in an exported letter, if it was changed. Changed headers or bytes are refused rather than ignored.
fn edited_key(edit: &Map<String, Value>, record: &Record) -> Attempt<Option<Option<Vec<u8>>>> {
    let [(key, headers), (masked_key, masked_headers)] = [false, true].map(|is_masked| envelope(record, is_masked));
    if edit.get("headers").is_some_and(|given| {
        !Vec::<Header>::deserialize(given).is_ok_and(|given| given == headers || given == masked_headers)
    }) {
        return Err("`headers` cannot be mended".into());
    }
    if edit.get("hex").is_some_and(|given| given.as_str() != record.value().map(hex::encode).as_deref()) {
        return Err("`hex` cannot be mended; put the record's JSON form in `record`".into());
    }
    let given =
        ["key", "key_base64"].into_iter().find_map(|name| Some(Key::deserialize(json!({name: edit.get(name)?}))));
    match given.transpose().map_err(|_| "`key` must be a string or null")? {
        Some(given) if given != key && given != masked_key => {
            Ok(Some(given.bytes().map_err(|_| "`key_base64` must be base64")?))
        }
        _ => Ok(None),
    }
}
