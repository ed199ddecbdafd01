//! What a session does between transactions: following the group, the topics and the contracts, and holding partitions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, GroupEvent, locked};

use super::partitions::{Hold, Partitions};
use super::repair::DOUBT;
use super::{Ended, Session};
use crate::start::find_starts;

const OWNERS_CHECK_EVERY: Duration = Duration::from_secs(12);

impl Session<'_> {
    pub(super) fn between_transactions(&mut self) -> Result<(), Ended> {
        self.pulse.beat()?;
        if self.refetch_at.is_some_and(|due| Instant::now() >= due) {
            return Err(Ended::Refetch);
        }
        self.follow_changes()?;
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
        } else if let Some(cause) = self.member.take_error().filter(|_| !self.partitions.is_assigned())
            && locked(&self.pulse.report).problem.replace(cause.clone()).as_ref() != Some(&cause)
        {
            tracing::warn!(route = self.lane.route.name, cause, "waiting to join the group");
        }
        Ok(())
    }

    pub(super) fn follow_changes(&mut self) -> Result<(), BusError> {
        if let Some(topology) = locked(&self.lane.topology).clone().filter(|seen| !Arc::ptr_eq(seen, &self.topology)) {
            self.topology = topology;
        }
        self.memory.admissions.follow_reload();
        self.writer.follow(&self.topology, &self.memory.admissions.edition)
    }

    fn take_over(&mut self, partitions: &[i32]) -> Result<(), Ended> {
        let bookmarks = self.settled_bookmarks(partitions)?;
        let committed = bookmarks.iter().map(|found| found.as_ref().map(|bookmark| bookmark.offset)).collect();
        let starts = find_starts(self.lane, self.pulse, &self.member, partitions, committed)?;
        self.member.start(&starts.iter().map(|start| (start.partition, start.offset)).collect::<Vec<_>>())?;
        self.partitions = Partitions::starting_at(&starts);
        let is_doubted = |partition| {
            partitions
                .iter()
                .zip(&bookmarks)
                .any(|(at, found)| *at == partition && found.as_ref().is_some_and(|found| found.note == DOUBT))
        };
        for start in starts.iter().filter(|start| is_doubted(start.partition)) {
            self.partitions.pass_over(start.partition, self.find_copied(start)?);
        }
        self.memory.fetch_errors.retain(|partition, _| partitions.contains(partition));
        // With an offset from the first moment, a partition that later has none has surely lost it.
        self.commit()?;
        locked(&self.lane.may_be_told_where).retain(|partition| !partitions.contains(partition));
        tracing::info!(route = self.lane.route.name, ?partitions, "took over partitions");
        Ok(())
    }

    /// Holds the partitions that have nowhere to go, resumes those that can go on, and reports on all.
    fn review_holds(&mut self) -> Result<(), BusError> {
        let (mut lag, mut held) = (BTreeMap::new(), self.memory.fetch_errors.clone());
        for partition in self.partitions.assigned() {
            if let Some(cause) = self.topology.obstacle(&self.lane.route, partition) {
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
        let (mut report, route) = (locked(&self.pulse.report), self.lane.route.name.as_str());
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
