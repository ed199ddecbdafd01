//! The one writer of a route's ledger.
//!
//! Opening it fences every other, and only then may the ledger be read. After any failure it is unusable: whoever goes
//! on must open another, and read the ledger again.

use std::time::Duration;

use chrono::Utc;
use dropgate_bus::{Admin, Headers, SendError, TopicHandle, TopicSettings, TransactionalProducer, TransactionalRecord};
use dropgate_records::{Action, LedgerAction, LedgerEntry, RecordView, ReplayKey};

use super::ledger_topic;
use super::letter::Letter;
use crate::context::RouteContext;
use crate::{AdminError, LedgerError, RequestError};

/// These two bound the size of an entry's JSON.
const MAX_BYTES_PER_LETTER: usize = 24;
const MAX_BYTES_WITHOUT_LETTERS: usize = 4096;
/// An entry of this many stays below a megabyte.
const MAX_LETTERS_PER_ENTRY: usize = 40_000;
const MAX_WHY_BYTES: usize = 1000;
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Commit {
    Done,
    /// A broker has refused a record for what it holds, so nothing was written.
    Refused {
        cause: &'static str,
    },
}

pub(super) struct LedgerWriter {
    producer: TransactionalProducer,
    /// The topic that replays go to.
    pub staging: TopicHandle,
    pub staging_settings: TopicSettings,
    pub replay_key: ReplayKey,
    ledger: TopicHandle,
    letters_per_entry: usize,
}

impl LedgerWriter {
    pub fn take_over(context: &RouteContext) -> Result<Self, AdminError> {
        let route = &context.route;
        let admin = Admin::connect(context.config())?;
        admin.layout(&route.ledger)?.ok_or_else(|| ledger_topic::missing(route))?;
        // An operator who may not describe a topic gets Kafka's defaults, and the broker still has the last word.
        let settings_of = |topic| admin.settings(topic).unwrap_or_default();
        let staging_settings = settings_of(context.replay_target());
        let ledger_settings = settings_of(&route.ledger);
        let batch_bytes = staging_settings.batch_bytes().min(ledger_settings.batch_bytes());
        let mut producer = TransactionalProducer::open(context.config(), &route.ledger_writer(), batch_bytes)?;
        Ok(Self {
            staging: producer.topic(context.replay_target())?,
            ledger: producer.topic(&route.ledger)?,
            producer,
            staging_settings,
            replay_key: ReplayKey::random(),
            letters_per_entry: letters_per_entry(&ledger_settings),
        })
    }

    /// The entries that say that `action` was done to these letters.
    pub fn entries(&self, action: &LedgerAction, letters: &[&Letter]) -> Vec<LedgerEntry> {
        let action = LedgerAction { at: Utc::now(), ..action.clone() };
        letters.chunks(self.letters_per_entry).map(|letters| entry(&action, letters, &self.replay_key)).collect()
    }

    /// Writes entries and staged records in one transaction, which waits for nothing but the broker while it is open.
    pub fn commit<'r>(
        &self,
        entries: &[LedgerEntry],
        records: impl Iterator<Item = TransactionalRecord<'r>>,
    ) -> Result<Commit, AdminError> {
        let Err(error) = self.try_commit(entries, records) else { return Ok(Commit::Done) };
        // An open transaction would hold up the gate until it times out.
        self.producer.abort(ABORT_TIMEOUT);
        match error {
            _ if self.producer.is_fenced() => Err(AdminError::Fenced),
            SendError::Refused(refused) => Ok(Commit::Refused { cause: refused.cause }),
            SendError::Broken(cause) => {
                Err(cause.advise(". The ledger knows what was done, so it is safe to run this again").into())
            }
        }
    }

    fn try_commit<'r>(
        &self,
        entries: &[LedgerEntry],
        records: impl Iterator<Item = TransactionalRecord<'r>>,
    ) -> Result<(), SendError> {
        self.producer.begin()?;
        for entry in entries {
            let value = serde_json::to_vec(entry).expect("an entry has only strings for keys");
            self.producer.send(TransactionalRecord {
                topic: self.ledger,
                partition: 0,
                key: None,
                value: Some(&value),
                timestamp: None,
                headers: Headers::default(),
            })?;
        }
        // Entries are stored first, so a gate that has seen a record finds its key in the ledger, if it has one.
        self.producer.drain_to(0)?;
        for record in records {
            self.producer.send(record)?;
        }
        self.producer.drain_to(0)?;
        Ok(self.producer.commit()?)
    }

    /// Writes entries alone, in one transaction.
    pub fn write(&self, entries: &[LedgerEntry]) -> Result<(), AdminError> {
        match self.commit(entries, std::iter::empty())? {
            Commit::Done => Ok(()),
            Commit::Refused { cause } => Err(LedgerError::EntryRefused { cause }.into()),
        }
    }
}

/// An action for which the operator must give a reason.
pub(super) fn action_with_reason(action: Action, who: &str, why: &str) -> Result<LedgerAction, RequestError> {
    if why.trim().is_empty() || why.len() > MAX_WHY_BYTES {
        return Err(RequestError::InvalidReason { max_bytes: MAX_WHY_BYTES });
    }
    Ok(LedgerAction { why: Some(why.into()), ..LedgerAction::new(action, who, Utc::now()) })
}

fn letters_per_entry(ledger: &TopicSettings) -> usize {
    let mut letters = MAX_LETTERS_PER_ENTRY;
    while letters > 1 && !ledger.surely_fits(MAX_BYTES_WITHOUT_LETTERS + letters * MAX_BYTES_PER_LETTER) {
        letters /= 2;
    }
    letters
}

fn entry(action: &LedgerAction, letters: &[&Letter<impl RecordView>], replay_key: &ReplayKey) -> LedgerEntry {
    let mut entry = LedgerEntry::new(action.clone());
    for run in letters.chunk_by(|a, b| a.id.topic == b.id.topic && a.id.partition == b.id.partition) {
        entry.letters.entry(run[0].id.log()).or_default().extend(run.iter().map(|letter| letter.id.offset));
    }
    entry.staged_from = letters.iter().map(|letter| letter.staged_at()).min();
    entry.staged_until = letters.iter().map(|letter| letter.staged_at()).max().unwrap_or_default();
    if action.action == Action::Replayed {
        entry.key = Some(replay_key.clone());
    }
    entry
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{action, letter, time};

    #[test]
    fn an_entry_names_its_letters_and_their_period_and_only_a_replays_has_the_key() {
        let letters = [&letter(9), &letter(4)];
        let key = ReplayKey::random();
        let discarded = entry(&action(Action::Discarded), &letters, &key);
        assert_eq!(discarded.letters, [("drops.staging/0".into(), vec![9, 4])].into());
        assert_eq!(discarded.staged_from, Some(time(4)));
        assert_eq!(discarded.staged_until, time(9));
        assert_eq!(discarded.key, None);
        assert_eq!(entry(&action(Action::Replayed), &letters, &key).key, Some(key));
    }

    #[test]
    fn a_full_entry_fits_the_ledgers_topic() {
        let mut letter = letter(0);
        letter.id.offset = i64::MAX;
        let action = action_with_reason(Action::Replayed, "ops", &"x".repeat(MAX_WHY_BYTES)).unwrap();
        for max_bytes in [6000, 100_000, TopicSettings::default().max_bytes, 8 << 20] {
            let settings = TopicSettings { max_bytes, ..TopicSettings::default() };
            let entry = entry(&action, &vec![&letter; letters_per_entry(&settings)], &ReplayKey::random());
            let size = serde_json::to_vec(&entry).unwrap().len();
            assert!(settings.surely_fits(size) && size <= settings.batch_bytes(), "{size} of {max_bytes}");
        }
    }

    #[test]
    fn a_blank_or_overlong_reason_is_refused() {
        for why in [" ", &"x".repeat(MAX_WHY_BYTES + 1)] {
            assert!(action_with_reason(Action::Discarded, "ops", why).is_err());
        }
    }
}
