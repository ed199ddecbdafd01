//! Reads a lane's three topics as they stood at one moment, while its gates may be running.

use std::collections::BTreeMap;

use dropgate_bus::{Admin, GroupOffsets, Record, await_transactions, last_settled};
use dropgate_config::Route;
use dropgate_records::{OffsetNote, Origin};

use super::report::Audit;
use super::snapshot::{AuditSnapshot, Entry, Side, StagingPartition};
use crate::AdminError;
use crate::context::{RouteContext, TopicReader};
use crate::dlq::ledger_topic;

struct Topics<'a> {
    dead: TopicReader<'a>,
    sink: TopicReader<'a>,
    staging: TopicReader<'a>,
}

impl<'a> Topics<'a> {
    /// Staging is opened last, so that it holds the original of every copy.
    fn open(context: &'a RouteContext, lane: &'a Route) -> Result<Self, AdminError> {
        Ok(Self {
            dead: context.read(&lane.dead)?,
            sink: context.read(&lane.sink)?,
            staging: context.read(&lane.staging)?,
        })
    }
}

pub(super) struct LaneReader<'a> {
    context: &'a RouteContext,
    lane: &'a Route,
    /// The readers whose extents the snapshot has, until the first pass uses them.
    unread: Option<Topics<'a>>,
    pub snapshot: AuditSnapshot<'a>,
}

impl<'a> LaneReader<'a> {
    pub fn open(context: &'a RouteContext, lane: &'a Route, starts: &[Origin]) -> Result<Self, AdminError> {
        let config = context.config();
        let group = GroupOffsets::open(config, lane)?;
        // The order matters: copies become visible a moment before or after their offsets are committed.
        let judged_before = group.judged_until()?;
        await_transactions(config, &lane.sink)?;
        await_transactions(config, &lane.dead)?;
        let topics = Topics::open(context, lane)?;
        let judged_after = group.judged_until()?;

        let ledger = ledger_topic::read_unchecked(context)?;
        let committed = last_settled(config, lane)?;
        // The lanes share a ledger, and the first lane's offsets say which.
        if !lane.is_replay_lane() {
            ledger_topic::require_complete(context, &ledger, &committed)?;
        }

        let mut partitions = BTreeMap::new();
        for (&number, stored) in &topics.staging.scan.stored {
            let index = number as usize;
            let before = judged_before.get(index).copied().flatten();
            let after = judged_after.get(index).copied().flatten();
            let mut partition = StagingPartition::new(stored.clone(), before, after, config.backend.has_transactions);
            if let Some(start) = starts.iter().find(|start| start.topic == lane.staging && start.partition == number) {
                partition.start = start.offset;
            }
            if let Some(Some(commit)) = committed.get(index) {
                partition.copies_from = OffsetNote::parse(&commit.metadata).copies_from;
            }
            partitions.insert(number, partition);
        }

        let mut snapshot = AuditSnapshot::new(&config.routes, lane, partitions, ledger);
        snapshot.sink = topics.sink.scan.stored.clone();
        snapshot.dead = topics.dead.scan.stored.clone();
        snapshot.is_sink_compacted = Admin::connect(config)?.settings(&lane.sink)?.compacted;
        Ok(Self { context, lane, unread: Some(topics), snapshot })
    }

    /// Visits the same entries each time. `audit` gets the counts, and the flaws that need no comparison.
    ///
    /// All copies come before the first staged record.
    pub fn read(
        &mut self,
        audit: &mut Audit,
        mut visit: impl FnMut(Entry, &Record, &AuditSnapshot<'_>, &mut Audit) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        let Topics { dead, sink, mut staging } = match self.unread.take() {
            Some(topics) => topics,
            None => Topics::open(self.context, self.lane)?,
        };
        for (side, mut copies) in [(Side::Dead, dead), (Side::Sink, sink)] {
            while let Some(record) = copies.next()? {
                if let Some(entry) = self.snapshot.add_copy(side, &record, audit) {
                    visit(entry, &record, &self.snapshot, audit)?;
                }
            }
        }
        while let Some(record) = staging.next()? {
            if let Some(entry) = self.snapshot.add_staged(&record, audit) {
                visit(entry, &record, &self.snapshot, audit)?;
            }
        }
        self.snapshot.report_expired_staging(audit);
        Ok(())
    }
}
