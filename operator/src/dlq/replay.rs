//! Sending letters back through staging, each exactly once.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use dropgate_records::RecordView;
use dropgate_records::{Action, LedgerAction, Origin};
use dropgate_schemas::Violation;
use serde::Serialize;

use super::fix::Kind;
use super::ledger_writer::LedgerWriter;
use super::letter_reader::{BATCH_BYTES, Letter, LetterReader};
use super::mended::{Mended, Unsendable, restaged, restaged_size};
use super::mending::Mender;
use super::{Counted, Difference, Filter, Fix, State};
use crate::{AdminError, RouteAdmin};

/// For a command, all of a batch is kept as JSON, before and after.
const COMMAND_BATCH_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Replay {
    pub who: String,
    pub fix: Option<Fix>,
    /// The contract to write each record anew under.
    pub as_contract: Option<String>,
    /// Also send those that would fail again.
    pub force: bool,
    pub dry_run: bool,
    /// LetterReader a second.
    pub rate: Option<f64>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum ReplayEvent<'a> {
    /// Committed.
    Replayed { origin: &'a Origin },
    /// With violations if it goes by force.
    WouldReplay { origin: &'a Origin, diff: &'a [Difference], violations: &'a [Violation] },
    /// It stays as it was.
    Left { origin: &'a Origin, why: &'a str, diff: &'a [Difference], violations: &'a [Violation] },
}

#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    /// In a dry run: those that would be.
    pub replayed: u64,
    pub left: u64,
    /// In a dry run: the letters that would be replayed.
    pub counted: Counted,
}

type Tell<'t> = dyn FnMut(ReplayEvent<'_>) -> io::Result<()> + 't;

/// A record's lane, partition and offset, and its time, since a topic that is created again has the same offsets.
type RecordKey = (bool, i32, i64, i64);

struct Session<'a, 't> {
    replay: &'a Replay,
    deed: LedgerAction,
    tell: &'a mut Tell<'t>,
    totals: Replayed,
    staging: &'a str,
    /// A gate that was told to start earlier may have refused one record twice.
    met: HashSet<RecordKey, foldhash::fast::RandomState>,
    /// When the last batch left, and its size.
    last_batch: (Instant, usize),
}

impl RouteAdmin {
    /// Takes the letters that are there when it starts, so it ends even if they come back. A replayed one is never sent again.
    pub fn replay(&self, filter: &Filter, replay: &Replay, tell: &mut Tell<'_>) -> Result<Replayed, AdminError> {
        if let Some(upstream) = self.project.config.routes.iter().find(|other| other.sink == self.route.replay_target())
        {
            let (staging, name) = (&self.route.staging, &upstream.name);
            return Err(AdminError::Request(format!(
                "{staging} is the sink of the route `{name}`, and a replay into it would go around that gate; give this route a topic for `replays`"
            )));
        }
        let mut mender = Mender::new(self, replay)?;
        let (fix, as_contract) =
            (replay.fix.as_ref().map(|fix| fix.hash.clone()), mender.encoder.target.as_ref().map(ToString::to_string));
        let deed =
            LedgerAction { fix, as_contract, ..LedgerAction::new(Action::Replayed, &replay.who, chrono::Utc::now()) };
        let mut session = Session {
            replay,
            deed,
            tell,
            totals: Replayed::default(),
            staging: &self.route.staging,
            met: HashSet::default(),
            last_batch: (Instant::now(), 0),
        };
        let mut ends = None;
        // A broker's refusal finishes a writer, and the next must read the ledger again.
        'writer: loop {
            let writer = (!replay.dry_run).then(|| LedgerWriter::take_over(self)).transpose()?;
            let mut letters = LetterReader::open(self, filter)?;
            let ends = ends.get_or_insert_with(|| letters.pass.scan.stored.clone());
            let is_from_before = |letter: &Letter| {
                ends.get(&letter.record.partition()).is_some_and(|stored| letter.record.offset() < stored.end)
            };
            loop {
                let batch = session.next_batch(&mut letters, is_from_before)?;
                if batch.is_empty() {
                    return letters.require_all_met().map(|()| session.totals);
                }
                // Ctrl-C reaches the command of a fix too, and its death is then no news.
                let attempts = mender.mend(&batch).or_else(|error| letters.pass.tell_progress().and(Err(error)))?;
                let sendable = session.sort_out(&batch, attempts)?;
                if let Some(writer) = &writer {
                    session.keep_pace(&letters, sendable.len())?;
                    if !session.send(writer, &sendable)? {
                        continue 'writer;
                    }
                }
                letters.pass.tell_progress()?;
            }
        }
    }
}

impl Session<'_, '_> {
    fn next_batch(
        &mut self,
        letters: &mut LetterReader<'_>,
        is_wanted: impl Fn(&Letter) -> bool,
    ) -> Result<Vec<Letter>, AdminError> {
        let most_bytes = if let Some(Fix { kind: Kind::Command(_), .. }) = self.replay.fix {
            COMMAND_BATCH_BYTES
        } else {
            BATCH_BYTES
        };
        let most = self.replay.rate.map_or(usize::MAX, |rate| (rate / 10.0).ceil() as usize);
        letters.batch((most, most_bytes), |letter| {
            letter.state() != State::Replayed
                && is_wanted(letter)
                && (letter.refusal.is_none() || self.met.insert(self.key(letter)))
        })
    }

    fn key(&self, letter: &Letter) -> RecordKey {
        let id = &letter.id;
        (id.topic == self.staging, id.partition, id.offset, letter.staged_at().timestamp_millis())
    }

    fn leave(&mut self, letter: &Letter, why: &str, diff: &[Difference], violations: &[Violation]) -> io::Result<()> {
        self.totals.left += 1;
        (self.tell)(ReplayEvent::Left { origin: &letter.id, why, diff, violations })
    }

    fn sort_out<'l>(
        &mut self,
        batch: &'l [Letter],
        attempts: Vec<Result<Mended, Unsendable>>,
    ) -> io::Result<Vec<(&'l Letter, Mended)>> {
        let mut sendable = Vec::with_capacity(batch.len());
        for (letter, attempt) in batch.iter().zip(attempts) {
            match attempt {
                Err(Unsendable::Because(why)) => self.leave(letter, &why, &[], &[])?,
                Err(Unsendable::Unencodable(violations)) => {
                    self.leave(letter, "it does not fit the contract", &[], &violations)?
                }
                Ok(Mended { violations, differences, .. }) if !violations.is_empty() && !self.replay.force => {
                    self.leave(letter, "it would fail again", &differences, &violations)?;
                }
                Ok(mended) if self.replay.dry_run => {
                    self.totals.replayed += 1;
                    self.totals.counted.push(letter.record.partition(), letter.record.offset(), letter.staged_at());
                    (self.tell)(ReplayEvent::WouldReplay {
                        origin: &letter.id,
                        diff: &mended.differences,
                        violations: &mended.violations,
                    })?;
                }
                Ok(mended) => sendable.push((letter, mended)),
            }
        }
        Ok(sendable)
    }

    /// By the last batch alone, so that a stretch in which nothing was sent is not made up for with a burst.
    fn keep_pace(&mut self, letters: &LetterReader<'_>, size: usize) -> Result<(), AdminError> {
        let (left_at, last_size) = self.last_batch;
        while self.replay.rate.is_some_and(|rate| left_at.elapsed().as_secs_f64() * rate < last_size as f64) {
            std::thread::sleep(Duration::from_millis(2));
            letters.pass.tell_progress()?;
        }
        self.last_batch = (Instant::now(), size);
        Ok(())
    }

    /// False if staging's broker refused a record. Those that have not been dealt with may then be met again.
    fn send(&mut self, writer: &LedgerWriter, sendable: &[(&Letter, Mended)]) -> Result<bool, AdminError> {
        // A broker refuses a whole batch for one record, so one that it may refuse goes alone.
        let is_sure =
            |(letter, mended): &(&Letter, Mended)| restaged_size(letter, mended) <= writer.staging_settings.max_bytes;
        let mut dealt_with = 0;
        for group in sendable.chunk_by(|a, b| is_sure(a) && is_sure(b)) {
            let letters = Vec::from_iter(group.iter().map(|(letter, _)| *letter));
            let records = group.iter().map(|(letter, mended)| restaged(writer, &self.deed.who, letter, mended));
            dealt_with += group.len();
            match (writer.commit(records, &writer.entries(&self.deed, &letters))?, &letters[..]) {
                (Ok(()), _) => self.totals.replayed += letters.len() as u64,
                (Err(cause), [letter]) => {
                    self.leave(letter, &format!("staging's broker refuses it: {cause}"), &[], &[])?;
                    for (letter, _) in &sendable[dealt_with..] {
                        self.met.remove(&self.key(letter));
                    }
                    return Ok(false);
                }
                (Err(cause), _) => {
                    return Err(AdminError::Request(format!(
                        "staging's broker refuses one of {} records: {cause}",
                        letters.len()
                    )));
                }
            }
            letters.iter().try_for_each(|letter| (self.tell)(ReplayEvent::Replayed { origin: &letter.id }))?;
        }
        Ok(true)
    }
}
