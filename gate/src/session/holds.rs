//! Why a partition is held, and when it can go on.

use std::collections::BTreeMap;

use dropgate_bus::BusError;
use dropgate_records::Origin;
use dropgate_schemas::SchemaId;

use super::Session;
use super::partitions::Hold;

enum Outlook {
    Over,
    /// An answer is on its way, which is no fault.
    Waiting,
    Fault(String),
}

impl Session<'_> {
    pub(super) fn hold(&mut self, partition: i32, hold: Hold) -> Result<(), BusError> {
        if !self.partitions.hold(partition, hold) {
            return Ok(());
        }
        self.turns.forget(partition);
        self.member.hold(partition)
    }

    /// Holds the partitions that have nowhere to go, resumes those that can go on, and reports on all.
    pub(super) fn review_holds(&mut self) -> Result<(), BusError> {
        let mut lag = BTreeMap::new();
        let mut held = self.memory.fetch_errors.clone();
        for partition in self.partitions.assigned() {
            let obstacle = self.replaced_topic.clone().or_else(|| self.topology.obstacle(&self.lane.route, partition));
            let outlook = match obstacle {
                Some(cause) => self.hold(partition, Hold::Topics).map(|()| Outlook::Fault(cause))?,
                None => self.outlook(partition),
            };
            match outlook {
                Outlook::Over => {
                    let next = self.partitions.release(partition);
                    self.member.resume(partition, next)?;
                }
                Outlook::Fault(cause) => drop(held.insert(partition, cause)),
                Outlook::Waiting => {}
            }
            lag.insert(partition, self.partitions.lag(partition, self.member.known_end(partition)));
        }
        let (mut report, route) = (self.pulse.report.lock(), self.lane.route.name.as_str());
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

    /// The topics must be in order.
    fn outlook(&mut self, partition: i32) -> Outlook {
        let ledger = &self.lane.ledger;
        match self.partitions.held_by(partition) {
            None if self.turns.take_resumable(partition) => Outlook::Over,
            None | Some(Hold::Fetch) => Outlook::Waiting,
            Some(Hold::Topics) => Outlook::Over,
            Some(Hold::Schema { id, offset }) => self.schema_outlook(partition, offset, id),
            Some(Hold::Ledger(read)) if ledger.is_done(read) => Outlook::Over,
            Some(Hold::Ledger(_)) => ledger.failure().map_or(Outlook::Waiting, Outlook::Fault),
            Some(Hold::Verdicts(needed)) if self.topology.lacks_verdicts_leader(needed) => {
                Outlook::Fault(format!("{}/{needed} has no leader", self.lane.route.verdicts))
            }
            Some(Hold::Verdicts(_)) => Outlook::Over,
        }
    }

    fn schema_outlook(&self, partition: i32, offset: i64, id: SchemaId) -> Outlook {
        let Some(lookup) = self.memory.admissions.pending(id) else { return Outlook::Over };
        let Some(cause) = lookup else { return Outlook::Waiting };
        let route = &self.lane.route;
        if route.observes {
            return Outlook::Fault(cause.into());
        }
        if self.who_set_aside(partition, offset, id).is_some() {
            return Outlook::Over;
        }
        self.lane.ledger.poll();
        let origin = Origin { topic: route.staging.clone(), partition, offset };
        let command = format!("dropgate dlq set-aside {origin} --route {} --why TEXT", route.name);
        Outlook::Fault(format!("{cause}. If the record is at fault and not the registry, run: {command}"))
    }

    /// It counts only while the registry fails to answer for the id.
    pub(super) fn who_set_aside(&self, partition: i32, offset: i64, id: SchemaId) -> Option<String> {
        self.memory.admissions.pending(id)??;
        self.lane.ledger.who_set_aside(self.topology.ids.staging, partition, offset, id)
    }
}
