//! The check of a record's claim to be an operator's replay.

use dropgate_records::{Lineage, Proof, RecordView, header};

use super::partitions::{Hold, Partition};
use super::reads::Coverage;
use super::state::WorkerState;

/// `None` for a record that no operator has replayed, whatever its headers say.
#[inline]
pub(super) fn proven_lineage(
    record: &impl RecordView,
    partition: &mut Partition,
    state: &mut WorkerState,
) -> Result<Option<Box<Lineage>>, Hold> {
    match record.header(header::REPLAY) {
        Some(claim) if is_proven(record, claim, partition, state)? => Ok(record.lineage().map(Box::new)),
        _ => Ok(None),
    }
}

#[cold]
fn is_proven(
    record: &impl RecordView,
    claim: &[u8],
    partition: &mut Partition,
    state: &mut WorkerState,
) -> Result<bool, Hold> {
    let route = &state.settings.route;
    // Only a gate writes to a sink, and it has checked the claim.
    if state.snapshot.project.config.routes.iter().any(|other| !other.observes && other.sink == route.staging) {
        return Ok(true);
    }
    let Some(proof) = record.header(header::PROOF).and_then(Proof::parse).filter(|_| !route.observes) else {
        return Ok(false);
    };
    if let Some(key) = state.ledger.key(&proof.key_id) {
        return Ok(key.has_signed([Some(claim), record.key(), record.value()], &proof));
    }
    // A replay writes its entry before its records, so a later read of the ledger has its key.
    match state.ledger.reads.cover(&mut partition.ledger_read, record.offset(), partition.end) {
        Coverage::Finished => Ok(false),
        Coverage::Requested(read) | Coverage::UnderWay(read) => Err(Hold::Ledger(read)),
    }
}
