//! The one writer of a route's ledger.
//!
//! Opening it fences every other, and only then may the ledger be read. After any failure it is finished: whoever goes
//! on must open another, and read the ledger again.

use std::time::Duration;

use dropgate_bus::{Admin, Headers, SendError, TopicHandle, TopicSettings, TransactionalProducer, TransactionalRecord};
use dropgate_records::{Action, LedgerAction, LedgerEntry, ReplayKey};

use super::ledger::missing_ledger;
use super::letter_reader::Letter;
use crate::{AdminError, RouteAdmin};

/// Each takes at most this much of an entry.
const BYTES_A_LETTER: usize = 24;
const ENTRY_OVERHEAD: usize = 4096;
const MAX_WHY_BYTES: usize = 1000;

pub(super) struct LedgerWriter {
    producer: TransactionalProducer,
    pub staging: TopicHandle,
    pub staging_settings: TopicSettings,
    pub replay_key: ReplayKey,
    ledger: TopicHandle,
    letters_an_entry: usize,
}

impl LedgerWriter {
    pub fn take_over(admin: &RouteAdmin) -> Result<Self, AdminError> {
        let (config, route) = (&admin.project.config, &admin.route);
        let admin = Admin::connect(config)?;
        admin.layout(&route.ledger)?.ok_or_else(|| missing_ledger(route))?;
        let [staging_settings, ledger_settings] =
            [route.replay_target(), &route.ledger].map(|topic| admin.settings(topic).unwrap_or_default());

        let mut producer = TransactionalProducer::open(
            config,
            &route.ledger_writer(),
            staging_settings.batch_bytes().min(ledger_settings.batch_bytes()),
        )?;
        let letters_an_entry = (ledger_settings.batch_bytes().saturating_sub(ENTRY_OVERHEAD) / BYTES_A_LETTER).max(1);
        Ok(Self {
            staging: producer.topic(route.replay_target())?,
            ledger: producer.topic(&route.ledger)?,
            producer,
            staging_settings,
            replay_key: ReplayKey::random(),
            letters_an_entry,
        })
    }

    pub fn deed_with_reason(action: Action, who: &str, why: &str) -> Result<LedgerAction, AdminError> {
        if why.trim().is_empty() || why.len() > MAX_WHY_BYTES {
            return Err(AdminError::Request(format!("say why, in at most {MAX_WHY_BYTES} bytes")));
        }
        Ok(LedgerAction { why: Some(why.into()), ..LedgerAction::new(action, who, chrono::Utc::now()) })
    }

    /// The entries that say that `deed` was done to these letters.
    pub fn entries(&self, deed: &LedgerAction, letters: &[&Letter]) -> Vec<LedgerEntry> {
        let entry = |letters: &[&Letter]| {
            let mut entry = LedgerEntry::new(LedgerAction { at: chrono::Utc::now(), ..deed.clone() });
            for run in letters.chunk_by(|a, b| (&a.id.topic, a.id.partition) == (&b.id.topic, b.id.partition)) {
                entry.letters.entry(run[0].id.log()).or_default().extend(run.iter().map(|letter| letter.id.offset));
            }
            entry.staged_until = letters.iter().map(|letter| letter.staged_at()).max().unwrap_or_default();
            entry.staged_from = letters.iter().map(|letter| letter.staged_at()).min();
            entry.key = (deed.action == Action::Replayed).then(|| self.replay_key.clone());
            entry
        };
        letters.chunks(self.letters_an_entry).map(entry).collect()
    }

    /// One transaction, which is never open while anything but the broker is waited for.
    ///
    /// The inner error is a broker's refusal of a record for what it holds. The writer is finished then too.
    pub fn commit<'r>(
        &self,
        records: impl Iterator<Item = TransactionalRecord<'r>>,
        entries: &[LedgerEntry],
    ) -> Result<Result<(), &'static str>, AdminError> {
        let write = || -> Result<(), SendError> {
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
            // A gate that has seen a record then knows that its key is in the ledger, if it has one.
            self.producer.drain_to(0)?;
            records.into_iter().try_for_each(|record| self.producer.send(record))?;
            self.producer.drain_to(0)?;
            Ok(self.producer.commit()?)
        };
        let Err(error) = write() else { return Ok(Ok(())) };
        // An open transaction would hold up the gate until it times out.
        self.producer.abort(Duration::from_secs(2));
        match error {
            _ if self.producer.is_fenced() => Err(AdminError::Fenced),
            SendError::Refused { cause, .. } => Ok(Err(cause)),
            SendError::Broken(cause) => {
                Err(cause.advise(". The ledger knows what was done, so it is safe to run this again").into())
            }
        }
    }

    /// The same for entries alone.
    pub fn record(&self, entries: &[LedgerEntry]) -> Result<(), AdminError> {
        self.commit(std::iter::empty(), entries)?
            .map_err(|cause| AdminError::Request(format!("the ledger's broker refuses an entry: {cause}")))
    }
}
