//! Whether a record's claim to be a replay is true.

use dropgate_bus::Record;
use dropgate_records::RecordView;
use dropgate_records::{Lineage, Proof, header};

use super::Session;
use super::partitions::Hold;

impl Session<'_> {
    /// `None` for a record that no operator has replayed, whatever its headers say.
    #[inline]
    pub(super) fn proven_lineage(&mut self, record: &Record) -> Result<Option<Box<Lineage>>, Hold> {
        let Some(claim) = record.header(header::REPLAY) else { return Ok(None) };
        let is_true = self.is_true(record, claim)?;
        Ok(record.lineage().filter(|_| is_true).map(Box::new))
    }

    #[cold]
    fn is_true(&mut self, record: &Record, claim: &[u8]) -> Result<bool, Hold> {
        let lane = self.lane;
        // Only a gate writes to a sink, and it has checked the claim.
        if lane.shared.config.routes.iter().any(|other| !other.observes && other.sink == lane.route.staging) {
            return Ok(true);
        }
        let Some(proof) = record.header(header::PROOF).and_then(Proof::parse).filter(|_| !lane.route.observes) else {
            return Ok(false);
        };
        let partition = record.partition();
        let read = self.ledger_reads.get(&partition).filter(|(_, end)| record.offset() < *end).map(|(read, _)| *read);
        let is_up_to_date = read.is_some_and(|read| lane.ledger.is_done(read));
        if let Some(key) = lane.ledger.key(&proof.key_id) {
            return Ok(key.has_signed([Some(claim), record.key(), record.value()], &proof));
        }
        if is_up_to_date {
            return Ok(false);
        }
        Err(Hold::Ledger(read.unwrap_or_else(|| {
            // A replay writes its entry before its records, so one read answers for all that is staged by now.
            let end = self.member.known_end(partition).unwrap_or(0).max(record.offset() + 1);
            let read = lane.ledger.request();
            self.ledger_reads.insert(partition, (read, end));
            read
        })))
    }
}
