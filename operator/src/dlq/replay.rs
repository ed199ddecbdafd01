//! Sends letters back through staging, or to their stage, each exactly once.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use dropgate_bus::{Extent, TopicSettings, TransactionalRecord};
use dropgate_records::stage::Requeue;
use dropgate_records::{Action, LedgerAction, Lineage, Origin, RecordView, header};
use dropgate_schemas::{SCHEMA_ID_HEADER, Violation};
use foldhash::HashSet;
use serde::Serialize;

use super::fix::FixKind;
use super::ledger_writer::{Commit, LedgerWriter};
use super::letter::Letter;
use super::letter_reader::{BatchLimit, LetterReader};
use super::mended::Mended;
use super::mending::Mender;
use super::sink_search::SinkSearch;
use super::superseded::Superseded;
use super::taken_ids::TakenIds;
use super::unsendable::{Attempt, Unsendable};
use super::{Counted, Difference, Filter, Replay, State};
use crate::context::{RouteContext, TopicReader};
use crate::{AdminError, RequestError};

/// For a command, all of a batch is kept as JSON, before and after.
const COMMAND_BATCH_BYTES: usize = 2 << 20;
/// Under a rate limit, a second's letters are sent in this many batches.
const BATCHES_PER_SECOND: f64 = 10.0;
/// The most that the headers with the lineage and its proof add to a record.
const MAX_LINEAGE_BYTES: usize = 1500;

/// The outcome for one letter.
#[derive(Debug, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum ReplayEvent<'a> {
    /// Its transaction is committed.
    Replayed { origin: &'a Origin },
    /// A dry run would send it. It has violations if it goes by force.
    WouldReplay { origin: &'a Origin, diff: &'a [Difference], violations: &'a [Violation] },
    /// It stays as it was.
    Left { origin: &'a Origin, why: &'a str, diff: &'a [Difference], violations: &'a [Violation] },
}

/// The callback of a replay. An error stops the replay.
pub type OnReplayEvent<'a> = dyn FnMut(ReplayEvent<'_>) -> io::Result<()> + 'a;

/// The totals of a replay.
#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    /// In a dry run: the number that would be replayed.
    pub replayed: u64,
    pub left: u64,
    /// In a dry run: the letters that would be replayed.
    pub counted: Counted,
}

pub(crate) fn replay(
    context: &RouteContext,
    filter: &Filter,
    options: &Replay,
    on_event: &mut OnReplayEvent<'_>,
) -> Result<Replayed, AdminError> {
    let route = &context.route;
    if let Some(upstream) = context.config().routes.iter().find(|other| other.sink == context.replay_target()) {
        return Err(
            RequestError::ReplayIntoSink { staging: route.staging.clone(), upstream: upstream.name.clone() }.into()
        );
    }
    let mut mender = Mender::new(context, options)?;
    if !options.dry_run {
        // This aborts what a killed replay has left open, which holds up staging and would hold up the search.
        LedgerWriter::take_over(context)?;
    }
    let superseded = search_sink(context, filter, &mut mender.taken_ids)?.into();
    let action = LedgerAction {
        fix: options.fix.as_ref().map(|fix| fix.hash.clone()),
        as_contract: mender.target.as_ref().map(ToString::to_string),
        ..LedgerAction::new(Action::Replayed, &options.who, Utc::now())
    };
    let mut replayer = Replayer {
        context,
        options,
        mender,
        superseded,
        action,
        on_event,
        totals: Replayed::default(),
        initial_extent: None,
        handled: HashSet::default(),
        pacer: Pacer { rate: options.rate, last_sent_at: Instant::now(), last_size: 0 },
    };
    while replayer.run_pass(filter)? == Writer::Unusable {}
    Ok(replayer.totals)
}

/// Finds the superseded letters, discarded ones included, and the drops that hold the keyed letters' ids.
fn search_sink(context: &RouteContext, filter: &Filter, taken_ids: &mut TakenIds) -> Result<Superseded, AdminError> {
    let mut not_replayed = Filter { states: vec![State::Open], ..filter.clone() };
    if filter.allows_state(State::Discarded) {
        not_replayed.states.push(State::Discarded);
    }
    let mut search = SinkSearch::default();
    let mut letters = LetterReader::open_by_ledger(context, &not_replayed)?;
    while let Some(letter) = letters.next()? {
        if let Some(drop) = search.add(&letter, &mut letters.decoder)?
            && letter.fullest_record().is_idempotent()
        {
            taken_ids.watch(&drop);
            search.extend_back_to(letter.staged_at() - context.route.key_window);
        }
    }
    search.read(context, None, |accepted| taken_ids.add_accepted(accepted))?;
    Ok(search.matcher.superseded)
}

/// The state of a ledger writer after use.
#[derive(PartialEq, Eq)]
enum Writer {
    Usable,
    /// Staging's broker has refused a record. The next writer must read the ledger again.
    Unusable,
}

/// The identity of a staged record. It has the time, since a topic that is created again has the same offsets.
#[derive(PartialEq, Eq, Hash)]
struct StagedId {
    is_first_lane: bool,
    partition: i32,
    offset: i64,
    staged_at: i64,
}

impl StagedId {
    fn of(letter: &Letter, staging: &str) -> Self {
        Self {
            is_first_lane: letter.id.topic == staging,
            partition: letter.id.partition,
            offset: letter.id.offset,
            staged_at: letter.staged_at().timestamp_millis(),
        }
    }
}

struct Sendable<'l> {
    letter: &'l Letter,
    mended: Mended,
}

struct Replayer<'a, 'e> {
    context: &'a RouteContext,
    options: &'a Replay,
    mender: Mender<'a>,
    superseded: Arc<Superseded>,
    action: LedgerAction,
    on_event: &'a mut OnReplayEvent<'e>,
    totals: Replayed,
    /// The dead-letter topic's offsets at the start. Later letters are not taken.
    initial_extent: Option<Extent>,
    /// A gate that was told to start earlier may have refused one record twice.
    handled: HashSet<StagedId>,
    pacer: Pacer,
}

impl Replayer<'_, '_> {
    /// Replays with one ledger writer, to the end or until that writer is unusable.
    fn run_pass(&mut self, filter: &Filter) -> Result<Writer, AdminError> {
        let writer = if self.options.dry_run { None } else { Some(LedgerWriter::take_over(self.context)?) };
        let mut letters = LetterReader::open_by_ledger(self.context, filter)?.with_superseded(self.superseded.clone());
        loop {
            let batch = self.next_batch(&mut letters)?;
            if batch.is_empty() {
                letters.require_ids_known()?;
                return Ok(Writer::Usable);
            }
            let attempts = self.mender.mend(&batch);
            if attempts.is_err() {
                // Ctrl-C kills the command of a fix too, and the interruption is then the error to report.
                letters.topic.report_progress()?;
            }
            let sendable = self.select_sendable(&batch, attempts?)?;
            if let Some(writer) = &writer {
                self.pacer.wait(&letters.topic, sendable.len())?;
                if self.send(writer, &sendable)? == Writer::Unusable {
                    return Ok(Writer::Unusable);
                }
            }
            letters.topic.report_progress()?;
        }
    }

    fn next_batch(&mut self, letters: &mut LetterReader<'_>) -> Result<Vec<Letter>, AdminError> {
        let initial_extent = self.initial_extent.get_or_insert_with(|| letters.topic.scan.stored.clone());
        letters.next_batch(batch_limit(self.options), |letter| {
            let record = &letter.record;
            letter.state() != State::Replayed
                && initial_extent.get(&record.partition()).is_some_and(|stored| record.offset() < stored.end)
                && (letter.refusal.is_none() || self.handled.insert(StagedId::of(letter, &self.context.route.staging)))
        })
    }

    /// Reports the letters that are not to be sent now, and returns the others.
    fn select_sendable<'l>(
        &mut self,
        batch: &'l [Letter],
        attempts: Vec<Attempt<Mended>>,
    ) -> io::Result<Vec<Sendable<'l>>> {
        let mut sendable = Vec::with_capacity(batch.len());
        for (letter, attempt) in batch.iter().zip(attempts) {
            match attempt {
                Err(why) => {
                    let violations = if let Unsendable::Unencodable(violations) = &why { &violations[..] } else { &[] };
                    self.leave(letter, &why.with_advice(self.options.option_names), &[], violations)?;
                }
                // No gate stands between a replay and a stage.
                Ok(mended) if !mended.violations.is_empty() && letter.failed_in().is_some() => {
                    self.leave(letter, "the fix breaks its contract", &mended.differences, &mended.violations)?;
                }
                Ok(mended) if !mended.violations.is_empty() && !self.options.force => {
                    self.leave(letter, "it would fail again", &mended.differences, &mended.violations)?;
                }
                Ok(mended) if self.options.dry_run => {
                    self.totals.replayed += 1;
                    self.totals.counted.push(letter.record.partition(), letter.record.offset(), letter.staged_at());
                    (self.on_event)(ReplayEvent::WouldReplay {
                        origin: &letter.id,
                        diff: &mended.differences,
                        violations: &mended.violations,
                    })?;
                }
                Ok(mended) => sendable.push(Sendable { letter, mended }),
            }
        }
        Ok(sendable)
    }

    fn leave(&mut self, letter: &Letter, why: &str, diff: &[Difference], violations: &[Violation]) -> io::Result<()> {
        self.totals.left += 1;
        (self.on_event)(ReplayEvent::Left { origin: &letter.id, why, diff, violations })
    }

    fn send(&mut self, writer: &LedgerWriter, sendable: &[Sendable<'_>]) -> Result<Writer, AdminError> {
        // A broker refuses a whole batch for one record, so one that it may refuse gets a transaction of its own.
        let fits = |one: &Sendable<'_>| surely_fits(&writer.staging_settings, one.letter.fullest_record(), &one.mended);
        let mut attempted = 0;
        for group in sendable.chunk_by(|a, b| fits(a) && fits(b)) {
            attempted += group.len();
            let letters: Vec<&Letter> = group.iter().map(|one| one.letter).collect();
            let records = group.iter().map(|one| record_to_stage(writer, &self.options.who, one));
            if let Commit::Refused { cause } = writer.commit(&writer.entries(&self.action, &letters), records)? {
                let [letter] = letters[..] else {
                    return Err(AdminError::BatchRefused { records: letters.len(), cause });
                };
                self.leave(letter, &format!("staging's broker refuses it: {cause}"), &[], &[])?;
                // The next pass takes the rest.
                for unsent in &sendable[attempted..] {
                    self.handled.remove(&StagedId::of(unsent.letter, &self.context.route.staging));
                }
                return Ok(Writer::Unusable);
            }
            self.totals.replayed += letters.len() as u64;
            for letter in letters {
                (self.on_event)(ReplayEvent::Replayed { origin: &letter.id })?;
            }
        }
        Ok(Writer::Usable)
    }
}

fn batch_limit(options: &Replay) -> BatchLimit {
    let mut limit = BatchLimit::LARGEST;
    if matches!(options.fix_kind(), Some(FixKind::Command(_))) {
        limit.bytes = COMMAND_BATCH_BYTES;
    }
    if let Some(rate) = options.rate {
        limit.letters = (rate / BATCHES_PER_SECOND).ceil() as usize;
    }
    limit
}

fn surely_fits(staging: &TopicSettings, original: &impl RecordView, mended: &Mended) -> bool {
    staging.surely_fits(mended.applied_to(original).size() + MAX_LINEAGE_BYTES)
}

fn record_to_stage<'a>(writer: &LedgerWriter, who: &str, sendable: &'a Sendable<'_>) -> TransactionalRecord<'a> {
    let Sendable { letter, mended } = sendable;
    let original = letter.content().expect("only a letter with its record is mended");
    let refusal = letter.refusal.as_ref().expect("only a gate's letter is mended");
    let record = mended.applied_to(original);
    let key = record.new_key();
    let value = record.new_value();

    let mut headers = original.copy_users_headers();
    if record.drops_schema_id_header() {
        headers.remove(SCHEMA_ID_HEADER);
    }
    if mended.is_idempotent {
        headers.add(header::IDEMPOTENT, b"");
    }
    let lineage = Lineage::after(refusal, record.is_changed().then_some(who));
    let lineage = serde_json::to_vec(&lineage).expect("a lineage has only strings for keys");
    headers.add(header::REPLAY, &lineage);
    let mut partition = letter.id.partition;
    if let Some(failed_in) = letter.failed_in() {
        partition = 0;
        headers.add(header::REQUEUE, &Requeue::for_letter(failed_in).to_header());
        if let Some(origin) = original.header(header::ORIGIN) {
            headers.add(header::ORIGIN, origin);
        }
    } else {
        headers.add(header::PROOF, writer.replay_key.sign([Some(&lineage), key, value]).as_bytes());
    }
    TransactionalRecord { topic: writer.staging, partition, key, value, timestamp: None, headers }
}

/// The rate limit. It goes by the last batch alone, so that no burst makes up for a time in which nothing was sent.
struct Pacer {
    rate: Option<f64>,
    last_sent_at: Instant,
    last_size: usize,
}

impl Pacer {
    /// Waits until a batch of `size` letters may be sent. `topic` can interrupt the wait.
    fn wait(&mut self, topic: &TopicReader<'_>, size: usize) -> Result<(), AdminError> {
        topic.report_progress()?;
        while self.rate.is_some_and(|rate| self.last_sent_at.elapsed().as_secs_f64() * rate < self.last_size as f64) {
            std::thread::sleep(Duration::from_millis(2));
            topic.report_progress()?;
        }
        self.last_sent_at = Instant::now();
        self.last_size = size;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::OwnedRecord;

    use super::*;
    use crate::dlq::Fix;

    #[test]
    fn a_new_key_or_value_counts_towards_the_size_in_place_of_the_old() {
        let staging = TopicSettings { max_bytes: 10_000, ..TopicSettings::default() };
        let large = || Some(vec![0; 9000]);
        let small_letter = OwnedRecord::default();
        let large_letter = OwnedRecord { value: large(), ..OwnedRecord::default() };
        assert!(surely_fits(&staging, &small_letter, &Mended::default()));
        assert!(!surely_fits(&staging, &large_letter, &Mended::default()));
        assert!(!surely_fits(&staging, &small_letter, &Mended { key: Some(large()), ..Mended::default() }));
        assert!(surely_fits(&staging, &large_letter, &Mended { value: Some(Vec::new()), ..Mended::default() }));
    }

    #[test]
    fn a_rate_or_a_command_makes_batches_smaller() {
        assert_eq!(batch_limit(&Replay::default()), BatchLimit::LARGEST);
        let options = Replay { rate: Some(0.5), fix: Some(Fix::command("cat")), ..Replay::default() };
        assert_eq!(batch_limit(&options), BatchLimit { letters: 1, bytes: COMMAND_BATCH_BYTES });
    }
}
