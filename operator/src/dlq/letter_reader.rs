//! One pass over the dead letters that a filter means, each with its state.

use std::collections::HashSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::{Record, Scan};
use dropgate_records::RecordView;
use dropgate_records::{LedgerAction, Origin, Refusal};
use dropgate_schemas::{Violation, did_you_mean};

use super::ledger::Ledger;
use super::{Filter, State};
use crate::admin::TopicReader;
use crate::decoder::Decoder;
use crate::{AdminError, RouteAdmin};

/// The most that goes into one transaction.
pub(super) const BATCH_BYTES: usize = 16 << 20;

pub(crate) struct Letter {
    /// Where it stood in staging. A record that no gate wrote has its own place, so that it can be discarded too.
    pub id: Origin,
    /// `None` for such a record.
    pub refusal: Option<Refusal>,
    pub closing: Option<Arc<LedgerAction>>,
    pub record: Record,
    /// For a truncated letter: the record from staging.
    original: Option<Record>,
}

impl Letter {
    pub fn state(&self) -> State {
        State::after(self.closing.as_ref().map(|deed| deed.action))
    }

    pub fn violations(&self) -> &[Violation] {
        self.refusal.as_ref().map_or(&[], |refusal| &refusal.violations)
    }

    pub fn staged_at(&self) -> DateTime<Utc> {
        let written_at = || DateTime::from_timestamp_millis(self.record.timestamp()).unwrap_or_default();
        self.refusal.as_ref().map_or_else(written_at, |refusal| refusal.staged_at)
    }

    pub fn is_truncated(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.truncated)
    }

    /// What was staged, or else what the letter keeps of it.
    pub fn fullest_record(&self) -> &Record {
        self.original.as_ref().unwrap_or(&self.record)
    }

    /// The key, value and headers that were staged, or why they are not to be had.
    pub fn content(&self) -> Result<&Record, &'static str> {
        match &self.original {
            Some(original) => Ok(original),
            None if self.is_truncated() => Err("the record did not fit its letter, and staging no longer has it"),
            None => Ok(&self.record),
        }
    }
}

pub(crate) struct LetterReader<'a> {
    admin: &'a RouteAdmin,
    filter: &'a Filter,
    pub pass: TopicReader<'a>,
    pub ledger: Arc<Ledger>,
    pub decoder: Decoder,
    /// Of the filter's ids, those that have not been met.
    pub unmet: HashSet<Origin>,
    /// Whether the caller can do without the records of truncated letters.
    pub is_shallow: bool,
    bytes_read: usize,
}

impl<'a> LetterReader<'a> {
    pub fn open(admin: &'a RouteAdmin, filter: &'a Filter) -> Result<Self, AdminError> {
        let letters = Self::with_ledger(admin, filter, Arc::default())?;
        Ok(Self { ledger: Ledger::read(admin)?.into(), ..letters })
    }

    pub fn with_ledger(admin: &'a RouteAdmin, filter: &'a Filter, ledger: Arc<Ledger>) -> Result<Self, AdminError> {
        let pass = admin.pass_within(&admin.route.dead, filter.within.as_ref())?;
        Ok(Self {
            admin,
            filter,
            pass,
            ledger,
            decoder: admin.decoder(),
            unmet: filter.ids.clone(),
            is_shallow: false,
            bytes_read: 0,
        })
    }

    pub fn next(&mut self) -> Result<Option<Letter>, AdminError> {
        let wants_ids = !self.filter.ids.is_empty();
        while !(wants_ids && self.unmet.is_empty())
            && let Some(record) = self.pass.next()?
        {
            self.bytes_read += record.size();
            let origin = record.origin();
            let is_from_gate = origin.is_some();
            let id = origin.unwrap_or_else(|| Origin {
                topic: self.admin.route.dead.clone(),
                partition: record.partition(),
                offset: record.offset(),
            });
            if wants_ids && !self.unmet.remove(&id) {
                continue;
            }
            let refusal = record.refusal().filter(|_| is_from_gate);
            let mut letter = Letter { id, refusal, closing: None, record, original: None };
            letter.closing = self.ledger.closing(&letter.id, letter.staged_at()).cloned();
            if self.filter.allows_letter(&letter) && self.complete(&mut letter)? {
                return Ok(Some(letter));
            }
        }
        Ok(None)
    }

    /// The next letters that are wanted, up to this many and this many bytes. Empty at the end.
    pub fn batch(
        &mut self,
        (most, most_bytes): (usize, usize),
        mut is_wanted: impl FnMut(&Letter) -> bool,
    ) -> Result<Vec<Letter>, AdminError> {
        let (mut batch, mut bytes, mut first_at) = (Vec::new(), 0, None);
        // A letter holds the whole fetch that it came in, so those that are passed over count too.
        while batch.len() < most
            && bytes < most_bytes
            && first_at.is_none_or(|first_at| self.bytes_read - first_at < BATCH_BYTES)
            && let Some(letter) = self.next()?
        {
            if is_wanted(&letter) {
                first_at.get_or_insert(self.bytes_read);
                bytes += letter.fullest_record().size();
                batch.push(letter);
            }
        }
        Ok(batch)
    }

    /// Fetches what a truncated letter lacks, and tells whether the filter takes its stamp.
    fn complete(&mut self, letter: &mut Letter) -> Result<bool, AdminError> {
        let needs_source = self.filter.needs_source(letter);
        if letter.is_truncated() && self.admin.route.reads(&letter.id.topic) && (needs_source || !self.is_shallow) {
            let original = Scan::fetch_one(&self.admin.project.config, &letter.id)?;
            letter.original = original.filter(|original| original.timestamp() == letter.staged_at().timestamp_millis());
        }
        let record = letter.fullest_record();
        Ok(!needs_source || self.filter.allows_source(letter, &self.decoder.identify(record, self.admin.sensitive)?))
    }

    /// Fails for an id that was asked for and never was a letter's.
    pub fn require_all_met(&self) -> Result<(), AdminError> {
        let unknown = Vec::from_iter(self.unmet.iter().filter(|id| !self.ledger.names(id)));
        let Some(id) = unknown.iter().min_by_key(|id| (id.partition, id.offset)) else { return Ok(()) };
        let more =
            if unknown.len() > 1 { format!(", nor {} more of the ids", unknown.len() - 1) } else { String::new() };
        Err(AdminError::Request(format!("{} holds no letter {id}{more}", self.admin.route.dead)))
    }
}

impl RouteAdmin {
    /// Fails if the filter names a contract or a rule that does not exist.
    pub fn check_names(&self, filter: &Filter) -> Result<(), AdminError> {
        let contracts = &self.project.contracts;
        contracts.require_known(&filter.contracts).map_err(|error| AdminError::Request(error.to_string()))?;
        let rules =
            || contracts.iter().flat_map(|contract| contract.stated_rules()).map(|(_, rule)| rule.name.as_str());
        for name in &filter.rules {
            if !rules().any(|rule| rule == name) && !self.has_letter_for_rule(name)? {
                let suggestion = did_you_mean(name, rules());
                return Err(AdminError::Request(format!(
                    "no contract has a rule `{name}`, and no dead letter names it{suggestion}"
                )));
            }
        }
        Ok(())
    }

    /// LetterReader outlive a rule that is renamed or removed.
    fn has_letter_for_rule(&self, rule: &str) -> Result<bool, AdminError> {
        let filter = Filter { rules: vec![rule.into()], ..Filter::default() };
        let mut letters = LetterReader::with_ledger(self, &filter, Arc::default())?;
        letters.is_shallow = true;
        Ok(letters.next()?.is_some())
    }

    /// Fails if a filter names a letter, a contract or a rule that does not exist. Otherwise it gives each named letter that the
    /// filter's states pass over, with its state, or `None` if it has been purged.
    pub fn check_filter(&self, filter: &Filter) -> Result<Vec<(Origin, Option<State>)>, AdminError> {
        self.check_names(filter)?;
        if filter.ids.is_empty() {
            return Ok(Vec::new());
        }
        let by_id = Filter { ids: filter.ids.clone(), ..Filter::default() };
        let (mut letters, mut passed_over) = (LetterReader::open(self, &by_id)?, Vec::new());
        letters.is_shallow = true;
        while let Some(letter) = letters.next()? {
            let state = letter.state();
            passed_over.extend(
                (!filter.states.is_empty() && !filter.states.contains(&state)).then_some((letter.id, Some(state))),
            );
        }
        letters.require_all_met()?;
        passed_over.extend(letters.unmet.into_iter().map(|id| (id, None)));
        Ok(passed_over)
    }
}
