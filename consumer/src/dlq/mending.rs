//! From a letter to the record that would be staged for it, and the verdict that it would get.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_bus::{Admin, Record, TopicSettings, now_millis};
use dropgate_schemas::{Code, Contract, Json, Sensitive, Verdict, Violation, frame};
use serde::Deserialize;
use serde_json::{Map, Value};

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
            found => found.cloned().map_err(|error| DeskError::Request(error.to_string())),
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
        let (fix, mut documents) = (self.replay.fix.as_ref().map(|fix| &fix.kind), Vec::with_capacity(batch.len()));
        for letter in batch {
            let wants_document = fix.is_some() || self.target.is_some();
            let document =
                letter.content().ok().filter(|_| wants_document).map(|record| Document::of(record, &mut self.decoder));
            documents.push(match document.transpose()? {
                // By hand, a record that does not decode can be written anew.
                Some(Err(_)) if matches!(fix, Some(Kind::Edits(_))) => Some(Ok(Document::default())),
                document => document,
            });
        }
        let shown = documents.iter().flatten().flatten().map(|document| document.shown(self.desk.sensitive));
        let mut outputs = match (fix, Vec::from_iter(shown)) {
            (Some(Kind::Command(command)), shown) if !shown.is_empty() => fix::run(command, &shown)?.into_iter(),
            _ => Vec::new().into_iter(),
        };
        let mut attempts = Vec::with_capacity(batch.len());
        for (letter, document) in batch.iter().zip(documents) {
            let output = matches!(document, Some(Ok(_))).then(|| outputs.next()).flatten();
            attempts.push(
                match self
                    .sendable(letter)
                    .and_then(|record| Ok((record, self.apply(letter, record, document.as_ref(), output)?)))
                {
                    Ok((record, (mended, json))) => {
                        self.judge(letter, record, mended, document.and_then(Result::ok).zip(json))?
                    }
                    Err(why) => Err(why),
                },
            );
        }
        Ok(attempts)
    }

    fn sendable<'l>(&self, letter: &'l Letter) -> Attempt<&'l Record> {
        match letter.content()? {
            _ if letter.refusal.is_none() || letter.id.topic != self.desk.route.staging => {
                Err("no gate of this route wrote it".into())
            }
            record if record.has_too_many_headers() => Err("it has too many headers to be copied".into()),
            record => Ok(record),
        }
    }

    /// The changes to the key, and the record's JSON after the fix. That is `None` if the value is to stay as it is.
    fn apply(
        &self,
        letter: &Letter,
        record: &Record,
        document: Option<&Result<Document, String>>,
        output: Option<Value>,
    ) -> Attempt<(Mended, Option<Value>)> {
        let (Some(document), mut mended) = (document, Mended::default()) else { return Ok((Mended::default(), None)) };
        let document = document.as_ref().map_err(|why| format!("it has no JSON form to mend: {why}"));
        let mut json = match self.replay.fix.as_ref().map(|fix| &fix.kind) {
            None => document.clone()?.revealed.clone(),
            Some(Kind::Patch(patch)) => {
                let mut json = document.clone()?.revealed.clone();
                // Its own message could quote the record.
                json_patch::patch(&mut json, patch).map_err(|error| {
                    format!("operation {} of the patch does not apply at `{}`", error.operation + 1, error.path)
                })?;
                json
            }
            Some(Kind::Command(_)) => {
                document.clone().map(|_| output)?.filter(|json| !json.is_null()).ok_or("the command left it")?
            }
            Some(Kind::Edits(edits)) => {
                let edit = edits.get(&letter.id).ok_or("the file does not have it")?;
                mended.key = edited_key(edit, record)?;
                match edit.get("record") {
                    Some(json) => json.clone(),
                    None if edit
                        .get("hex")
                        .is_some_and(|hex| Some(hex) != record.value().map(|own| hex::encode(own).into()).as_ref()) =>
                    {
                        return Err("`hex` cannot be mended; put the record's JSON form in `record`".into());
                    }
                    None if self.target.is_none() => return Ok((mended, None)),
                    None => document.clone()?.revealed.clone(),
                }
            }
        };
        let document = document?;
        document.restore(&mut json)?;
        let is_changed = json != document.revealed || self.target.is_some();
        Ok((mended, is_changed.then_some(json)))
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
        let written = self.decoder.identify(record, Sensitive::Mask)?.contract;
        let Some(contract) = self.target.clone().or(written.filter(|own| !own.retired && self.desk.route.lists(own)))
        else {
            return Ok(Err("it was not written under a live contract of this route; name one with --as".into()));
        };
        let judge = &mut self.examiner.judge;
        let datum = match judge.encode(&contract, &Json::from(json)) {
            Ok(datum) => datum,
            Err(violations) => return Ok(Err(Unsendable::Unencodable(violations))),
        };
        if self.replay.dry_run {
            let before = document.shown(self.desk.sensitive);
            let after = judge
                .to_json(&contract.schema, &datum, self.desk.sensitive)
                .ok()
                .and_then(|text| serde_json::from_str(&text).ok());
            mended.differences = Difference::between(before, &after.unwrap_or_default());
        }
        let name = contract.to_string();
        if !self.schema_ids.contains_key(&name) {
            self.schema_ids
                .insert(name.clone(), self.desk.project.registry.id_of(&contract, &self.desk.route.staging)?);
        }
        mended.value = Some(frame(self.schema_ids[&name], &datum));
        Ok(Ok(judge.judge(&contract, &datum, now_millis())))
    }
}

/// The key in an exported letter, if it was changed. Changed headers are refused rather than ignored.
fn edited_key(edit: &Map<String, Value>, record: &Record) -> Attempt<Option<Option<Vec<u8>>>> {
    let [(key, headers), (masked_key, masked_headers)] = [false, true].map(|is_masked| envelope(record, is_masked));
    if edit.get("headers").is_some_and(|given| {
        !Vec::<Header>::deserialize(given).is_ok_and(|given| given == headers || given == masked_headers)
    }) {
        return Err("`headers` cannot be mended".into());
    }
    let given = ["key", "key_base64"]
        .into_iter()
        .find_map(|name| Some(Key::deserialize(serde_json::json!({name: edit.get(name)?}))));
    match given.transpose().map_err(|_| "`key` must be a string or null")? {
        Some(given) if given != key && given != masked_key => {
            Ok(Some(given.bytes().map_err(|_| "`key_base64` must be base64")?))
        }
        _ => Ok(None),
    }
}
