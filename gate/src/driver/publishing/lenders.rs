//! The other gates of a route, whose contracts this gate judges by where its own folder has none of that shape.
//!
//! So the verdict on a new version does not depend on which gate has the partition. Nothing here does I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_records::published::{ContractDocument, ContractSet, Fingerprint, Published};
use dropgate_schemas::{Contract, Contracts};

/// The time for which the contracts of a gate that is gone are still judged: it may restart, and drops may be staged.
const LINGER: Duration = Duration::from_mins(5);

struct Lender {
    fingerprint: Fingerprint,
    /// Its live contracts, by shape.
    contracts: BTreeMap<Fingerprint, Arc<ContractDocument>>,
    live_at: Instant,
}

#[derive(Default)]
pub(in crate::driver) struct Lenders(BTreeMap<String, Lender>);

#[derive(Default)]
pub(in crate::driver) struct Loan {
    pub contracts: Contracts,
    /// The sets of which this gate can now judge every live contract.
    pub sets: Vec<Fingerprint>,
}

impl Lenders {
    pub fn update(&mut self, own_id: &str, published: &Published, now: Instant) {
        for gate in published.current_gates().into_iter().filter(|gate| gate.gate != own_id && !gate.stopped) {
            if let Some(known) = self.0.get_mut(&gate.gate).filter(|known| known.fingerprint == gate.set) {
                known.live_at = now;
            } else if let Some(contracts) = published.set(&gate.set).and_then(|set| live_contracts(set, published)) {
                self.0.insert(gate.gate.clone(), Lender { fingerprint: gate.set.clone(), contracts, live_at: now });
            }
        }
        self.0.retain(|_, lender| now - lender.live_at <= LINGER);
    }

    /// The sets that are on offer. While they and the gate's own set stay the same, so does the loan.
    pub fn sets(&self) -> Vec<Fingerprint> {
        self.0.values().map(|lender| lender.fingerprint.clone()).collect()
    }

    /// The contracts that `own` lacks. One that it has retired stays retired.
    pub fn loan(&self, own: &ContractSet) -> Loan {
        let mut contracts = BTreeMap::<&Fingerprint, Arc<Contract>>::new();
        let mut sets = Vec::new();
        for lender in self.0.values() {
            let mut is_whole = true;
            for (shape, document) in lender.contracts.iter().filter(|(shape, _)| own.member(shape).is_none()) {
                match document.contract() {
                    Some(contract) => _ = contracts.insert(shape, contract.clone()),
                    None => is_whole = false,
                }
            }
            if is_whole && !sets.contains(&lender.fingerprint) {
                sets.push(lender.fingerprint.clone());
            }
        }
        Loan { contracts: contracts.into_values().collect(), sets }
    }
}

/// `None` if the topic lacks one of them.
fn live_contracts(set: &ContractSet, published: &Published) -> Option<BTreeMap<Fingerprint, Arc<ContractDocument>>> {
    let live = set.contracts.iter().filter(|member| !member.retired);
    live.map(|member| Some((member.shape.clone(), published.document(&member.document)?.clone()))).collect()
}

#[cfg(test)]
mod tests {
    use dropgate_bus::{Project, Registry};
    use dropgate_config::Config;
    use dropgate_records::OwnedRecord;
    use dropgate_records::published::{Entry, Presence};
    use dropgate_schemas::Lock;

    use super::super::offer::Offer;
    use super::*;

    const OLD: &str = r#"{"type": "record", "name": "Note", "stamped": false, "fields": []}"#;
    const NEW: &str =
        r#"{"type": "record", "name": "Note", "stamped": false, "fields": [{"name": "n", "type": "int"}]}"#;

    fn offer(files: &[(&str, &str)]) -> Offer {
        let contracts = Contracts::from_files(files).unwrap();
        let project = Project::new(Config::default(), &contracts, Registry::BuiltIn(Lock::default())).unwrap();
        let route = project.config.routes[0].clone();
        Offer::new(project.into(), &route, Vec::new(), None)
    }

    fn publish(published: &mut Published, gate: &str, offer: &Offer, stopped: bool) {
        let set = offer.fingerprint.clone();
        let presence = Presence { gate: gate.into(), set, since: 0, borrows: Vec::new(), ids: 0, stopped };
        let mut entries = offer.missing_contracts(published);
        entries.push(Entry::Gate(presence));
        for entry in entries {
            let key = Some(entry.key().into());
            published.apply(&OwnedRecord { key, value: Some(entry.to_value()), ..OwnedRecord::default() });
        }
    }

    fn borrowed(lenders: &Lenders, own: &Offer) -> Vec<String> {
        lenders.loan(&own.set).contracts.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_version_is_borrowed_while_another_gate_has_it_and_for_a_while_after_that_gate_has_gone() {
        let behind = offer(&[("note.v1.avsc", OLD)]);
        let ahead = offer(&[("note.v1.avsc", OLD), ("note.v2.avsc", NEW)]);
        let mut published = Published::default();
        let mut lenders = Lenders::default();
        let start = Instant::now();
        publish(&mut published, "own", &behind, false);
        publish(&mut published, "other", &ahead, false);
        lenders.update("own", &published, start);
        assert_eq!(borrowed(&lenders, &behind), ["note.v2"]);
        assert_eq!(lenders.loan(&behind.set).sets, std::slice::from_ref(&ahead.fingerprint));

        publish(&mut published, "other", &ahead, true);
        lenders.update("own", &published, start + LINGER);
        assert_eq!(borrowed(&lenders, &behind), ["note.v2"]);
        lenders.update("own", &published, start + 2 * LINGER);
        assert!(borrowed(&lenders, &behind).is_empty());
    }

    #[test]
    fn nothing_is_borrowed_that_the_lender_has_withdrawn_or_the_borrower_has_retired() {
        let behind = offer(&[("note.v1.avsc", OLD)]);
        let ahead = offer(&[("note.v1.avsc", OLD), ("note.v2.avsc", NEW)]);
        let retired = NEW.replace(r#""stamped""#, r#""retired": true, "stamped""#);
        let mut published = Published::default();
        let mut lenders = Lenders::default();
        publish(&mut published, "other", &ahead, false);
        lenders.update("own", &published, Instant::now());
        assert!(borrowed(&lenders, &offer(&[("note.v1.avsc", OLD), ("note.v2.avsc", &retired)])).is_empty());

        publish(&mut published, "other", &behind, false);
        lenders.update("own", &published, Instant::now());
        assert!(borrowed(&lenders, &behind).is_empty());
    }
}
