//! One seeded run: faults, a quiet time in which all must finish, and the same again for a replay of the letters.

use std::time::Duration;

use dropgate_schemas::Code;
use rand::prelude::*;

use super::checks;
use super::cluster::{Cluster, Nature, SimDrop};
use super::coverage::Coverage;
use super::member::Member;
use crate::stage::core::{Bounds, Settings, Time};

const STEP: Duration = Duration::from_millis(5);
const FAULTY_TIME: Duration = Duration::from_secs(3);
const QUIET_TIME: Duration = Duration::from_secs(300);
const OUTAGE_TIME: Duration = Duration::from_secs(4);

pub struct World {
    rng: StdRng,
    now: Time,
    settings: Settings,
    bounds: Bounds,
    cluster: Cluster,
    members: Vec<Member>,
    /// By partition: the member that has it in this generation.
    owners: Vec<usize>,
    model_down_until: Time,
}

impl World {
    pub fn new(seed: u64) -> Self {
        use Nature::*;
        let mut rng = StdRng::seed_from_u64(seed);
        let has_outage = seed.is_multiple_of(4);
        let natures = [
            (Good, 400),
            (Retry, 15),
            (OtherContract, 40),
            (FailsOnce, 6),
            (DefersOnce, 6),
            (Unreadable, 2),
            (Throws, 2),
            (Hangs, 1),
            (EndsProcess, 1),
        ];
        // Only several keys can show an outage.
        let keys = if has_outage { 1000 } else { *[1, 5, 1000].choose(&mut rng).unwrap() };
        let partitions = rng.random_range(1..4);
        let settings = Settings {
            concurrency: *[1, 4, 50].choose(&mut rng).unwrap(),
            timeout: Duration::from_millis(400),
            backoff: Duration::from_millis(300),
            ..Settings::default()
        };
        let tight = Bounds { ready_drops: 10, held_bytes: 60_000, output_bytes: 1000, pending_digits: 10 };
        let bounds = if rng.random() { tight } else { Bounds::default() };
        Self {
            cluster: Cluster::new(&mut rng, partitions, keys, &natures),
            members: (0..rng.random_range(1..4)).map(|_| Member::new(settings, bounds)).collect(),
            owners: vec![0; partitions as usize],
            model_down_until: if has_outage { OUTAGE_TIME } else { Time::ZERO },
            now: Time::ZERO,
            rng,
            settings,
            bounds,
        }
    }

    pub fn run(mut self, seen: &mut Coverage) -> Result<(), String> {
        seen.outages += usize::from(!self.model_down_until.is_zero());
        self.run_until_finished(seen)?;
        checks::check(&self.cluster, false)?;

        let letters = &self.cluster.letters;
        seen.crash_letters += letters.iter().filter(|(_, code)| *code == Code::HandlerCrashed).count();
        seen.replays += letters.len();
        let mended = letters.iter().map(|(drop, _)| SimDrop { nature: Nature::Good, is_replay: true, ..*drop });
        self.cluster.requeued = mended.collect();
        self.run_until_finished(seen)?;
        checks::check(&self.cluster, true)
    }

    fn run_until_finished(&mut self, seen: &mut Coverage) -> Result<(), String> {
        let quiet_from = self.now + FAULTY_TIME;
        while !checks::is_finished(&self.cluster) {
            if self.now > quiet_from + QUIET_TIME {
                return Err(format!("it does not finish: {:?}", self.cluster.offsets));
            }
            self.now += STEP;
            let has_faults = self.now < quiet_from;
            if has_faults {
                self.inject_fault(seen);
            }
            for index in 0..self.members.len() {
                self.step(index, has_faults, seen);
            }
        }
        Ok(())
    }

    fn inject_fault(&mut self, seen: &mut Coverage) {
        let victim = self.rng.random_range(0..self.members.len());
        match self.rng.random_range(0..400) {
            0 => {
                seen.kills += 1;
                self.restart(victim);
            }
            1 | 2 => self.rebalance(None),
            // It was frozen, so it goes on as if it still had its partitions.
            3 => self.rebalance(Some(victim)),
            4 => self.members[victim].lose_session(),
            _ => {}
        }
    }

    /// A static member gets its partitions back without a rebalance.
    fn restart(&mut self, index: usize) {
        self.members[index] = Member::new(self.settings, self.bounds);
    }

    fn rebalance(&mut self, unaware: Option<usize>) {
        for (_, member) in self.members.iter_mut().enumerate().filter(|(index, _)| Some(*index) != unaware) {
            member.release(&mut self.cluster, self.now);
        }
        self.cluster.generation += 1;
        for owner in &mut self.owners {
            *owner = self.rng.random_range(0..self.members.len());
        }
    }

    fn step(&mut self, index: usize, has_faults: bool, seen: &mut Coverage) {
        let member = &mut self.members[index];
        if member.generation.is_some_and(|own| own != self.cluster.generation) && self.rng.random_ratio(1, 60) {
            member.lose_session();
        }
        if member.generation.is_none() && self.rng.random_ratio(1, 5) {
            let own = (0..).zip(&self.owners).filter(|(_, owner)| **owner == index).map(|(partition, _)| partition);
            member.assign(&self.cluster, &Vec::from_iter(own));
        }
        member.drive(&mut self.cluster, &mut self.rng, has_faults, self.now, seen);
        if member.handle(&mut self.rng, self.now < self.model_down_until, self.now).is_err() {
            self.restart(index);
        }
    }
}
