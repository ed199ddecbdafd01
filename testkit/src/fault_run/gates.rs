//! The gates that are running.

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
        self.running.push((id.clone(), self.site.start_gate(&id, &[])));
    }

    pub fn kill_and_restart(&mut self, at: usize) {
        let (id, gate) = self.running.remove(at);
        drop(gate);
        self.running.push((id.clone(), self.site.start_gate(&id, &[])));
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
