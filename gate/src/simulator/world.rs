//! One run: the gates, their producers and their operator, in the order of simulated time.

use dropgate_records::RecordView;
use rand::prelude::*;
use rand::rngs::SmallRng;

use super::budget::check_budget;
use super::checks::check_exactly_once;
use super::cluster::{Cluster, Coverage, StagingPartition};
use super::plan::{CALM_AT, Loss, Millis, Plan};
use super::process::{Ended, Process};
use super::traffic;
use super::transactions::GateId;
use crate::StartFrom;

/// The interval of the brokers' timeouts, of the operator's looks, and of the check for the end.
const TICK: Millis = 1000;
const DEADLINE: Millis = CALM_AT + 180_000;
/// Creating a topic again and filling it takes at least this long.
const TOPIC_CREATION: Millis = 300;

enum Gate {
    Running(Box<Process>),
    Down { id: GateId, restarts_at: Millis },
}

impl Gate {
    fn wakes_at(&self) -> Millis {
        match self {
            Self::Running(process) => process.wakes_at(),
            Self::Down { restarts_at, .. } => *restarts_at,
        }
    }
}

struct World {
    cluster: Cluster,
    gates: Vec<Gate>,
    last_id: GateId,
    next_tick: Millis,
    next_burst: Millis,
    loss_at: Option<Millis>,
}

/// Panics if the run breaks a promise.
pub(super) fn run(seed: u64, make_plan: impl FnOnce(&mut SmallRng) -> Plan, is_traced: bool) -> Coverage {
    let mut rng = SmallRng::seed_from_u64(seed);
    let plan = make_plan(&mut rng);
    let loss_at = plan.loss.map(|_| rng.random_range(CALM_AT / 4..CALM_AT));
    let gates = (0..plan.gates).map(|id| Gate::Down { id, restarts_at: rng.random_range(0..2000) }).collect();
    let mut cluster = Cluster::new(plan, rng);
    cluster.is_traced = is_traced;
    cluster.trace(format_args!("{:?}", cluster.plan));
    let mut world = World { last_id: cluster.plan.gates, cluster, gates, next_tick: 0, next_burst: 0, loss_at };
    world.run_until_caught_up();
    check_exactly_once(&mut world.cluster);
    check_budget(&mut world.cluster);
    world.cluster.coverage
}

impl World {
    fn run_until_caught_up(&mut self) {
        loop {
            let (wakes_at, index) = self.gates.iter().map(Gate::wakes_at).zip(0..).min().expect("there is a gate");
            self.cluster.now = wakes_at.min(self.next_tick).min(self.next_burst);
            if self.cluster.now == self.next_tick {
                if self.cluster.now > CALM_AT && self.is_caught_up() {
                    return;
                }
                assert!(self.cluster.now < DEADLINE, "the gates do not catch up");
                self.tick();
            } else if self.cluster.now == self.next_burst {
                self.stage_burst();
            } else {
                self.step_gate(index);
            }
        }
    }

    fn is_caught_up(&self) -> bool {
        let cluster = &self.cluster;
        let transactions = &cluster.transactions;
        let is_well = |gate: &Gate| matches!(gate, Gate::Running(process) if process.status.problem.is_none() && process.status.held.is_empty());
        let is_drained = |(number, log): (i32, &StagingPartition)| {
            let committed = transactions.committed_offsets.get(&number);
            committed.is_some_and(|next| next.offset == log.end && next.note.ids == cluster.topic_ids())
                && transactions.is_settled(number)
        };
        self.gates.iter().all(is_well)
            && (0..).zip(&cluster.staging).all(is_drained)
            && !transactions.logs.keys().any(|log| transactions.has_open(*log))
    }

    fn step_gate(&mut self, index: usize) {
        match &mut self.gates[index] {
            Gate::Down { id, .. } => {
                self.gates[index] = Gate::Running(Process::start(*id, Vec::new(), &mut self.cluster).into());
            }
            Gate::Running(process) => {
                if let Err(Ended) = process.step(&mut self.cluster) {
                    self.take_down(index);
                }
            }
        }
    }

    /// The gate returns later, perhaps under a new id.
    fn take_down(&mut self, index: usize) {
        let cluster = &mut self.cluster;
        let Gate::Running(process) = &self.gates[index] else { return };
        process.stop_heartbeats(cluster);
        let mut id = process.id;
        if cluster.plan.rates.lost_markers == 0.0 && cluster.rng.random_bool(0.3) {
            self.last_id += 1;
            id = self.last_id;
        }
        let max_downtime = if cluster.rng.random_bool(0.8) { 1000 } else { 15_000 };
        self.gates[index] = Gate::Down { id, restarts_at: cluster.now + cluster.rng.random_range(1..max_downtime) };
    }

    fn stage_burst(&mut self) {
        let cluster = &mut self.cluster;
        let records = cluster.rng.random_range(1..12);
        for _ in 0..records {
            let partition = cluster.rng.random_range(0..cluster.staging.len() as i32);
            traffic::stage(cluster, partition);
        }
        cluster.trace(format_args!("{} records are staged", cluster.staged.len()));
        let mean_pause = CALM_AT * records / cluster.plan.records as Millis;
        self.next_burst = cluster.now + cluster.rng.random_range(1..2 * mean_pause);
        if self.next_burst >= CALM_AT {
            self.next_burst = Millis::MAX;
        }
    }

    fn tick(&mut self) {
        self.next_tick += TICK;
        let cluster = &mut self.cluster;
        let now = cluster.now;
        cluster.transactions.expire(now);
        cluster.group.expire(now);
        if cluster.plan.partition_added_at.take_if(|time| *time <= now).is_some() {
            cluster.trace(format_args!("staging gains a partition"));
            cluster.add_partition();
            // The group's leader may miss it.
            if cluster.rng.random() {
                cluster.group.rebalance();
            }
        }
        // The operator answers at the first gate. The others have to notice that.
        if let Gate::Running(process) = &mut self.gates[0]
            && process.is_asking
        {
            process.stop_heartbeats(cluster);
            **process = Process::start(process.id, vec![StartFrom::Resume], cluster);
        }
        if let Some(loss) = cluster.plan.loss
            && self.loss_at.take_if(|time| *time <= now).is_some()
        {
            self.inflict(loss);
        }
    }

    fn inflict(&mut self, loss: Loss) {
        self.cluster.trace(format_args!("the cluster loses: {loss:?}"));
        match loss {
            Loss::Offsets => {
                for index in 0..self.gates.len() {
                    self.take_down(index);
                }
                self.cluster.transactions.expire(Millis::MAX);
                self.cluster.transactions.forget_offsets();
            }
            Loss::Records => {
                let cluster = &mut self.cluster;
                let partition = cluster.rng.random_range(0..cluster.staging.len());
                let log = &mut cluster.staging[partition];
                log.low = cluster.rng.random_range(log.end / 2..=log.end);
                for staged in cluster.staged.iter_mut().filter(|it| it.record.partition() == partition as i32) {
                    staged.is_deleted = staged.record.offset() < log.low;
                }
            }
            Loss::Topic => {
                let cluster = &mut self.cluster;
                cluster.staging_id += 1;
                cluster.staging.fill_with(StagingPartition::default);
                for staged in &mut cluster.staged {
                    staged.is_deleted = true;
                }
                // Kafka deletes a topic's offsets with it, but a gate may commit some again meanwhile.
                if cluster.rng.random() {
                    cluster.transactions.forget_offsets();
                }
                self.next_burst = cluster.now + TOPIC_CREATION;
            }
        }
    }
}
