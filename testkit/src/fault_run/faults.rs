//! Each kind of fault, and the wait until it is over.

use std::time::{Duration, Instant};

use rand::prelude::*;

use super::gates::Gates;
use super::pipeline::{MEMBERS, Pipeline};
use super::traffic::Traffic;
use crate::{Cluster, Relay, Site, drops, wait_for_progress};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    GateKilled,
    GateKilledForGood,
    GateFrozenBriefly,
    GateFrozenUntilReplaced,
    GateLeavesAndAnotherJoins,
    PartitionLeaderLost,
    TransactionCoordinatorLost,
    GroupCoordinatorLost,
    ConnectionsCut,
    RegistryDown,
    PartitionAdded,
    ContractsReloaded,
    VersionRolledOut,
    ReplayKilled,
    StageKilled,
    StageLeavesAndReturns,
    ModelDown,
}

/// How many of each there are among a hundred.
const SHARES: [(Fault, usize); Fault::KINDS] = [
    (Fault::GateKilled, 16),
    (Fault::GateKilledForGood, 3),
    (Fault::GateFrozenBriefly, 7),
    (Fault::GateFrozenUntilReplaced, 3),
    (Fault::GateLeavesAndAnotherJoins, 8),
    (Fault::PartitionLeaderLost, 3),
    (Fault::TransactionCoordinatorLost, 4),
    (Fault::GroupCoordinatorLost, 2),
    (Fault::ConnectionsCut, 14),
    (Fault::RegistryDown, 5),
    (Fault::PartitionAdded, 2),
    (Fault::ContractsReloaded, 6),
    (Fault::VersionRolledOut, 4),
    (Fault::ReplayKilled, 5),
    (Fault::StageKilled, 12),
    (Fault::StageLeavesAndReturns, 3),
    (Fault::ModelDown, 3),
];

impl Fault {
    pub const KINDS: usize = 17;

    pub(super) fn schedule(rng: &mut StdRng, count: usize) -> Vec<Self> {
        let mut first = SHARES.map(|(fault, _)| fault);
        let mut hundred = Vec::from_iter(SHARES.iter().flat_map(|(fault, share)| vec![*fault; *share]));
        first.shuffle(rng);
        hundred.shuffle(rng);
        first.into_iter().chain(hundred.into_iter().cycle()).take(count).collect()
    }
}

pub(super) struct Saboteur<'a, 'g> {
    pub site: &'a Site,
    pub cluster: &'a Cluster,
    pub registry: &'a Relay,
    pub traffic: &'a Traffic<'a>,
    pub pipeline: &'a Pipeline<'a>,
    pub gates: &'a mut Gates<'g>,
    pub rng: StdRng,
}

impl Saboteur<'_, '_> {
    /// Gives the time from the fault's end until all partitions flow. A loss for good ends when it happens.
    pub fn inflict(&mut self, fault: Fault) -> Duration {
        self.pause(300);
        let victim = self.rng.random_range(0..self.gates.running.len());
        let recovery = match fault {
            Fault::GateKilled => {
                self.gates.kill_and_restart(victim);
                self.until_flowing()
            }
            Fault::GateKilledForGood | Fault::GateLeavesAndAnotherJoins => {
                let (_, gate) = self.gates.running.remove(victim);
                if fault == Fault::GateKilledForGood {
                    drop(gate);
                } else {
                    drop(gate.stop());
                }
                let recovery = self.until_flowing();
                self.gates.add();
                recovery
            }
            Fault::GateFrozenBriefly => {
                self.gates.running[victim].1.signal("STOP");
                self.pause(2000);
                self.gates.running[victim].1.signal("CONT");
                self.until_flowing()
            }
            Fault::GateFrozenUntilReplaced => {
                self.site.freeze_in_transaction(&self.gates.running[victim].1);
                let recovery = self.until_flowing();
                self.gates.running[victim].1.signal("CONT");
                recovery
            }
            Fault::PartitionLeaderLost => {
                let role = *["staging", "sink"].choose(&mut self.rng).unwrap();
                self.lose_leader_of(&self.site.topic(role), victim)
            }
            Fault::TransactionCoordinatorLost => self.lose_leader_of("__transaction_state", victim),
            Fault::GroupCoordinatorLost => self.lose_leader_of("__consumer_offsets", victim),
            Fault::ConnectionsCut => self.cut_connections(),
            Fault::RegistryDown => {
                self.registry.cut();
                self.traffic.use_new_schema_id();
                self.gates.iter().for_each(|gate| gate.until_troubled_by("registry"));
                self.registry.mend();
                self.until_flowing()
            }
            Fault::PartitionAdded => {
                self.traffic.add_partition();
                self.until_flowing()
            }
            Fault::ContractsReloaded => self.reload(),
            Fault::VersionRolledOut => self.roll_out_version(),
            Fault::ReplayKilled => {
                self.traffic.kill_replay();
                self.until_flowing()
            }
            Fault::StageKilled => self.pipeline.signal(self.rng.random_range(0..MEMBERS.len()), "KILL"),
            Fault::StageLeavesAndReturns => self.pipeline.signal(self.rng.random_range(0..MEMBERS.len()), "TERM"),
            Fault::ModelDown => self.pipeline.take_model_down(),
        };
        self.gates.until_settled();
        recovery
    }

    fn pause(&mut self, most_millis: u64) {
        std::thread::sleep(Duration::from_millis(self.rng.random_range(0..most_millis)));
    }

    /// Until each partition has committed a record that is staged after now.
    fn until_flowing(&self) -> Duration {
        let began = Instant::now();
        let kafka = &self.site.kafka;
        let staging = self.site.topic("staging");
        let ends = kafka.ends(&staging);
        let committed = kafka.progress(&self.site.group(), &staging);
        let remaining = || committed().iter().zip(&ends).map(|(next, end)| (end + 1 - next).max(0)).sum();
        wait_for_progress("all partitions flow", remaining);
        began.elapsed()
    }

    /// The broker stays away until all flows without it. Half of the time, a gate and a stage are killed too.
    fn lose_leader_of(&mut self, topic: &str, victim: usize) -> Duration {
        let node = self.site.kafka.leader(topic);
        self.cluster.nodes[node].command(if self.rng.random_bool(0.75) { "kill" } else { "stop" });
        if self.rng.random_bool(0.5) {
            self.gates.kill_and_restart(victim);
            self.pipeline.kill(self.rng.random_range(0..MEMBERS.len()));
        }
        let recovery = self.until_flowing();
        self.cluster.restart(node, &self.site.kafka);
        self.until_flowing();
        recovery
    }

    /// To one broker or to all. First the answers are lost, so that commits happen of which no gate is told.
    fn cut_connections(&mut self) -> Duration {
        let relays = &self.cluster.relays;
        let relays = relays.get(self.rng.random_range(0..6)).map_or(&relays[..], std::slice::from_ref);
        relays.iter().for_each(Relay::lose_answers);
        self.pause(500);
        relays.iter().for_each(Relay::cut);
        self.pause(1500);
        relays.iter().for_each(Relay::mend);
        self.until_flowing()
    }

    /// The rule changes, but still parts the good drops from the bad.
    fn reload(&mut self) -> Duration {
        self.site.edit("contracts/step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 1.00");
        for at in 0..self.gates.running.len() {
            self.gates.update_contracts(at);
        }
        self.until_flowing()
    }

    /// A compatible version reaches one gate, then the producer of keyed drops, and then the other gates one by one.
    fn roll_out_version(&mut self) -> Duration {
        let version = self.traffic.version() + 1;
        let first = std::fs::read(self.site.path("contracts/step_drop.v1.avsc")).unwrap();
        self.site
            .write(&format!("contracts/step_drop.v{version}.avsc"), drops::later_version(&first, version).to_string());
        self.site.run(&["schemas", "register"]).lines(0);
        self.gates.update_contracts(0);
        self.traffic.use_version(version);
        for at in 1..self.gates.running.len() {
            std::thread::sleep(Duration::from_secs(1));
            self.pause(1000);
            self.gates.update_contracts(at);
        }
        self.until_flowing()
    }
}
