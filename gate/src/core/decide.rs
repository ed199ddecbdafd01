//! The decision on one record.

use dropgate_records::{Admission, Judgment, Lineage, Origin, RecordView};
use dropgate_schemas::{Code, SchemaId, Sensitive, Verdict, Violation};

use super::budgets::Charges;
use super::keys::{KeyCheck, KeyOutcome, KeyWait};
use super::ledger::Ledger;
use super::lineage::proven_lineage;
use super::partitions::{Hold, Partition};
use super::reads::{Coverage, ReadNumber};
use super::resolver::{SchemaResolver, Unresolved};
use super::state::WorkerState;
use super::topology::Topology;

pub(super) struct Decision {
    /// The contract's index in its route.
    pub contract: Option<usize>,
    pub verdict: Verdict,
    /// Whether the dead letter goes without the record.
    pub is_truncated: bool,
    /// The JSON form of an accepted `door_refusal`, for the metrics.
    pub door_refusal: Option<String>,
    /// The history of a record that an operator has replayed.
    pub lineage: Option<Box<Lineage>>,
    pub key: KeyOutcome,
    pub charges: Option<Box<Charges>>,
}

impl Decision {
    /// The origin of the drop that this one repeats.
    #[inline]
    pub fn duplicate_of(&self) -> Option<&Origin> {
        if let KeyOutcome::Duplicate(first) = &self.key { Some(first) } else { None }
    }
}

/// The reason why there is no decision yet.
pub(super) enum Undecided {
    /// The registry has not been asked for this id. Its answer may come in time to spare a hold.
    NeedsLookup(SchemaId),
    /// The contracts topic is about to be read, which may also end in time.
    NeedsContracts,
    /// This wait too may end in time to spare a hold.
    AwaitsKeys(KeyWait),
    Hold(Hold),
}

#[inline]
pub(super) fn decide(
    record: &impl RecordView,
    partition: &mut Partition,
    state: &mut WorkerState,
) -> Result<Decision, Undecided> {
    if let Some(verdicts) = state.topology.leaderless_verdicts_partition(record) {
        return Err(Undecided::Hold(Hold::Verdicts(verdicts)));
    }
    let lineage = proven_lineage(record, partition, state).map_err(Undecided::Hold)?;
    let WorkerState { snapshot, judge, resolver, ledger, topology, now, .. } = state;
    let admit = |id| {
        let known = resolver.cached(id, record).or_else(|| resolver.resolve_in_lock(id, snapshot, now.instant));
        known.map_or_else(|| admit_without_schema(id, record, resolver, ledger, topology), Ok)
    };
    let Judgment { contract, mut verdict, datum } =
        snapshot.contracts.judge(judge, record, record.timestamp(), admit)?;
    if contract.is_none() {
        await_other_gates_contracts(record, &verdict, partition, state)?;
    }
    let passed_contract = contract.filter(|_| verdict.passed());
    let mut key = KeyOutcome::None;
    if let Some(index) = contract
        && record.is_idempotent()
    {
        key = check_key(record, datum, index, &mut verdict, state)?;
    }
    let mut charges = None;
    if let Some(index) = passed_contract {
        if let Some(weight) = state.names.sampler.next_weight() {
            count_names(datum, index, weight, state);
        }
        if !state.budgets.is_empty()
            && verdict.passed()
            && lineage.is_none()
            && !matches!(key, KeyOutcome::Duplicate(_))
        {
            charges = check_budgets(record, datum, index, &mut verdict, state);
        }
    }
    let WorkerState { snapshot, judge, .. } = state;
    let mut door_refusal = None;
    if let Some(contract) = contract.map(|index| snapshot.contracts.get(index))
        && contract.name == "door_refusal"
        && verdict.passed()
    {
        door_refusal = judge.to_json(&contract.schema, datum, Sensitive::Mask).ok();
    }
    Ok(Decision { contract, verdict, is_truncated: record.has_too_many_headers(), door_refusal, lineage, key, charges })
}

/// Another gate may have published the record's contract a moment ago, so its id is refused only after a fresh look.
#[cold]
fn await_other_gates_contracts(
    record: &impl RecordView,
    verdict: &Verdict,
    partition: &mut Partition,
    state: &mut WorkerState,
) -> Result<(), Undecided> {
    let code = verdict.violations.first().map(|violation| violation.code);
    if !matches!(code, Some(Code::UnknownSchema | Code::SchemaNotAdmitted)) {
        return Ok(());
    }
    match state.contracts_reads.cover(&mut partition.contracts_read, record.offset(), partition.end) {
        Coverage::Requested(_) => Err(Undecided::NeedsContracts),
        Coverage::UnderWay(read) => Err(Undecided::Hold(Hold::Contracts(read))),
        // The new contracts are taken up after this transaction.
        Coverage::Finished if state.next_project.is_some() => {
            Err(Undecided::Hold(Hold::Contracts(ReadNumber::default())))
        }
        Coverage::Finished => Ok(()),
    }
}

/// The judge must just have passed this record.
#[inline(never)]
fn count_names(datum: &[u8], contract: usize, weight: u64, state: &mut WorkerState) {
    let WorkerState { snapshot, judge, names, .. } = state;
    let drop = judge.last_decoded(snapshot.contracts.get(contract), datum);
    names.add(drop, &snapshot.stamp_fields[contract].names, weight);
}

/// Refuses the record if it is over a budget. The judge must just have passed it.
#[inline(never)]
fn check_budgets(
    record: &impl RecordView,
    datum: &[u8],
    contract: usize,
    verdict: &mut Verdict,
    state: &mut WorkerState,
) -> Option<Box<Charges>> {
    let WorkerState { snapshot, judge, budgets, .. } = state;
    let drop = judge.last_decoded(snapshot.contracts.get(contract), datum);
    let values = snapshot.stamp_fields[contract].budgets.iter().map(|field| field.as_ref()?.read(drop));
    match budgets.check(record, values) {
        Ok(charges) => Some(charges.into()),
        Err(violation) => {
            *verdict = Verdict::refused(vec![violation]);
            None
        }
    }
}

/// The judge must just have given `verdict` for this record.
fn check_key(
    record: &impl RecordView,
    datum: &[u8],
    contract: usize,
    verdict: &mut Verdict,
    state: &mut WorkerState,
) -> Result<KeyOutcome, Undecided> {
    let WorkerState { snapshot, judge, keys, topology, now, .. } = state;
    let contract = snapshot.contracts.get(contract);
    let Some(keys_topic) = topology.keys() else {
        return Ok(KeyOutcome::None);
    };
    if !keys_topic.has_leader {
        return Err(Undecided::Hold(Hold::KeysLeader));
    }
    let drop = if verdict.passed() {
        judge.last_decoded(contract, datum)
    } else {
        let Ok(drop) = judge.decode(&contract.schema, datum) else { return Ok(KeyOutcome::None) };
        drop
    };
    let check = KeyCheck { keys, route: &snapshot.route, staging: &snapshot.staging, topology, now: *now };
    check.check(record, contract, drop, verdict).map_err(Undecided::AwaitsKeys)
}

/// A refusal, if the registry fails to answer for the id and an operator has set the record aside.
#[cold]
fn admit_without_schema(
    id: SchemaId,
    record: &impl RecordView,
    resolver: &SchemaResolver,
    ledger: &Ledger,
    topology: &Topology,
) -> Result<Admission, Undecided> {
    let offset = record.offset();
    let operator = match resolver.unresolved(id) {
        None => return Err(Undecided::NeedsLookup(id)),
        Some(Unresolved::Waiting) => None,
        Some(Unresolved::Failing(_)) => ledger.who_set_aside(topology.ids.staging, record.partition(), offset, id),
    };
    let operator = operator.ok_or(Undecided::Hold(Hold::Schema { id, offset }))?;
    let message =
        format!("needs a registered schema; the registry gave no answer for {id}, and {operator} set it aside");
    Ok(Admission::refused(Violation::new(Code::UnknownSchema, "", message)))
}
