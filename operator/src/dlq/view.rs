//! A letter as it may be shown or exported.

use dropgate_records::RecordView;
use dropgate_records::{LedgerAction, Origin, Refusal};
use dropgate_schemas::{Code, Sensitive};
use serde::Serialize;
use serde_json::value::to_raw_value;

use super::letter_reader::{Letter, LetterReader};
use super::masks::Document;
use super::{Filter, State, sensitive_paths};
use crate::decoder::Decoder;
use crate::{AdminError, Content, Header, Key, RouteAdmin};

#[derive(Debug, Serialize)]
pub struct DeadLetter {
    /// Its id: where it stood in staging.
    pub origin: Origin,
    pub state: State,
    /// The ledger's word on a letter that is not open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<LedgerAction>,
    /// A record that no gate wrote has no reason or refusal.
    pub reason: Option<Code>,
    pub partition: i32,
    pub offset: i64,
    #[serde(flatten)]
    pub refusal: Option<Refusal>,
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

pub struct DeadLetters<'a> {
    letters: LetterReader<'a>,
    sensitive: Sensitive,
}

impl RouteAdmin {
    /// Partition by partition, in the order in which they were refused.
    pub fn letters<'a>(&'a self, filter: &'a Filter) -> Result<DeadLetters<'a>, AdminError> {
        Ok(DeadLetters { letters: LetterReader::open(self, filter)?, sensitive: self.sensitive })
    }
}

impl DeadLetters<'_> {
    /// Whether the topic has already deleted its first letters.
    pub fn is_trimmed(&self) -> bool {
        self.letters.pass.scan.is_trimmed()
    }

    /// At the end it fails if one of the filter's ids was no letter's.
    pub fn next_letter(&mut self) -> Result<Option<DeadLetter>, AdminError> {
        let Some(letter) = self.letters.next()? else { return self.letters.require_all_met().map(|()| None) };
        show(letter, &mut self.letters.decoder, self.sensitive).map(Some)
    }
}

pub(super) fn show(mut letter: Letter, decoder: &mut Decoder, sensitive: Sensitive) -> Result<DeadLetter, AdminError> {
    let (record, is_masking) = (letter.fullest_record(), sensitive == Sensitive::Mask);
    let source = decoder.identify(record, sensitive)?;
    let mut content = match letter.content() {
        Ok(record) => decoder.decode(record, sensitive)?.content,
        Err(why) => Content::Undecoded(why.into()),
    };
    if let Content::Record(json) = &mut content
        && is_masking
        && json.get().contains(Sensitive::MASK)
        && let Ok(document) = Document::of(record, decoder)?
        && let Ok(labelled) = to_raw_value(document.shown(Sensitive::Mask))
    {
        *json = labelled;
    }
    let is_undecoded = matches!(content, Content::Undecoded(_));
    let hex = record.value().filter(|value| is_undecoded && (!is_masking || value.is_empty())).map(hex::encode);
    let key = decoder.key(record, source.contract.as_deref(), sensitive);
    let headers = Header::all_of(record, sensitive);
    if is_masking && let (Some(refusal), Some(contract)) = (&mut letter.refusal, &source.contract) {
        // A field may have been marked since the gate wrote these paths.
        refusal
            .violations
            .iter_mut()
            .for_each(|found| sensitive_paths::cut_path(contract.schema.plan(), &mut found.path));
    }
    Ok(DeadLetter {
        state: letter.state(),
        closed: letter.closing.as_deref().cloned(),
        reason: letter.violations().first().map(|first| first.code),
        partition: letter.record.partition(),
        offset: letter.record.offset(),
        agent: source.agent,
        run_id: source.run_id,
        origin: letter.id,
        refusal: letter.refusal.map(|refusal| match source.contract.filter(|_| refusal.contract.is_none()) {
            // The gate names only its route's contracts.
            Some(own) => Refusal { contract: Some(own.name.clone()), version: Some(own.version), ..refusal },
            None => refusal,
        }),
        key,
        headers,
        content,
        hex,
    })
}
