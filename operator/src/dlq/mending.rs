//! Applies a fix to letters.

use dropgate_bus::Record;
use dropgate_records::RecordView;
use dropgate_schemas::Sensitive;
use serde_json::{Value, json};

use super::encoder::Encoder;
use super::fix::{self, Kind, edited_key};
use super::letter_reader::Letter;
use super::masks::Document;
use super::mended::{Attempt, Mended};
use super::{Difference, Replay};
use crate::decoder::Decoder;
use crate::envelope::has_sensitive_keys;
use crate::{AdminError, Key, RouteAdmin};

pub(super) struct Mender<'a> {
    admin: &'a RouteAdmin,
    replay: &'a Replay,
    decoder: Decoder,
    pub encoder: Encoder<'a>,
}

impl<'a> Mender<'a> {
    pub fn new(admin: &'a RouteAdmin, replay: &'a Replay) -> Result<Self, AdminError> {
        Ok(Self { admin, replay, decoder: admin.decoder(), encoder: Encoder::new(admin, replay)? })
    }

    pub fn mend(&mut self, batch: &[Letter]) -> Result<Vec<Attempt<Mended>>, AdminError> {
        let Some(Kind::Command(command)) = self.fix() else {
            return batch
                .iter()
                .map(|letter| self.document(letter).and_then(|document| self.finish(letter, document, None)))
                .collect();
        };
        let documents = batch.iter().map(|letter| self.document(letter)).collect::<Result<Vec<_>, _>>()?;
        let shown =
            Vec::from_iter(documents.iter().flatten().flatten().map(|document| document.shown(self.admin.sensitive)));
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
    fn document(&mut self, letter: &Letter) -> Result<Attempt<Option<Document>>, AdminError> {
        let record = match letter.content() {
            Err(why) => return Ok(Err(why.into())),
            _ if letter.refusal.is_none() || !self.admin.route.reads(&letter.id.topic) => {
                return Ok(Err("no gate of this route wrote it".into()));
            }
            Ok(record) if record.has_too_many_headers() => {
                return Ok(Err("it has too many headers to be copied".into()));
            }
            Ok(_) if self.fix().is_none() && self.encoder.target.is_none() => return Ok(Ok(None)),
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
    ) -> Result<Attempt<Mended>, AdminError> {
        let mut mended = Mended::default();
        let change = document.and_then(|document| {
            let record = letter.content()?;
            let Some(mut document) = document else { return Ok((record, None)) };
            let json = self.apply(letter, record, &mut document, output, &mut mended)?;
            Ok((record, json.map(|json| (document, json))))
        });
        match change {
            Ok((record, change)) => self.encoder.judge(letter, record, mended, change),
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
                if self.admin.sensitive == Sensitive::Mask && document.has_masks() {
                    document.track(patch, self.encoder.target.as_deref())?;
                }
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
                    let is_sensitive = has_sensitive_keys(document.contract.as_deref());
                    let sensitive = if is_sensitive { self.admin.sensitive } else { Sensitive::Reveal };
                    let [before, after] =
                        [record.key(), new.as_deref()].map(|key| Some(json!(Key::of(key, sensitive))));
                    mended.differences.push(Difference { path: "key".into(), before, after });
                }
                edit.get("record").unwrap_or(&document.revealed).clone()
            }
        };
        if is_unseen {
            return Ok(Some(json));
        }
        document.restore(&mut json)?;
        Ok(Some(json).filter(|json| *json != document.revealed || self.encoder.target.is_some()))
    }
}
