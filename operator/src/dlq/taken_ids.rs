//! The `drop_id`s of a replay's letters that other drops hold. The judge alone cannot tell that. It does no I/O.

use std::hash::{BuildHasher, RandomState};

use dropgate_consumer::recent::Identity;
use foldhash::HashSet;

use super::unsendable::{Attempt, Unsendable};
use crate::decoder::Fingerprint;

#[derive(Default)]
pub(super) struct TakenIds {
    /// These two hold hashes of a contract and a `drop_id`.
    watched: HashSet<u64>,
    taken: HashSet<u64>,
    accepted: HashSet<Identity>,
    hasher: RandomState,
}

impl TakenIds {
    /// Takes the drop of a keyed letter, whose id is then looked for in the sink.
    pub fn watch(&mut self, drop: &Fingerprint) {
        self.watched.insert(self.id_of(drop));
    }

    /// Takes a drop that is in the sink.
    pub fn add_accepted(&mut self, drop: &Fingerprint) {
        if self.watched.contains(&self.id_of(drop)) {
            self.add_sent(drop);
        }
    }

    /// Takes a keyed drop that this replay sends, and that the gate will accept.
    pub fn add_sent(&mut self, drop: &Fingerprint) {
        self.taken.insert(self.id_of(drop));
        self.accepted.insert(drop.identity());
    }

    /// Fails for a keyed drop whose id is taken, unless it equals the drop that has it: the gate forwards one of those.
    pub fn check(&self, drop: &Fingerprint) -> Attempt<()> {
        if self.taken.contains(&self.id_of(drop)) && !self.accepted.contains(&drop.identity()) {
            return Err(Unsendable::KeyReused);
        }
        Ok(())
    }

    fn id_of(&self, drop: &Fingerprint) -> u64 {
        self.hasher.hash_one((&drop.contract, &drop.drop_id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fingerprint;

    #[test]
    fn an_id_is_taken_by_another_body_in_the_sink_or_earlier_in_the_replay() {
        let mut ids = TakenIds::default();
        ids.watch(&fingerprint("in sink", "a", 1));
        ids.add_accepted(&fingerprint("in sink", "b", 2));
        ids.add_sent(&fingerprint("sent", "a", 2));
        for id in ["in sink", "sent"] {
            assert!(matches!(ids.check(&fingerprint(id, "a", 1)), Err(Unsendable::KeyReused)));
            assert!(ids.check(&fingerprint(id, "a", 2)).is_ok());
        }
        assert!(ids.check(&fingerprint("free", "a", 1)).is_ok());
    }
}
