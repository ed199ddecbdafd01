//! The open transaction: what goes into it, and how much may be on its way.

use std::sync::Arc;

use dropgate_bus::{BusError, GroupConsumer, OffsetAndMetadata, Record, SendError};
use dropgate_records::RecordView;
use dropgate_records::TopicIds;

use super::decide::Decision;
use super::output::{Output, RECORD_OVERHEAD};
use crate::edition::Edition;
use crate::lane::{Lane, Pulse};
use crate::metrics::Tally;
use crate::topology::Topology;

/// After writing this much, the writer waits until the broker has taken all that came before it. So a slow sink stops
/// the fetching, and the producer holds at most twice this.
const WINDOW_BYTES: usize = 12 << 20;

/// A transaction with less than this is no sign of a backlog.
const BACKLOG_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Open {
    records: usize,
    bytes: usize,
    /// The records and bytes at the start of the current window.
    window: (usize, usize),
    tally: Tally,
}

pub(super) struct Writer<'a> {
    lane: &'a Lane,
    edition: Arc<Edition>,
    /// `None` for a route that only observes: its offsets are all that it commits.
    output: Option<Output<'a>>,
    open: Option<Open>,
}

impl<'a> Writer<'a> {
    pub fn open(
        lane: &'a Lane,
        pulse: &'a Pulse,
        topology: &Topology,
        edition: Arc<Edition>,
    ) -> Result<Self, BusError> {
        let output = topology.outlets.as_ref().map(|outlets| Output::open(lane, pulse, outlets)).transpose()?;
        Ok(Self { lane, edition, output, open: None })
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
    pub fn may_be_refused(&self, record: &Record, decision: &Decision) -> bool {
        self.output.as_ref().is_some_and(|output| output.may_be_refused(record, decision))
    }

    /// Adds a record and its verdict. To be sent `alone`, it must be the transaction's first.
    #[inline]
    pub fn write(&mut self, record: &Record, mut decision: Decision, alone: bool) -> Result<(), SendError> {
        if let Some(output) = &mut self.output {
            output.write(record, &mut decision, &self.edition, alone)?;
        }
        let open = self.open.get_or_insert_default();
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

    /// Counts a record that needs no writing, so that its offset goes with the others.
    pub fn pass_over(&mut self) {
        self.open.get_or_insert_default().records += 1;
    }

    pub fn commit(
        &mut self,
        member: &GroupConsumer,
        offsets: &[(i32, OffsetAndMetadata)],
        ids: TopicIds,
    ) -> Result<(), SendError> {
        match &mut self.output {
            Some(output) => output.commit(member, offsets, ids)?,
            None => member.commit_plainly(offsets)?,
        }
        let tally = self.open.take().map(|open| open.tally).unwrap_or_default();
        tally.commit(&self.edition, &mut self.lane.shared.counts());
        Ok(())
    }
}
