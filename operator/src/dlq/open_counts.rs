//! The open letters, counted in blocks of offsets, so that an update reads only the blocks that have changed.
//!
//! It does no I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::Extent;
use dropgate_records::{Origin, RecordView};
use dropgate_schemas::Code;
use foldhash::HashMap;
use serde::Serialize;

use super::ledger::Ledger;
use super::letter::Letter;
use super::superseded::Superseded;
use super::{Filter, State};
use crate::decoder::RecordSource;

const OFFSETS_PER_BLOCK: i64 = 4096;
/// Agent names are untrusted, so their number and length are capped. A name past a cap is not counted.
const MAX_NAMES_PER_BLOCK: usize = 1024;
const MAX_NAMES_PER_FACET: usize = 20_000;
const MAX_NAME_BYTES: usize = 200;

/// A property by which letters are counted and filtered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    Reason,
    Rule,
    Contract,
    Agent,
}

impl Facet {
    pub const ALL: [Self; 4] = [Self::Reason, Self::Rule, Self::Contract, Self::Agent];
}

impl fmt::Display for Facet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The number of an interned name. No two facets share one.
type NameId = u32;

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
    open: u64,
    /// The number of its letters that were known to be superseded.
    superseded: usize,
    /// The number of open letters with each name.
    counts: HashMap<NameId, u32>,
    /// The facets of which a name went uncounted.
    incomplete: BTreeSet<Facet>,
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

    /// Whether an entry of the ledger, from `first_entry` on, may have closed one of its letters.
    fn may_have_closed(&self, ledger: &Ledger, first_entry: usize) -> bool {
        self.ids.iter().any(|span| ledger.closes_any(&span.topic, span.partition, &span.offsets, first_entry))
    }

    fn may_have_id(&self, id: &Origin) -> bool {
        self.ids.iter().any(|span| span.is_partition_of(id) && span.offsets.contains(&id.offset))
    }
}

#[derive(Clone, Default)]
pub struct OpenLetterCounts {
    blocks: BTreeMap<BlockId, Arc<Block>>,
    /// By facet.
    names: [HashMap<Arc<str>, NameId>; Facet::ALL.len()],
    /// The number of ledger entries that the counts reflect.
    ledger_entries: usize,
    /// The contracts decide a letter's contract and agent, so the counts hold only for those with this hash.
    pub(super) contracts_hash: String,
}

impl OpenLetterCounts {
    pub(super) fn new(contracts_hash: String) -> Self {
        Self { contracts_hash, ..Self::default() }
    }

    pub fn open_letters(&self) -> u64 {
        self.blocks.values().map(|block| block.open).sum()
    }

    /// Each name with the number of open letters that a filter for it would find, the most first.
    pub fn counts(&self, facet: Facet) -> Vec<(&str, u64)> {
        let mut totals = HashMap::<NameId, u64>::default();
        for (name, count) in self.blocks.values().flat_map(|block| &block.counts) {
            *totals.entry(*name).or_default() += u64::from(*count);
        }
        let names = self.names[facet as usize].iter();
        let mut counts: Vec<_> = names.filter_map(|(name, id)| Some((&**name, *totals.get(id)?))).collect();
        counts.sort_by_key(|(name, count)| (Reverse(*count), *name));
        counts
    }

    /// Starts an update to a topic that holds `stored`. It keeps the blocks that are still right.
    pub(super) fn recount(&self, stored: &Extent, ledger: &Ledger, superseded: &Superseded) -> Recount {
        let counts = Self { blocks: BTreeMap::new(), ledger_entries: ledger.len(), ..self.clone() };
        let mut recount = Recount { counts, stale: BTreeMap::new() };
        let is_unaffected = |block: &Block| {
            ledger.len() == self.ledger_entries
                || ledger.len() > self.ledger_entries && !block.may_have_closed(ledger, self.ledger_entries)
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

    fn add_open(&mut self, block: &mut Block, letter: &Letter<impl RecordView>, source: &RecordSource) {
        block.open += 1;
        let violations = letter.violations();
        // Its stamp is in staging, where only a filter goes to look, or its schema may yet be registered.
        if letter.is_truncated() || violations.iter().any(|violation| violation.code == Code::UnknownSchema) {
            block.incomplete.extend([Facet::Agent, Facet::Contract]);
        }
        for (index, violation) in violations.iter().enumerate() {
            let earlier = &violations[..index];
            if earlier.iter().all(|other| other.code != violation.code) {
                self.count(block, Facet::Reason, &violation.code.to_string());
            }
            if let Some(rule) = &violation.rule
                && earlier.iter().all(|other| other.rule != violation.rule)
            {
                self.count(block, Facet::Rule, rule);
            }
        }
        let refused_contract = letter.refusal.as_ref().and_then(|refusal| refusal.contract.as_ref());
        if let Some(name) = refused_contract.or(source.contract.as_ref().map(|contract| &contract.name)) {
            self.count(block, Facet::Contract, name);
        }
        if let Some(agent) = &source.agent {
            self.count(block, Facet::Agent, agent);
        }
    }

    fn count(&mut self, block: &mut Block, facet: Facet, name: &str) {
        let has_room = |id: &NameId| {
            facet != Facet::Agent || block.counts.len() < MAX_NAMES_PER_BLOCK || block.counts.contains_key(id)
        };
        if let Some(id) = self.intern(facet, name).filter(has_room) {
            *block.counts.entry(id).or_default() += 1;
        } else {
            block.incomplete.insert(facet);
        }
    }

    fn intern(&mut self, facet: Facet, name: &str) -> Option<NameId> {
        let next_id = self.names.iter().map(HashMap::len).sum::<usize>() as NameId;
        let names = &mut self.names[facet as usize];
        match names.get(name) {
            Some(known) => Some(*known),
            None if names.len() >= MAX_NAMES_PER_FACET || name.len() > MAX_NAME_BYTES => None,
            None => Some(*names.entry(name.into()).or_insert(next_id)),
        }
    }

    /// Lowers `end` past the blocks that surely hold nothing for `filter`.
    ///
    /// Outdated counts are still right in that, since no letter opens again.
    pub(super) fn skip_back(&self, partition: i32, mut end: i64, filter: &Filter, ledger: &Ledger) -> i64 {
        while let Some(block) = self.blocks.get(&BlockId::containing(partition, end - 1))
            && block.covered.contains(&(end - 1))
            && !self.may_match(block, filter, ledger)
        {
            end = block.covered.start;
        }
        end
    }

    fn may_match(&self, block: &Block, filter: &Filter, ledger: &Ledger) -> bool {
        let overlaps_period = block.staged.as_ref().is_some_and(|staged| {
            filter.since.is_none_or(|since| since <= *staged.end())
                && filter.until.is_none_or(|until| *staged.start() < until)
        });
        if !overlaps_period || !filter.ids.is_empty() && !filter.ids.iter().any(|id| block.may_have_id(id)) {
            return false;
        }
        let reasons: Vec<String> = filter.reasons.iter().map(ToString::to_string).collect();
        let wants_superseded = filter.allows_state(State::Superseded);
        if wants_superseded && block.superseded > 0 {
            return true;
        }
        // A letter that was counted as open may have been superseded since.
        let may_match_open = (filter.allows_state(State::Open) || wants_superseded)
            && block.open > 0
            && self.may_have_name(block, Facet::Reason, &reasons)
            && self.may_have_name(block, Facet::Rule, &filter.rules)
            && self.may_have_name(block, Facet::Contract, &filter.contracts)
            && self.may_have_name(block, Facet::Agent, &filter.agents);
        let wants_closed = filter.allows_state(State::Replayed) || filter.allows_state(State::Discarded);
        may_match_open || wants_closed && block.may_have_closed(ledger, 0)
    }

    fn may_have_name(&self, block: &Block, facet: Facet, wanted: &[String]) -> bool {
        let is_counted =
            |name: &str| self.names[facet as usize].get(name).is_some_and(|id| block.counts.contains_key(id));
        // Versions are not counted apart.
        let has_version = |name: &str| facet == Facet::Contract && name.contains(".v");
        wanted.is_empty()
            || block.incomplete.contains(&facet)
            || wanted.iter().any(|name| is_counted(name) || has_version(name))
    }
}

/// An update of the counts that is under way.
pub(super) struct Recount {
    counts: OpenLetterCounts,
    /// The blocks that are being counted again.
    stale: BTreeMap<BlockId, Block>,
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

    /// Adds a letter from one of the scans. An open one, and no other, comes with its source.
    pub fn add(&mut self, letter: &Letter<impl RecordView>, source: Option<&RecordSource>) {
        let id = BlockId::containing(letter.record.partition(), letter.record.offset());
        let Some(block) = self.stale.get_mut(&id) else { return };
        block.widen_spans(&letter.id, letter.staged_at());
        if let Some(source) = source {
            self.counts.add_open(block, letter, source);
        }
    }

    pub fn finish(mut self) -> OpenLetterCounts {
        self.counts.blocks.extend(self.stale.into_iter().map(|(id, block)| (id, block.into())));
        self.counts
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::Action;

    use super::*;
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
            let source = RecordSource { agent: Some(agent.into()), ..RecordSource::default() };
            recount.add(&letter(block * BLOCK), Some(&source));
        }
        recount.finish()
    }

    fn end_for_agent(counts: &OpenLetterCounts, agent: &str) -> i64 {
        counts.skip_back(0, 3 * BLOCK, &Filter { agents: vec![agent.into()], ..Filter::open() }, &Ledger::default())
    }

    #[test]
    fn names_are_counted_over_all_blocks_with_the_most_first() {
        let counts = counts(["a", "b", "b"]);
        assert_eq!(counts.open_letters(), 3);
        assert_eq!(counts.counts(Facet::Agent), [("b", 2), ("a", 1)]);
        assert_eq!(counts.counts(Facet::Rule), [("short", 3)]);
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
