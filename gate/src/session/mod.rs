//! One consumer and one producer, from their creation to their first fault.

mod decide;
mod partitions;
mod render;
mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Fetched, GroupEvent, Member, Record, SendError};
use dropgate_schemas::Judge;

use crate::GateError;
use crate::admission::Admissions;
use crate::caution::Caution;
use crate::service::Fault;
use crate::start::find_starts;
use crate::supervisor::{Pulse, RouteState, lock};
use crate::topics::Topology;
use partitions::{Hold, Partitions};
use transaction::Writer;

pub(crate) const STARTING: &str = "starting";

/// How often an idle session looks for news.
const IDLE_WAIT: Duration = Duration::from_millis(50);
/// How long an open transaction waits for records that staging is known to hold.
const BACKLOG_WAIT: Duration = Duration::from_millis(20);
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
const FETCH_RETRY: Duration = Duration::from_secs(3);
const OWNERS_CHECK_EVERY: Duration = Duration::from_secs(12);

/// Why a session ended before it was told to.
enum Ended {
    Failed(BusError),
    /// The broker refused a record of a transaction that held several.
    Refused(SendError),
    /// It is time to try again where a fetch failed.
    Refetch,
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
    judge: Judge,
    admissions: Admissions,
    caution: Caution,
    /// By partition. Each stays through the retries, until its partition gets further.
    fetch_errors: BTreeMap<i32, String>,
    /// Whether Kafka acknowledged the commit of the last transaction to which this gate sent offsets.
    last_commit_is_sure: bool,
}

pub(crate) fn run_until_stopped(state: &Arc<RouteState>, pulse: &Pulse) {
    let (route, stop) = (state.route.name.as_str(), &state.shared.stop);
    let mut memory = Memory {
        judge: Judge::new(state.shared.project.config.limits),
        admissions: Admissions::new(state.clone()),
        caution: Caution::default(),
        fetch_errors: BTreeMap::new(),
        last_commit_is_sure: false,
    };
    let mut pause = Duration::ZERO;
    while !stop.wait(pause) && pulse.beat().is_ok() {
        let outcome = Session::open(state, pulse, &mut memory).and_then(Session::run);
        let was_well = lock(&pulse.report).problem.is_none();
        pause = match outcome {
            Ok(()) => return,
            Err(Ended::Refetch) => Duration::ZERO,
            Err(Ended::Fatal(error)) => return stop.request(Err(error)),
            Err(Ended::Refused(cause)) => {
                tracing::info!(route, %cause, "looking for the record that the broker refuses");
                Duration::ZERO
            }
            Err(Ended::Failed(cause)) => {
                // After a rebalance this is an ordinary outcome.
                tracing::warn!(route, %cause, "starting again from the committed offsets");
                lock(&pulse.report).problem = Some(cause.0);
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
    state: &'a RouteState,
    pulse: &'a Pulse,
    memory: &'a mut Memory,
    topology: Arc<Topology>,
    member: Member,
    writer: Writer<'a>,
    partitions: Partitions,
    /// How many staging partitions are known to have an owner, and when that was last in doubt.
    owned: (usize, Instant),
    refetch_at: Option<Instant>,
}

impl<'a> Session<'a> {
    fn open(state: &'a RouteState, pulse: &'a Pulse, memory: &'a mut Memory) -> Result<Self, Ended> {
        let topology = lock(&state.topology).clone().ok_or(BusError("the topics are not known yet".into()))?;
        // The producer comes first: it aborts what its predecessor left open, which reading the offsets would wait for.
        let writer = Writer::open(state, pulse, topology.clone())?;
        pulse.beat()?;
        let member = Member::join(&state.shared.project.config, &state.route, &state.shared.options.id)?;
        Ok(Self {
            state,
            pulse,
            memory,
            topology,
            member,
            writer,
            partitions: Partitions::default(),
            owned: (0, Instant::now()),
            refetch_at: None,
        })
    }

    fn run(mut self) -> Result<(), Ended> {
        let mut outcome = self.pump();
        match &outcome {
            Err(Ended::Refused(cause)) => {
                self.memory.caution = Caution::after_refusal(self.writer.records(), self.partitions.uncommitted());
                // There is nothing left to narrow down. If this repeats, it is not the record that is refused.
                if self.writer.records() <= 1 {
                    outcome = Err(BusError(cause.to_string()).into());
                }
            }
            Err(Ended::Failed(_) | Ended::Refetch) => {}
            Ok(()) | Err(Ended::Fatal(_)) => self.member.leave(),
        }
        self.writer.close();
        self.member.close(CLOSE_PATIENCE);
        outcome
    }

    fn pump(&mut self) -> Result<(), Ended> {
        loop {
            if self.writer.records() == 0 {
                // Offsets that moved without a record go in a transaction of their own.
                self.commit()?;
                if self.state.shared.stop.is_requested() {
                    return Ok(());
                }
                self.between_transactions()?;
            }
            match self.fetch() {
                Some(Fetched::Record(record)) => self.handle(&record)?,
                Some(Fetched::End { partition, offset }) if self.partitions.expects(partition, offset) => {
                    // This steps over markers and aborted records, so that a drained partition shows no lag.
                    self.advance(partition, offset);
                    self.partitions.mark_end_reached(partition);
                }
                Some(Fetched::Gone { partition, cause }) if !self.partitions.awaits_refetch(partition) => {
                    // The next session's start names the offsets.
                    self.commit()?;
                    return Err(BusError(cause).into());
                }
                Some(Fetched::Error { partition, cause }) => {
                    self.memory.fetch_errors.insert(partition, cause);
                    self.refetch_at.get_or_insert(Instant::now() + FETCH_RETRY);
                    self.hold(partition, Hold::Fetch)?;
                }
                Some(Fetched::End { .. } | Fetched::Gone { .. }) => {}
                None => self.commit()?,
            }
            if self.writer.is_due() {
                self.commit()?;
            }
        }
    }

    /// `None` means that staging is drained.
    #[inline]
    fn fetch(&mut self) -> Option<Fetched> {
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
        let decision = match self.decide(record) {
            Ok(decision) => decision,
            Err(hold) => return Ok(self.hold(partition, hold)?),
        };
        let company = if self.writer.may_be_refused(record, &decision) {
            1
        } else {
            self.memory.caution.limit(partition, offset)
        };
        if self.writer.records() >= company {
            self.commit()?;
        }
        self.writer.write(record, decision, company == 1)?;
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
        self.writer.drain()?;
        self.memory.last_commit_is_sure = false;
        self.writer.commit(&self.member, &offsets)?;
        self.memory.last_commit_is_sure = !self.state.shared.project.config.embedded;
        self.partitions.mark_committed();
        if had_records {
            self.report_well();
        }
        Ok(())
    }

    fn report_well(&self) {
        if lock(&self.pulse.report).problem.take().is_some() {
            tracing::info!(route = self.state.route.name, "serving");
        }
    }

    fn hold(&mut self, partition: i32, hold: Hold) -> Result<(), BusError> {
        if self.partitions.hold(partition, hold) { self.member.hold(partition) } else { Ok(()) }
    }

    fn between_transactions(&mut self) -> Result<(), Ended> {
        self.pulse.beat()?;
        if self.refetch_at.is_some_and(|due| Instant::now() >= due) {
            return Err(Ended::Refetch);
        }
        self.follow_topology()?;
        while let Some(event) = self.member.next_event()? {
            self.partitions = Partitions::default();
            if let GroupEvent::Offered(partitions) = event {
                self.take_over(&partitions)?;
            }
        }
        self.memory.admissions.collect();
        self.review_holds()?;
        self.check_owners()?;
        if self.partitions.is_drained() {
            self.report_well();
        } else if let Some(cause) = self.member.take_error().filter(|_| !self.partitions.is_assigned()) {
            tracing::warn!(route = self.state.route.name, cause, "waiting to join the group");
            lock(&self.pulse.report).problem = Some(cause);
        }
        Ok(())
    }

    fn follow_topology(&mut self) -> Result<(), BusError> {
        if let Some(topology) = lock(&self.state.topology).clone().filter(|seen| !Arc::ptr_eq(seen, &self.topology)) {
            self.topology = topology;
        }
        self.writer.follow(&self.topology)
    }

    /// A broker that stops during a commit can lose the marker for the group's offsets, which then stay unsettled for
    /// ever. This producer's next marker settles them. It may be a commit marker only if that commit was acknowledged.
    fn group_offsets(&self, partitions: &[i32]) -> Result<Vec<Option<i64>>, BusError> {
        self.member.committed(partitions).or_else(|unsettled| {
            if !self.memory.last_commit_is_sure {
                return Err(unsettled);
            }
            tracing::warn!(
                route = self.state.route.name,
                "the group's offsets are unsettled; repeating the last commit's marker"
            );
            self.pulse.beat()?;
            self.writer.repeat_commit_marker(&self.member)?;
            self.member.committed(partitions)
        })
    }

    fn take_over(&mut self, partitions: &[i32]) -> Result<(), Ended> {
        let starts = find_starts(self.state, self.pulse, &self.member, partitions, self.group_offsets(partitions)?)?;
        self.member.start(&starts.iter().map(|start| (start.partition, start.offset)).collect::<Vec<_>>())?;
        self.partitions = Partitions::starting_at(&starts);
        self.memory.fetch_errors.retain(|partition, _| partitions.contains(partition));
        // With an offset from the first moment, a partition that later has none has surely lost it.
        self.commit()?;
        lock(&self.state.may_be_told_where).retain(|partition| !partitions.contains(partition));
        tracing::info!(route = self.state.route.name, ?partitions, "took over partitions");
        Ok(())
    }

    /// Holds the partitions that have nowhere to go, resumes those that can go on, and reports on all.
    fn review_holds(&mut self) -> Result<(), BusError> {
        let (mut lag, mut held) = (BTreeMap::new(), self.memory.fetch_errors.clone());
        for partition in self.partitions.assigned() {
            if let Some(cause) = self.topology.obstacle(&self.state.route, partition) {
                self.hold(partition, Hold::Topics)?;
                held.insert(partition, cause);
            } else if let Some(offset) = self.partitions.release(partition, &self.memory.admissions) {
                self.member.resume(partition, offset)?;
            }
            held.extend(
                self.partitions
                    .registry_fault(partition, &self.memory.admissions)
                    .map(|cause| (partition, cause.to_owned())),
            );
            lag.insert(partition, self.partitions.lag(partition, self.member.known_end(partition)));
        }
        let (mut report, route) = (lock(&self.pulse.report), self.state.route.name.as_str());
        for (partition, cause) in held.iter().filter(|(partition, cause)| report.held.get(partition) != Some(cause)) {
            tracing::warn!(route, partition, cause, "holding a partition");
        }
        for partition in
            report.held.keys().filter(|partition| !held.contains_key(partition) && lag.contains_key(partition))
        {
            tracing::info!(route, partition, "resumed a partition");
        }
        (report.lag, report.held) = (lag, held);
        Ok(())
    }

    /// A static member that returns gets its old partitions without a rebalance, so those that staging gained meanwhile
    /// would go to nobody. Every owner commits an offset at once, which makes such a partition easy to tell.
    fn check_owners(&mut self) -> Result<(), BusError> {
        let count = self.topology.staging_partitions;
        if self.owned.0 >= count || !self.partitions.is_assigned() {
            self.owned.1 = Instant::now();
        } else if self.owned.1.elapsed() > OWNERS_CHECK_EVERY {
            match self.member.committed(&(0..count as i32).collect::<Vec<_>>()) {
                Ok(offsets) if offsets.contains(&None) => self.member.rebalance()?,
                Ok(_) => self.owned.0 = count,
                Err(_) => {}
            }
            self.owned.1 = Instant::now();
        }
        Ok(())
    }
}
