//! The gates that are running.

use std::process::Command;

use crate::{Service, Site, wait_until};

pub(super) struct Gates<'a> {
    site: &'a Site,
    pub running: Vec<(String, Service)>,
    started: usize,
}

impl<'a> Gates<'a> {
    pub fn start(site: &'a Site) -> Self {
        let mut gates = Self { site, running: Vec::new(), started: 0 };
        (0..3).for_each(|_| gates.add());
        gates.until_settled();
        gates
    }

    /// A gate with an id that none has had.
    pub fn add(&mut self) {
        self.started += 1;
        let id = format!("gate-{}", self.started);
        self.copy_contracts(&id);
        self.start_as(id);
    }

    /// Each gate has a contracts folder of its own, so that a change can reach them one by one.
    fn start_as(&mut self, id: String) {
        let gate = self.site.start_gate(&id, &["--contracts", &id]);
        self.running.push((id, gate));
    }

    fn copy_contracts(&self, id: &str) {
        let mut copy = Command::new("cp");
        assert!(copy.args(["-rT", "contracts", id]).current_dir(self.site.path("")).status().unwrap().success());
    }

    /// Gives one gate the site's contracts, and waits until it has taken them up.
    pub fn update_contracts(&self, at: usize) {
        let (id, gate) = &self.running[at];
        let hash = || gate.json("/healthz")["contracts"]["hash"].take();
        let before = hash();
        self.copy_contracts(id);
        gate.signal("HUP");
        wait_until("the contracts are reloaded", || hash() != before);
    }

    pub fn kill_and_restart(&mut self, at: usize) {
        let (id, gate) = self.running.remove(at);
        drop(gate);
        self.start_as(id);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Service> {
        self.running.iter().map(|(_, gate)| gate)
    }

    /// Until each is ready, and has its share of the partitions.
    pub fn until_settled(&self) {
        self.iter().for_each(Service::until_ready);
        let partitions = self.site.kafka.partitions(&self.site.topic("staging"));
        wait_until("the gates share the partitions", || {
            let shares = Vec::from_iter(self.iter().map(Service::partitions));
            let mut all = shares.concat();
            all.sort();
            shares.iter().all(|share| !share.is_empty()) && all.into_iter().eq(0..partitions)
        });
    }
}
