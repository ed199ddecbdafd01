//! One consumer and one producer, from their creation to their first fault.

mod decide;
mod holds;
mod lineage;
mod notes;
mod output;
mod partitions;
mod render;
mod repair;
mod transaction;
mod turns;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Fetched, GroupConsumer, Record, SendError};
use dropgate_records::RecordView;
use dropgate_records::TopicId;
use dropgate_schemas::Judge;

use crate::GateError;
use crate::admission::Admissions;
use crate::caution::Caution;
use crate::error::Fault;
use crate::lane::{Lane, Pulse};
use crate::ledger_watch::Ticket;
use crate::start::await_answer;
use crate::topology::Topology;
use output::RECORD_OVERHEAD;
use partitions::{Hold, Partitions};
use transaction::Writer;
use turns::{Offered, Turns};

pub(crate) const STARTING: &str = "starting";

/// A transaction is committed as soon as staging is drained. Under a backlog it grows to this age, because each commit
/// stalls the producer for some 20 ms. Nor does a run of small ones put the upkeep off for longer.
const MAX_AGE: Duration = Duration::from_millis(500);
/// How often an idle session looks for news.
const IDLE_WAIT: Duration = Duration::from_millis(50);
/// How long an open transaction waits for records that staging is known to hold.
const BACKLOG_WAIT: Duration = Duration::from_millis(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const FETCH_RETRY: Duration = Duration::from_secs(3);

/// Why a session ended before it was told to.
enum Ended {
    Failed(BusError),
    /// The broker refused a record of a transaction that held several.
    Refused(SendError),
    /// A new session is due: a fetch has failed, or a topic is another.
    Restart,
    Fatal(GateError),
}

impl From<BusError> for Ended {
    fn from(error: BusError) -> Self {
        Self::Failed(error)
    }
}

impl From<SendError> for Ended {
    fn from(error: SendError) -> Self {
        if let SendError::Broken(error) = error { Self::Failed(error) } else { Self::Refused(error) }
    }
}

impl From<Fault> for Ended {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Passing(error) => Self::Failed(error),
            Fault::Fatal(error) => Self::Fatal(error),
        }
    }
}

/// What a route carries from one session to the next. No position is among it.
struct Memory {
    /// The topic that the offsets in the other fields belong to.
    staging_id: Option<TopicId>,
    judge: Judge,
    admissions: Admissions,
    caution: Caution,
    /// By partition. Each stays through the retries, until its partition gets further.
    fetch_errors: BTreeMap<i32, String>,
}

impl Memory {
    fn new(lane: &Arc<Lane>, staging_id: Option<TopicId>) -> Self {
        Self {
            staging_id,
            judge: Judge::new(lane.shared.config.limits),
            admissions: Admissions::new(lane.clone()),
            caution: Caution::default(),
            fetch_errors: BTreeMap::new(),
        }
    }
}

pub(crate) fn run_until_stopped(lane: &Arc<Lane>, pulse: &Pulse) {
    let (route, stop) = (lane.route.name.as_str(), &lane.shared.stop);
    let mut memory = Memory::new(lane, None);
    let mut pause = Duration::ZERO;
    while !stop.wait(pause) && pulse.beat().is_ok() {
        let outcome = Session::open(lane, pulse, &mut memory).and_then(Session::run);
        let was_well = pulse.report.lock().problem.is_none();
        pause = match outcome {
            Ok(()) => return,
            Err(Ended::Restart) => Duration::ZERO,
            Err(Ended::Fatal(question)) => {
                await_answer(lane, pulse, question);
                Duration::ZERO
            }
            Err(Ended::Refused(cause)) => {
                tracing::info!(route, %cause, "looking for the record that the broker refuses");
                Duration::ZERO
            }
            Err(Ended::Failed(cause)) => {
                // After a rebalance this is an ordinary outcome.
                tracing::warn!(route, %cause, "starting again from the committed offsets");
                pulse.report.lock().problem = Some(cause.to_string());
                if was_well {
                    Duration::ZERO
                } else {
                    (2 * pause).clamp(Duration::from_millis(100), Duration::from_secs(1))
                }
            }
        };
    }
}

struct Session<'a> {
    lane: &'a Lane,
    pulse: &'a Pulse,
    memory: &'a mut Memory,
    topology: Arc<Topology>,
    member: GroupConsumer,
    writer: Writer<'a>,
    partitions: Partitions,
    turns: Turns<Fetched>,
    /// By partition: a read of the ledger, and the offset before which it has the keys of all replays.
    ledger_reads: BTreeMap<i32, (Ticket, i64)>,
    /// Topics that have replaced those of the partitions' notes, until an operator accepts one.
    unaccepted_topics: Vec<Option<TopicId>>,
    /// Why that holds all partitions, if it does.
    replaced_topic: Option<String>,
    /// How many staging partitions are known to have an owner, and when that was last in doubt.
    owned: (usize, Instant),
    refetch_at: Option<Instant>,
    /// By a clock that is cheap enough to read for each record.
    upkeep_at: coarsetime::Instant,
}

impl<'a> Session<'a> {
    fn open(lane: &'a Arc<Lane>, pulse: &'a Pulse, memory: &'a mut Memory) -> Result<Self, Ended> {
        let topology = lane.topology.lock().clone().ok_or(BusError::failed("go on", "the topics are not known yet"))?;
        if memory.staging_id != topology.ids.staging {
            *memory = Memory::new(lane, topology.ids.staging);
        }
        // The producer comes first: it aborts what its predecessor left open, which reading the offsets would wait for.
        let writer = Writer::open(lane, pulse, &topology, memory.admissions.edition.clone())?;
        pulse.beat()?;
        let member = GroupConsumer::join(&lane.shared.config, &lane.route, &pulse.member_id)?;
        Ok(Self {
            lane,
            pulse,
            memory,
            topology,
            member,
            writer,
            partitions: Partitions::default(),
            turns: Turns::default(),
            ledger_reads: BTreeMap::new(),
            unaccepted_topics: Vec::new(),
            replaced_topic: None,
            owned: (0, Instant::now()),
            refetch_at: None,
            upkeep_at: coarsetime::Instant::now(),
        })
    }

    fn run(mut self) -> Result<(), Ended> {
        let mut outcome = self.pump();
        match &outcome {
            Err(Ended::Refused(cause)) => {
                self.memory.caution = Caution::after_refusal(
                    self.writer.records(),
                    self.partitions.uncommitted().map(|(partition, next)| (partition, next.offset)),
                );
                // There is nothing left to narrow down. If this repeats, it is not the record that is refused.
                if self.writer.records() <= 1 {
                    outcome = Err(BusError::failed("go on", cause.to_string()).into());
                }
            }
            Err(Ended::Failed(_) | Ended::Restart) => {}
            Ok(()) | Err(Ended::Fatal(_)) => self.member.leave(),
        }
        self.writer.close();
        self.member.close(CLOSE_TIMEOUT);
        outcome
    }

    fn pump(&mut self) -> Result<(), Ended> {
        loop {
            if self.writer.records() == 0 {
                // Offsets that moved without a record go in a transaction of their own.
                self.commit()?;
                if self.lane.shared.stop.is_requested() {
                    return Ok(());
                }
                self.between_transactions()?;
                self.upkeep_at = coarsetime::Instant::now();
            }
            match self.next_in_turn()? {
                Some(Fetched::Record(record)) => self.handle(&record)?,
                Some(Fetched::End { partition, offset }) if self.partitions.expects(partition, offset) => {
                    // This steps over markers and aborted records, so that a drained partition shows no lag.
                    self.advance(partition, offset);
                    self.partitions.mark_end_reached(partition);
                }
                Some(Fetched::Gone { partition, cause }) if !self.partitions.awaits_refetch(partition) => {
                    // The next session's start names the offsets.
                    self.commit()?;
                    return Err(BusError::failed("go on", cause).into());
                }
                Some(Fetched::Error { partition, cause }) => {
                    self.memory.fetch_errors.insert(partition, cause.to_string());
                    self.refetch_at.get_or_insert(Instant::now() + FETCH_RETRY);
                    self.hold(partition, Hold::Fetch)?;
                }
                Some(Fetched::End { .. } | Fetched::Gone { .. }) => {}
                None => self.commit()?,
            }
            if self.upkeep_at.elapsed() >= MAX_AGE.into() {
                self.commit()?;
            }
        }
    }

    /// `None` means that staging is drained, or that each partition has had its turn.
    #[inline]
    fn next_in_turn(&mut self) -> Result<Option<Fetched>, BusError> {
        if let Some(fetched) = self.turns.next_waiting() {
            return Ok(Some(fetched));
        }
        let bytes =
            |fetched: &Fetched| RECORD_OVERHEAD + if let Fetched::Record(record) = fetched { record.size() } else { 0 };
        while let Some(fetched) = self.fetch() {
            let partition = fetched.partition();
            match self.turns.offer(partition, fetched, bytes) {
                Offered::Now(fetched) => return Ok(Some(fetched)),
                Offered::Pause => self.member.hold(partition)?,
                Offered::Later => {}
            }
        }
        self.turns.begin_round();
        Ok(None)
    }

    #[inline]
    fn fetch(&mut self) -> Option<Fetched> {
        if self.turns.has_waiting() {
            return self.member.fetch(Duration::ZERO);
        }
        if self.writer.records() == 0 {
            return self.member.fetch(IDLE_WAIT);
        }
        self.member.fetch(Duration::ZERO).or_else(|| {
            // An offset or two may be markers.
            let is_behind = |partition: i32| {
                self.partitions.is_flowing(partition)
                    && self.partitions.lag(partition, self.member.known_end(partition)) > 2
            };
            let has_backlog = self.writer.is_large() && self.partitions.assigned().into_iter().any(is_behind);
            has_backlog.then(|| self.member.fetch(BACKLOG_WAIT))?
        })
    }

    #[inline]
    fn handle(&mut self, record: &Record) -> Result<(), Ended> {
        let (partition, offset) = (record.partition(), record.offset());
        if !self.partitions.expects(partition, offset) {
            return Ok(());
        }
        if self.partitions.is_copied(partition, offset) {
            self.writer.pass_over();
            self.advance(partition, offset + 1);
            return Ok(());
        }
        // The HTTP door and the registry may have given out a new contract already.
        if !self.lane.shared.is_current(&self.memory.admissions.edition.project) {
            self.commit()?;
            self.follow_changes()?;
        }
        let began = coarsetime::Instant::now();
        let decision = match self.decide(record) {
            Ok(decision) => decision,
            Err(hold) => return Ok(self.hold(partition, hold)?),
        };
        let judged_in = began.elapsed();
        let company = if self.writer.may_be_refused(record, &decision) {
            1
        } else {
            self.memory.caution.limit(partition, offset)
        };
        if self.writer.records() >= company {
            self.commit()?;
        }
        self.writer.write(record, decision, company == 1)?;
        // A wait for the sink is this record's cost only if it goes alone.
        let cost = if company == 1 { began.elapsed() } else { judged_in };
        self.turns.charge(partition, record.value().map_or(0, <[u8]>::len), cost.into());
        self.advance(partition, offset + 1);
        Ok(())
    }

    #[inline]
    fn advance(&mut self, partition: i32, next: i64) {
        self.partitions.advance(partition, next);
        self.memory.fetch_errors.remove(&partition);
    }

    fn commit(&mut self) -> Result<(), Ended> {
        let offsets: Vec<_> = self.partitions.uncommitted().collect();
        if offsets.is_empty() {
            return Ok(());
        }
        let had_records = self.writer.records() > 0;
        self.pulse.beat()?;
        self.writer.commit(&self.member, &offsets, self.topology.ids)?;
        self.partitions.mark_committed();
        if had_records {
            self.report_well();
        }
        Ok(())
    }

    fn report_well(&self) {
        if self.pulse.report.lock().problem.take().is_some() {
            tracing::info!(route = self.lane.route.name, "serving");
        }
    }
}
