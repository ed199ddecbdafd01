//! The open transaction: what goes into it, and when it is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Member, Record, SendError};

use super::decide::Decision;
use super::output::{Output, RECORD_OVERHEAD};
use crate::edition::Edition;
use crate::metrics::Tally;
use crate::supervisor::{Pulse, RouteState};
use crate::topics::Topology;

/// A transaction is committed as soon as staging is drained. Under a backlog it grows to this age, because each commit
/// stalls the producer for some 20 ms.
const MAX_AGE: Duration = Duration::from_millis(500);

/// After writing this much, the writer waits until the broker has taken all that came before it. So a slow sink stops
/// the fetching, and the producer holds at most twice this.
const WINDOW_BYTES: usize = 12 << 20;

/// A transaction with less than this is no sign of a backlog.
const BACKLOG_BYTES: usize = 256 << 10;

struct Open {
    began: Instant,
    records: usize,
    bytes: usize,
    /// The records and bytes at the start of the current window.
    window: (usize, usize),
    tally: Tally,
}

pub(super) struct Writer<'a> {
    state: &'a RouteState,
    edition: Arc<Edition>,
    /// `None` for a route that only observes: its offsets are all that it commits.
    output: Option<Output<'a>>,
    open: Option<Open>,
    /// Whether Kafka acknowledged the commit of the last transaction to which this gate sent offsets.
    pub last_commit_is_sure: bool,
}

impl<'a> Writer<'a> {
    pub fn open(
        state: &'a RouteState,
        pulse: &'a Pulse,
        topology: &Topology,
        edition: Arc<Edition>,
    ) -> Result<Self, BusError> {
        let output = topology.outlets.as_ref().map(|outlets| Output::open(state, pulse, outlets)).transpose()?;
        Ok(Self { state, edition, output, open: None, last_commit_is_sure: false })
    }

    /// Call this between transactions.
    pub fn follow(&mut self, topology: &Topology, edition: &Arc<Edition>) -> Result<(), BusError> {
        self.edition = edition.clone();
        self.output.iter_mut().zip(&topology.outlets).try_for_each(|(output, outlets)| output.follow(outlets))
    }

    /// Aborts what is open. The writer is of no more use.
    pub fn close(&mut self) {
        self.output.iter_mut().for_each(Output::close);
    }

    #[inline]
    pub fn records(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.records)
    }

    pub fn is_large(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.bytes >= BACKLOG_BYTES)
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.began.elapsed() >= MAX_AGE)
    }

    #[inline]
    pub fn may_be_refused(&self, record: &Record, decision: &Decision) -> bool {
        self.output.as_ref().is_some_and(|output| output.may_be_refused(record, decision))
    }

    /// Adds a record and its verdict. To be sent `alone`, it must be the transaction's first.
    #[inline]
    pub fn write(&mut self, record: &Record, mut decision: Decision, alone: bool) -> Result<(), SendError> {
        if let Some(output) = &mut self.output {
            output.write(record, &mut decision, &self.edition, alone)?;
        }
        let open = self.open.get_or_insert_with(|| Open {
            began: Instant::now(),
            records: 0,
            bytes: 0,
            window: (0, 0),
            tally: Tally::default(),
        });
        open.records += 1;
        open.bytes += record.size() + RECORD_OVERHEAD * (1 + decision.verdict.violations.len());
        if let Some(json) = &decision.door_refusal {
            open.tally.add_door_refusal(json);
        }
        open.tally.add(decision.contract, decision.verdict, record.timestamp());
        if open.bytes - open.window.1 >= WINDOW_BYTES {
            let (records_before, _) = std::mem::replace(&mut open.window, (open.records, open.bytes));
            let in_window = open.records - records_before;
            self.drain_to(in_window)?;
        }
        Ok(())
    }

    fn drain_to(&self, most: usize) -> Result<(), SendError> {
        self.output.iter().try_for_each(|output| output.outbox.drain_to(most))
    }

    pub fn repeat_commit_marker(&self, member: &Member) -> Result<(), BusError> {
        self.output.iter().try_for_each(|output| output.outbox.commit_marker(member, &self.state.route.ledger))
    }

    pub fn commit(&mut self, member: &Member, offsets: &[(i32, i64)]) -> Result<(), SendError> {
        self.drain_to(0)?;
        match &mut self.output {
            Some(output) => {
                self.last_commit_is_sure = false;
                output.commit(member, offsets)?;
                self.last_commit_is_sure = output.outbox.is_transactional();
            }
            None => member.commit_plainly(offsets)?,
        }
        let tally = self.open.take().map(|open| open.tally).unwrap_or_default();
        tally.commit(&self.edition, &mut self.state.shared.counts());
        Ok(())
    }
}
