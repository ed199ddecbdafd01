//! What a session does between transactions: following the group, the topics and the contracts, and holding partitions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, GroupEvent};

use super::partitions::{Hold, Partitions};
use super::{Ended, Session};
use crate::start::find_starts;
use crate::supervisor::lock;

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
        } else if let Some(cause) = self.member.take_error().filter(|_| !self.partitions.is_assigned()) {
            tracing::warn!(route = self.state.route.name, cause, "waiting to join the group");
            lock(&self.pulse.report).problem = Some(cause);
        }
        Ok(())
    }

    pub(super) fn follow_changes(&mut self) -> Result<(), BusError> {
        if let Some(topology) = lock(&self.state.topology).clone().filter(|seen| !Arc::ptr_eq(seen, &self.topology)) {
            self.topology = topology;
        }
        self.memory.admissions.follow_reload();
        self.writer.follow(&self.topology, &self.memory.admissions.edition)
    }

    /// A broker that stops during a commit can lose the marker for the group's offsets, which then stay unsettled for
    /// ever. This producer's next marker settles them. It may be a commit marker only if that commit was acknowledged.
    fn group_offsets(&self, partitions: &[i32]) -> Result<Vec<Option<i64>>, BusError> {
        self.member.committed(partitions).or_else(|unsettled| {
            if !self.writer.last_commit_is_sure {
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
