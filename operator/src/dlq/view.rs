//! A letter as it may be shown or exported.

use dropgate_records::{LedgerAction, Origin, RecordView, Refusal, header};
use dropgate_schemas::{Code, Sensitive};
use serde::Serialize;
use serde_json::value::to_raw_value;

use super::letter::Letter;
use super::letter_reader::LetterReader;
use super::masks::Document;
use super::sink_search::open_letters;
use super::{Filter, State, sensitive_paths};
use crate::context::RouteContext;
use crate::decoder::Decoder;
use crate::{AdminError, Content, Header, Key};

#[derive(Debug, Serialize)]
pub struct DeadLetter {
    /// Its id: its position in staging, or for a stage's letter its own.
    pub origin: Origin,
    pub state: State,
    /// For a superseded letter: the origin of its drop in the sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<Origin>,
    /// The ledger's action, for a letter that was replayed or discarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<LedgerAction>,
    /// A record that no gate wrote has no reason or refusal.
    pub reason: Option<Code>,
    pub partition: i32,
    pub offset: i64,
    #[serde(flatten)]
    pub refusal: Option<Refusal>,
    /// For a stage's letter: its handler's error, which is masked like a sensitive field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub agent: Option<String>,
    pub run_id: Option<String>,
    #[serde(flatten)]
    pub key: Key,
    pub headers: Vec<Header>,
    #[serde(flatten)]
    pub content: Content,
    /// A value that does not decode, if it may be revealed or is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hex: Option<String>,
}

/// A reader of dead letters.
pub struct DeadLetters<'a> {
    letters: LetterReader<'a>,
    sensitive: Sensitive,
}

impl<'a> DeadLetters<'a> {
    pub(crate) fn open(context: &'a RouteContext, filter: &'a Filter) -> Result<Self, AdminError> {
        Ok(Self { letters: open_letters(context, filter)?, sensitive: context.sensitive })
    }

    /// Whether the topic has already deleted its first letters.
    pub fn is_trimmed(&self) -> bool {
        self.letters.topic.scan.is_trimmed()
    }

    /// The next letter. At the end it fails if one of the filter's ids was no letter's.
    pub fn next_letter(&mut self) -> Result<Option<DeadLetter>, AdminError> {
        let Some(letter) = self.letters.next()? else {
            self.letters.require_ids_known()?;
            return Ok(None);
        };
        show(letter, &mut self.letters.decoder, self.sensitive).map(Some)
    }
}

pub(super) fn show(mut letter: Letter, decoder: &mut Decoder, sensitive: Sensitive) -> Result<DeadLetter, AdminError> {
    let is_masking = sensitive == Sensitive::Mask;
    let record = letter.fullest_record();
    let source = decoder.identify(record, sensitive)?;
    let mut content = match letter.content() {
        Ok(record) => decoder.decode(record, sensitive)?.content,
        Err(gone) => Content::Undecoded(gone.to_string()),
    };
    // An export can be mended, so its masks must name their paths.
    if let Content::Record(json) = &mut content
        && is_masking
        && json.get().contains(Sensitive::MASK)
        && let Ok(document) = Document::decode(record, decoder)?
        && let Ok(labelled) = to_raw_value(document.shown(Sensitive::Mask))
    {
        *json = labelled;
    }
    let is_undecoded = matches!(content, Content::Undecoded(_));
    let hex = record.value().filter(|value| is_undecoded && (!is_masking || value.is_empty())).map(hex::encode);
    let key = decoder.key(record, source.contract.as_deref(), sensitive);
    let headers = Header::all_of(record, sensitive);

    if let Some(refusal) = &mut letter.refusal
        && let Some(contract) = &source.contract
    {
        // The gate names only its route's contracts.
        if refusal.contract.is_none() {
            refusal.contract = Some(contract.name.clone());
            refusal.version = Some(contract.version);
        }
        // A field may have been marked as sensitive since the gate wrote these paths.
        if is_masking {
            for pointer in refusal.violations.iter_mut().flat_map(|violation| violation.pointers_mut()) {
                sensitive_paths::cut_path(contract.schema.plan(), pointer);
            }
        }
    }
    Ok(DeadLetter {
        state: letter.state(),
        superseded_by: letter.superseded_by.clone().filter(|_| letter.state() == State::Superseded),
        closed: letter.closed_by.as_deref().cloned(),
        reason: letter.violations().first().map(|first| first.code),
        partition: letter.record.partition(),
        offset: letter.record.offset(),
        error: letter
            .record
            .header(header::ERROR)
            .map(|text| if is_masking { Sensitive::MASK.into() } else { String::from_utf8_lossy(text).into() }),
        agent: source.agent,
        run_id: source.run_id,
        origin: letter.id,
        refusal: letter.refusal,
        key,
        headers,
        content,
        hex,
    })
}
