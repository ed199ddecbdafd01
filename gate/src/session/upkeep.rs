//! What a session does between transactions: following the group, the topics and the contracts, and holding partitions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, GroupEvent, recovery_advice};
use dropgate_records::TopicId;

use super::notes::{Renewal, renew};
use super::partitions::Partitions;
use super::turns::Turns;
use super::{Ended, Session};
use crate::start::{Start, find_starts};

const OWNERS_CHECK_EVERY: Duration = Duration::from_secs(12);

impl Session<'_> {
    pub(super) fn between_transactions(&mut self) -> Result<(), Ended> {
        self.pulse.beat()?;
        if self.refetch_at.is_some_and(|due| Instant::now() >= due) {
            return Err(Ended::Restart);
        }
        self.follow_changes()?;
        while let Some(event) = self.member.next_event()? {
            self.partitions = Partitions::default();
            self.turns = Turns::default();
            if let GroupEvent::Offered(partitions) = event {
                self.take_over(&partitions)?;
            }
        }
        if !self.unaccepted_topics.is_empty() {
            if self.unaccepted_topics.iter().any(|id| self.lane.ledger.accepts(*id)) {
                return Err(Ended::Restart);
            }
            self.lane.ledger.poll();
        }
        self.memory.admissions.collect();
        self.review_holds()?;
        self.check_owners()?;
        if self.partitions.is_drained() {
            self.report_well();
        } else if let Some(cause) = self.member.take_error().filter(|_| !self.partitions.is_assigned())
            && self.pulse.report.lock().problem.replace(cause.clone()).as_ref() != Some(&cause)
        {
            tracing::warn!(route = self.lane.route.name, cause, "waiting to join the group");
        }
        Ok(())
    }

    pub(super) fn follow_changes(&mut self) -> Result<(), Ended> {
        if let Some(topology) = self.lane.topology.lock().clone().filter(|seen| !Arc::ptr_eq(seen, &self.topology)) {
            // A session's positions and notes hold for one set of topics.
            if topology.ids != self.topology.ids {
                return Err(Ended::Restart);
            }
            self.topology = topology;
        }
        self.memory.admissions.follow_reload();
        Ok(self.writer.follow(&self.topology, &self.memory.admissions.edition)?)
    }

    fn take_over(&mut self, partitions: &[i32]) -> Result<(), Ended> {
        let bookmarks = self.settled_bookmarks(partitions)?;
        let mut starts = find_starts(self.lane, self.pulse, &self.member, self.topology.ids, partitions, bookmarks)?;
        self.renew_notes(&mut starts);
        self.member.start(&starts.iter().map(|start| (start.partition, start.offset)).collect::<Vec<_>>())?;
        self.partitions = Partitions::starting_at(&starts);
        for start in starts.iter().filter(|start| start.note.doubt) {
            self.partitions.pass_over(start.partition, self.find_copied(start)?);
        }
        self.memory.fetch_errors.retain(|partition, _| partitions.contains(partition));
        // With an offset from the first moment, a partition that later has none has surely lost it.
        self.commit()?;
        self.lane.open_questions.lock().close(partitions);
        tracing::info!(route = self.lane.route.name, ?partitions, "took over partitions");
        Ok(())
    }

    fn renew_notes(&mut self, starts: &mut [Start]) {
        let (route, ids) = (&self.lane.route, self.topology.ids);
        let is_accepted = |id: Option<TopicId>| self.lane.ledger.accepts(id);
        self.replaced_topic = None;
        self.unaccepted_topics.clear();
        for start in starts {
            let Renewal { mut note, replaced } = renew(start.note.clone(), start.offset, ids, is_accepted);
            // Until the topics have followed the config, the next start must still know what it said before.
            if !self.lane.is_retention_behind() {
                note.retention = route.retention.map(|retention| retention.as_millis() as u64);
            }
            start.is_committed &= note == start.note;
            start.note = note;
            for role in replaced {
                let (topic, id) = match role {
                    "sink" => (&route.sink, ids.sink),
                    "dead" => (&route.dead, ids.dead),
                    _ => (&route.ledger, ids.ledger),
                };
                self.unaccepted_topics.push(id);
                // Records flow without the ledger. The commands that depend on it stop by themselves.
                if role != "ledger" {
                    let fault = format!("{topic} is not the {role} topic that this route has written to");
                    self.replaced_topic = Some(format!("{fault}. {}", recovery_advice(route, topic)));
                }
            }
        }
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
