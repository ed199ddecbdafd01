//! The open letters, counted in blocks of offsets, so that an update reads only the blocks that have changed.
//!
//! It does no I/O.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::Extent;
use dropgate_records::{Origin, RecordView};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::ledger::Ledger;
use super::letter::Letter;
use super::superseded::Superseded;
use super::{Agent, Filter, KindCounts, RefusalKind, State};

const OFFSETS_PER_BLOCK: i64 = 4096;
/// Agent names are untrusted. Past this number of kinds, a new one is counted without its agent.
const MAX_KINDS: usize = 50_000;

/// An index into [`OpenLetterCounts::kinds`].
type KindId = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BlockId {
    partition: i32,
    number: i64,
}

impl BlockId {
    fn containing(partition: i32, offset: i64) -> Self {
        Self { partition, number: offset.div_euclid(OFFSETS_PER_BLOCK) }
    }
}

/// The lowest and the highest offset among a block's ids in one staging partition.
struct IdSpan {
    topic: String,
    partition: i32,
    offsets: RangeInclusive<i64>,
}

impl IdSpan {
    fn is_partition_of(&self, id: &Origin) -> bool {
        self.topic == id.topic && self.partition == id.partition
    }
}

#[derive(Default)]
struct Block {
    /// The offsets that were read.
    covered: Range<i64>,
    /// The number of its letters that were known to be superseded.
    superseded: usize,
    /// The number of open letters of each kind.
    open: HashMap<KindId, u32>,
    /// These two cover closed letters too.
    ids: Vec<IdSpan>,
    staged: Option<RangeInclusive<DateTime<Utc>>>,
}

impl Block {
    fn widen_spans(&mut self, id: &Origin, staged_at: DateTime<Utc>) {
        fn widen<T: Ord + Copy>(span: &mut RangeInclusive<T>, point: T) {
            *span = point.min(*span.start())..=point.max(*span.end());
        }
        widen(self.staged.get_or_insert(staged_at..=staged_at), staged_at);
        match self.ids.iter_mut().find(|span| span.is_partition_of(id)) {
            Some(span) => widen(&mut span.offsets, id.offset),
            None => self.ids.push(IdSpan {
                topic: id.topic.clone(),
                partition: id.partition,
                offsets: id.offset..=id.offset,
            }),
        }
    }

    /// Whether an entry of the ledger, from `first_entry` on, may have closed or reopened one of its letters.
    fn may_be_named_in(&self, ledger: &Ledger, first_entry: usize) -> bool {
        self.ids.iter().any(|span| ledger.closes_any(&span.topic, span.partition, &span.offsets, first_entry))
    }

    fn may_have_id(&self, id: &Origin) -> bool {
        self.ids.iter().any(|span| span.is_partition_of(id) && span.offsets.contains(&id.offset))
    }
}

#[derive(Clone, Default)]
pub(super) struct OpenLetterCounts {
    blocks: BTreeMap<BlockId, Arc<Block>>,
    kinds: Arc<IndexSet<Arc<RefusalKind>, foldhash::fast::RandomState>>,
    /// The sum of all blocks.
    pub open: Arc<KindCounts>,
    /// The number of ledger entries that the counts reflect.
    ledger_entries: usize,
    /// The contracts decide a letter's contract and agent, so the counts hold only for those with this hash.
    pub(super) contracts_hash: String,
}

impl OpenLetterCounts {
    pub(super) fn new(contracts_hash: String) -> Self {
        Self { contracts_hash, ..Self::default() }
    }

    /// Starts an update to a topic that holds `stored`. It keeps the blocks that are still right.
    pub(super) fn recount(&self, stored: &Extent, ledger: &Ledger, superseded: &Superseded) -> Recount {
        let counts = Self { blocks: BTreeMap::new(), ledger_entries: ledger.len(), ..self.clone() };
        let mut recount = Recount { counts, stale: BTreeMap::new(), earlier_blocks: self.blocks.len() };
        let is_unaffected = |block: &Block| {
            ledger.len() == self.ledger_entries
                || ledger.len() > self.ledger_entries && !block.may_be_named_in(ledger, self.ledger_entries)
        };
        for (&partition, stored) in stored {
            let mut start = stored.start;
            while start < stored.end {
                let id = BlockId::containing(partition, start);
                let covered = start..stored.end.min((id.number + 1) * OFFSETS_PER_BLOCK);
                start = covered.end;
                let superseded = superseded.count_within(partition, &covered);
                if let Some(block) = self.blocks.get(&id)
                    && block.covered == covered
                    && block.superseded == superseded
                    && is_unaffected(block)
                {
                    recount.counts.blocks.insert(id, block.clone());
                } else {
                    recount.stale.insert(id, Block { covered, superseded, ..Block::default() });
                }
            }
        }
        recount
    }

    /// The offsets to search for a letter: all from the first block that may have it. `None` if no block may.
    pub(super) fn offsets_of(&self, id: &Origin) -> Option<Extent> {
        let mut offsets = Extent::new();
        for (block_id, block) in self.blocks.iter().filter(|(_, block)| block.may_have_id(id)) {
            offsets.entry(block_id.partition).or_insert(block.covered.start..i64::MAX);
        }
        Some(offsets).filter(|offsets| !offsets.is_empty())
    }

    fn intern(&mut self, mut kind: RefusalKind) -> KindId {
        if self.kinds.len() >= MAX_KINDS && kind.agent != Agent::Missing && !self.kinds.contains(&kind) {
            kind.agent = Agent::Uncounted;
        }
        self.kinds.get_index_of(&kind).unwrap_or_else(|| Arc::make_mut(&mut self.kinds).insert_full(kind.into()).0)
            as KindId
    }

    /// The test of whether a search for `filter` can skip a block. Outdated counts are still right in that.
    pub(super) fn skipping<'a>(&'a self, filter: &'a Filter, ledger: &'a Ledger) -> Skipping<'a> {
        let may_match = self.kinds.iter().map(|kind| filter.may_match(kind)).collect();
        Skipping { counts: self, filter, ledger, may_match }
    }
}

pub(super) struct Skipping<'a> {
    counts: &'a OpenLetterCounts,
    filter: &'a Filter,
    ledger: &'a Ledger,
    /// By kind.
    may_match: Vec<bool>,
}

impl Skipping<'_> {
    /// Lowers `end` past the blocks that surely hold nothing for the filter.
    pub fn skip_back(&self, partition: i32, mut end: i64) -> i64 {
        while let Some(block) = self.counts.blocks.get(&BlockId::containing(partition, end - 1))
            && block.covered.contains(&(end - 1))
            && !self.may_match(block)
        {
            end = block.covered.start;
        }
        end
    }

    fn may_match(&self, block: &Block) -> bool {
        let Self { counts, filter, ledger, .. } = self;
        let overlaps_period = block.staged.as_ref().is_some_and(|staged| {
            filter.since.is_none_or(|since| since <= *staged.end())
                && filter.until.is_none_or(|until| *staged.start() < until)
        });
        if !overlaps_period || !filter.ids.is_empty() && !filter.ids.iter().any(|id| block.may_have_id(id)) {
            return false;
        }
        if ledger.last_reopening >= Some(counts.ledger_entries) && block.may_be_named_in(ledger, counts.ledger_entries)
        {
            return true;
        }
        let wants_superseded = filter.allows_state(State::Superseded);
        if wants_superseded && block.superseded > 0 {
            return true;
        }
        // A letter that was counted as open may have been superseded since.
        let may_match_open = (filter.allows_state(State::Open) || wants_superseded)
            && block.open.keys().any(|kind| self.may_match[*kind as usize]);
        let wants_closed = filter.allows_state(State::Replayed) || filter.allows_state(State::Discarded);
        may_match_open || wants_closed && block.may_be_named_in(ledger, 0)
    }
}

/// An update of the counts that is under way.
pub(super) struct Recount {
    counts: OpenLetterCounts,
    /// The blocks that are being counted again.
    stale: BTreeMap<BlockId, Block>,
    /// The number of blocks before the update.
    earlier_blocks: usize,
}

impl Recount {
    /// The offsets to read. A scan takes one range of each partition, so there may be several scans.
    pub fn scans(&self) -> Vec<Extent> {
        let mut ranges = BTreeMap::<i32, Vec<Range<i64>>>::new();
        for (id, block) in &self.stale {
            let ranges = ranges.entry(id.partition).or_default();
            match ranges.last_mut() {
                Some(last) if last.end == block.covered.start => last.end = block.covered.end,
                _ => ranges.push(block.covered.clone()),
            }
        }
        let mut scans = vec![Extent::new(); ranges.values().map(Vec::len).max().unwrap_or(0)];
        for (partition, ranges) in ranges {
            for (scan, range) in scans.iter_mut().zip(ranges) {
                scan.insert(partition, range);
            }
        }
        scans
    }

    /// Adds a letter from one of the scans. An open one, and no other, comes with its kind.
    pub fn add(&mut self, letter: &Letter<impl RecordView>, kind: Option<RefusalKind>) {
        let id = BlockId::containing(letter.record.partition(), letter.record.offset());
        let Some(block) = self.stale.get_mut(&id) else { return };
        block.widen_spans(&letter.id, letter.staged_at());
        if let Some(kind) = kind {
            *block.open.entry(self.counts.intern(kind)).or_default() += 1;
        }
    }

    pub fn finish(self) -> OpenLetterCounts {
        let Self { mut counts, stale, earlier_blocks } = self;
        if stale.is_empty() && counts.blocks.len() == earlier_blocks {
            return counts;
        }
        counts.blocks.extend(stale.into_iter().map(|(id, block)| (id, block.into())));
        let mut totals = vec![0; counts.kinds.len()];
        for (kind, count) in counts.blocks.values().flat_map(|block| &block.open) {
            totals[*kind as usize] += u64::from(*count);
        }
        counts.open = Arc::new(counts.kinds.iter().cloned().zip(totals).collect());
        counts
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::Action;

    use super::*;
    use crate::dlq::Facet;
    use crate::dlq::kinds::MAX_NAME_BYTES;
    use crate::testing::{entry, letter};

    const BLOCK: i64 = OFFSETS_PER_BLOCK;

    fn extent(offsets: Range<i64>) -> Extent {
        [(0, offsets)].into()
    }

    /// Three blocks, each with one open letter from one of these agents.
    fn counts(agents: [&str; 3]) -> OpenLetterCounts {
        let mut recount =
            OpenLetterCounts::default().recount(&extent(0..3 * BLOCK), &Ledger::default(), &Superseded::default());
        assert_eq!(recount.scans(), [extent(0..3 * BLOCK)]);
        for (block, agent) in (0..).zip(agents) {
            let kind = RefusalKind { agent: Agent::new(Some(agent.into())), ..RefusalKind::default() };
            recount.add(&letter(block * BLOCK), Some(kind));
        }
        recount.finish()
    }

    fn end_for_agent(counts: &OpenLetterCounts, agent: &str) -> i64 {
        let filter = Filter { agents: vec![agent.into()], ..Filter::open() };
        counts.skipping(&filter, &Ledger::default()).skip_back(0, 3 * BLOCK)
    }

    #[test]
    fn names_are_counted_over_all_blocks_with_the_most_first() {
        let counts = counts(["a", "b", "b"]);
        assert_eq!(counts.open.total(), 3);
        assert_eq!(counts.open.by(Facet::Agent).named, [("b".into(), 2), ("a".into(), 1)]);
    }

    #[test]
    fn a_search_finds_a_letter_that_was_reopened_after_the_count() {
        let counts = counts(["a"; 3]);
        let mut ledger = Ledger::default();
        ledger.add(entry(Action::Reopened, &[BLOCK], BLOCK)).unwrap();
        let filter = Filter { agents: vec!["b".into()], ..Filter::open() };
        assert_eq!(counts.skipping(&filter, &ledger).skip_back(0, 3 * BLOCK), 2 * BLOCK);
    }

    #[test]
    fn past_the_limit_on_kinds_every_letter_is_still_counted() {
        let mut recount =
            OpenLetterCounts::default().recount(&extent(0..1), &Ledger::default(), &Superseded::default());
        let letter = letter(0);
        for number in 0..MAX_KINDS + 10 {
            recount.add(&letter, Some(RefusalKind { agent: Agent::Named(number.to_string()), ..Default::default() }));
        }
        let counts = recount.finish();
        let agents = counts.open.by(Facet::Agent);
        assert_eq!((agents.named.len(), agents.uncounted), (MAX_KINDS, 10));
    }

    #[test]
    fn an_update_reads_only_blocks_that_have_grown_or_shrunk_or_lost_a_letter() {
        let counts = counts(["a"; 3]);
        let mut ledger = Ledger::default();
        assert!(counts.recount(&extent(0..3 * BLOCK), &ledger, &Superseded::default()).scans().is_empty());
        assert_eq!(counts.recount(&extent(5..3 * BLOCK), &ledger, &Superseded::default()).scans(), [extent(5..BLOCK)]);
        ledger.add(entry(Action::Discarded, &[BLOCK], BLOCK)).unwrap();
        let scans = counts.recount(&extent(0..3 * BLOCK + 1), &ledger, &Superseded::default()).scans();
        assert_eq!(scans, [extent(BLOCK..2 * BLOCK), extent(3 * BLOCK..3 * BLOCK + 1)]);
    }

    #[test]
    fn a_search_skips_only_blocks_that_surely_lack_the_name() {
        assert_eq!(end_for_agent(&counts(["a", "b", "b"]), "a"), BLOCK);
        assert_eq!(end_for_agent(&counts(["a", "b", "b"]), "c"), 0);
        let uncounted = "x".repeat(MAX_NAME_BYTES + 1);
        assert_eq!(end_for_agent(&counts(["a", &uncounted, "b"]), &uncounted), 2 * BLOCK);
    }
}
