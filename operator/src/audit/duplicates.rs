//! Tells the retries that the gate did not forward from the records that are lost.
//!
//! A duplicate leaves no trace. It is a staged record with the header `dropgate.idempotent` and no copy, whose
//! contract, `drop_id` and body the sink holds under another origin.

use std::collections::BTreeMap;
use std::time::Duration;

use dropgate_bus::Extent;
use dropgate_config::Route;
use dropgate_consumer::recent::Identity;
use dropgate_records::RecordView;
use foldhash::HashSet;

use super::report::Explanation;
use super::snapshot::Entry;
use crate::AdminError;
use crate::context::RouteContext;
use crate::decoder::Decoder;

/// The most records that one read of the sink looks for, which bounds the memory.
const MAX_CANDIDATES: usize = 1_000_000;

/// A keyed record that has no copy.
struct Candidate {
    entry: Entry,
    identity: Identity,
    staged_at: i64,
}

/// The time of the first record that can be seen in each partition whose earlier records cannot.
#[derive(Default)]
pub(super) struct Horizon {
    first_times: BTreeMap<i32, i64>,
}

impl Horizon {
    pub fn new(cut_partitions: impl Iterator<Item = i32>) -> Self {
        Self { first_times: cut_partitions.map(|partition| (partition, i64::MAX)).collect() }
    }

    fn of_trimmed(stored: &Extent) -> Self {
        Self::new(stored.iter().filter(|(_, offsets)| offsets.start > 0).map(|(partition, _)| *partition))
    }

    pub fn add(&mut self, record: &impl RecordView) {
        if let Some(first) = self.first_times.get_mut(&record.partition())
            && *first == i64::MAX
        {
            *first = record.timestamp();
        }
    }

    /// Whether a record that cannot be seen may have come within `key_window` before `staged_at`.
    pub fn may_hide_first(&self, staged_at: i64, key_window: Duration) -> bool {
        let window_start = staged_at.saturating_sub(key_window.as_millis() as i64);
        self.first_times.values().any(|first| window_start <= *first)
    }
}

pub(super) struct DuplicateSearch<'a> {
    context: &'a RouteContext,
    lane: &'a Route,
    decoder: Decoder,
    candidates: Vec<Candidate>,
}

impl<'a> DuplicateSearch<'a> {
    pub fn new(context: &'a RouteContext, lane: &'a Route) -> Self {
        Self { context, lane, decoder: context.decoder(), candidates: Vec::new() }
    }

    /// Takes a keyed record that has no copy. `explain` is called for it now, later, or never if it is lost.
    pub fn add(
        &mut self,
        entry: Entry,
        record: &impl RecordView,
        mut explain: impl FnMut(Entry, Explanation),
    ) -> Result<(), AdminError> {
        match self.decoder.fingerprint(record)? {
            Some(drop) => {
                self.candidates.push(Candidate { entry, identity: drop.identity(), staged_at: record.timestamp() });
            }
            None if self.decoder.is_foreign(record)? => explain(entry, Explanation::Unverifiable),
            None => {}
        }
        if self.candidates.len() == MAX_CANDIDATES { self.search_sink(explain) } else { Ok(()) }
    }

    /// Looks for the candidates so far in the whole sink, whatever part of staging the audit covers.
    pub fn search_sink(&mut self, mut explain: impl FnMut(Entry, Explanation)) -> Result<(), AdminError> {
        if self.candidates.is_empty() {
            return Ok(());
        }
        let mut unseen: HashSet<Identity> = self.candidates.iter().map(|candidate| candidate.identity).collect();
        let mut sink = self.context.read(&self.lane.sink)?;
        let mut horizon = Horizon::of_trimmed(&sink.scan.stored);
        while !unseen.is_empty()
            && let Some(record) = sink.next()?
        {
            horizon.add(&record);
            if record.origin().is_some()
                && let Some(drop) = self.decoder.fingerprint(&record)?
            {
                unseen.remove(&drop.identity());
            }
        }
        for candidate in self.candidates.drain(..) {
            if !unseen.contains(&candidate.identity) {
                explain(candidate.entry, Explanation::Duplicate);
            } else if horizon.may_hide_first(candidate.staged_at, self.lane.key_window) {
                explain(candidate.entry, Explanation::Unverifiable);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::OwnedRecord;

    use super::*;

    #[test]
    fn a_first_copy_may_be_hidden_only_within_the_key_window_of_a_trimmed_partitions_start() {
        let window = Duration::from_millis(100);
        assert!(!Horizon::of_trimmed(&[(0, 0..9)].into()).may_hide_first(0, window));

        let mut horizon = Horizon::of_trimmed(&[(0, 0..9), (1, 4..9)].into());
        assert!(horizon.may_hide_first(9000, window), "no record says when the partition's others were deleted");
        for (partition, timestamp) in [(0, 5000), (1, 1000), (1, 2000)] {
            horizon.add(&OwnedRecord { partition, timestamp, ..OwnedRecord::default() });
        }
        assert_eq!([1100, 1101].map(|staged_at| horizon.may_hide_first(staged_at, window)), [true, false]);
    }
}
