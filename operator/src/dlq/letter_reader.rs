//! Reads the dead letters that match a filter, each with its state.

use std::collections::HashSet;
use std::sync::Arc;

use dropgate_bus::Scan;
use dropgate_records::{Origin, RecordView};

use super::ledger::Ledger;
use super::letter::Letter;
use super::superseded::Superseded;
use super::{Agent, FailedCheck, Filter, RefusalKind, ledger_topic};
use crate::context::{RouteContext, TopicReader};
use crate::decoder::Decoder;
use crate::{AdminError, RequestError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BatchLimit {
    pub letters: usize,
    pub bytes: usize,
}

impl BatchLimit {
    /// The most that goes into one transaction.
    pub const LARGEST: Self = Self { letters: usize::MAX, bytes: 16 << 20 };
}

pub(crate) struct LetterReader<'a> {
    context: &'a RouteContext,
    filter: &'a Filter,
    pub topic: TopicReader<'a>,
    pub ledger: Arc<Ledger>,
    superseded: Arc<Superseded>,
    pub decoder: Decoder,
    /// The filter's ids that have not been read yet.
    pub unseen_ids: HashSet<Origin>,
    fetches_originals: bool,
    bytes_read: usize,
}

impl<'a> LetterReader<'a> {
    /// A reader to which a superseded letter is open.
    ///
    /// The ledger is read once the topic's extent is fixed, so it has every entry about those letters.
    pub fn open_by_ledger(context: &'a RouteContext, filter: &'a Filter) -> Result<Self, AdminError> {
        let mut letters = Self::with_ledger(context, filter, Arc::default())?;
        letters.ledger = ledger_topic::read(context)?.into();
        Ok(letters)
    }

    pub fn with_ledger(context: &'a RouteContext, filter: &'a Filter, ledger: Arc<Ledger>) -> Result<Self, AdminError> {
        Ok(Self {
            context,
            filter,
            topic: context.read_within(context.letters_topic(), filter.within.as_ref())?,
            ledger,
            superseded: Arc::default(),
            decoder: context.decoder(),
            unseen_ids: filter.ids.clone(),
            fetches_originals: true,
            bytes_read: 0,
        })
    }

    pub(super) fn with_superseded(self, superseded: Arc<Superseded>) -> Self {
        Self { superseded, ..self }
    }

    /// Fetches a truncated letter's record from staging only where the filter needs it.
    pub fn without_originals(self) -> Self {
        Self { fetches_originals: false, ..self }
    }

    pub fn next(&mut self) -> Result<Option<Letter>, AdminError> {
        let wants_ids = !self.filter.ids.is_empty();
        while !(wants_ids && self.unseen_ids.is_empty())
            && let Some(record) = self.topic.next()?
        {
            self.bytes_read += record.size();
            // Several stages may have a letter of one drop, so theirs go by their own positions.
            let is_for_stages = self.context.is_for_stages;
            let origin = record.origin().filter(|_| !is_for_stages);
            let is_from_gate = origin.is_some();
            let id = origin.unwrap_or_else(|| Origin {
                topic: self.context.letters_topic().into(),
                partition: record.partition(),
                offset: record.offset(),
            });
            if wants_ids && !self.unseen_ids.remove(&id) {
                continue;
            }
            let refusal =
                record.refusal().filter(|refusal| if is_for_stages { refusal.stage.is_some() } else { is_from_gate });
            let superseded_by = self.superseded.by(record.partition(), record.offset()).cloned();
            let mut letter = Letter { id, refusal, closed_by: None, superseded_by, record, original: None };
            letter.closed_by = self.ledger.closed_by(&letter.id, letter.staged_at()).cloned();
            if !self.filter.allows_letter(&letter) || !self.filter.allows_rule_record(&letter, self.context) {
                continue;
            }
            let needs_source = self.filter.needs_source(&letter);
            if needs_source || self.fetches_originals {
                self.fetch_original(&mut letter)?;
            }
            if needs_source {
                let source = self.decoder.identify(letter.fullest_record(), self.context.sensitive)?;
                if !self.filter.allows_source(&letter, &source) {
                    continue;
                }
            }
            return Ok(Some(letter));
        }
        Ok(None)
    }

    /// What a letter is counted under.
    pub fn kind_of(&mut self, letter: &Letter) -> Result<RefusalKind, AdminError> {
        let source = self.decoder.identify(&letter.record, self.context.sensitive)?;
        let refused_as = letter.refused_as();
        let written_as = source.contract.as_deref().map(|contract| (contract.name.as_str(), contract.version));
        let (contract, version) = refused_as.or(written_as).map(|(name, version)| (name.into(), version)).unzip();
        Ok(RefusalKind {
            contract,
            version,
            // The stamp of a truncated letter is in staging, where only a filter goes to look.
            agent: if letter.is_truncated() { Agent::Uncounted } else { Agent::new(source.agent) },
            stage: letter.failed_in().map(Into::into),
            checks: FailedCheck::all(letter.violations(), self.context.contract_that_refused(letter)),
        })
    }

    /// The next letters that are wanted. It is empty at the end.
    pub fn next_batch(
        &mut self,
        limit: BatchLimit,
        mut is_wanted: impl FnMut(&Letter) -> bool,
    ) -> Result<Vec<Letter>, AdminError> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        let mut read_at_first_letter = None;
        // A letter holds the whole fetch that it came in, so those that are skipped count too.
        while batch.len() < limit.letters
            && bytes < limit.bytes
            && read_at_first_letter.is_none_or(|earlier| self.bytes_read - earlier < BatchLimit::LARGEST.bytes)
            && let Some(letter) = self.next()?
        {
            if is_wanted(&letter) {
                read_at_first_letter.get_or_insert(self.bytes_read);
                bytes += letter.fullest_record().size();
                batch.push(letter);
            }
        }
        Ok(batch)
    }

    /// Gives a truncated letter its record from staging or the sink, if that still has it.
    pub fn fetch_original(&self, letter: &mut Letter) -> Result<(), AdminError> {
        if !letter.is_truncated() || letter.original.is_some() {
            return Ok(());
        }
        if let Some(failed_in) = letter.failed_in().filter(|failed_in| failed_in.input.topic == self.context.route.sink)
        {
            let original = Scan::fetch_one(self.context.config(), &failed_in.input)?;
            letter.original = original.filter(|original| original.origin() == letter.record.origin());
        } else if self.context.route.reads(&letter.id.topic) {
            let original = Scan::fetch_one(self.context.config(), &letter.id)?;
            // A topic that was created again has other records at the same offsets.
            letter.original = original.filter(|original| original.timestamp() == letter.staged_at().timestamp_millis());
        }
        Ok(())
    }

    /// Fails if the filter has an id that never was a letter's. Call it at the end.
    pub fn require_ids_known(&self) -> Result<(), RequestError> {
        let unknown: Vec<&Origin> = self.unseen_ids.iter().filter(|id| !self.ledger.mentions(id)).collect();
        let Some(&first) = unknown.iter().min_by_key(|id| (id.partition, id.offset)) else { return Ok(()) };
        let topic = self.context.letters_topic().into();
        Err(RequestError::UnknownLetter { topic, id: first.clone(), more: unknown.len() - 1 })
    }
}
