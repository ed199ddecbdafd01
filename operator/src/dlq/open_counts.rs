//! The open letters, counted block by block, so that a count can be brought up to date by reading only what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::Scan;
use dropgate_records::RecordView;
use dropgate_schemas::Code;
use foldhash::HashMap;
use serde::Serialize;

use super::ledger::Ledger;
use super::letter_reader::{Letter, LetterReader};
use super::{Filter, State};
use crate::decoder::RecordSource;
use crate::{AdminError, RouteAdmin};

const BLOCK_OFFSETS: i64 = 4096;
/// An agent's name is a drop's own word. Past this many in a block, or past this length, it is not counted by name.
const AGENTS_A_BLOCK: usize = 1024;
const NAMES_IN_ALL: usize = 20_000;
const LONGEST_NAME: usize = 200;

/// What letters can be counted and filtered by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    Reason,
    Rule,
    Contract,
    Agent,
}

#[derive(Default)]
struct Block {
    /// The offsets that were read.
    covered: Range<i64>,
    open: u64,
    /// By the number of a name: how many open letters have it.
    counts: HashMap<u32, u32>,
    /// The facets of which a name went uncounted.
    incomplete: BTreeSet<Facet>,
    /// The span of its letters' ids, by topic and partition.
    origins: Vec<(String, i32, RangeInclusive<i64>)>,
    staged: Option<RangeInclusive<DateTime<Utc>>>,
}

#[derive(Clone, Default)]
pub struct OpenLetterCounts {
    /// By partition and number.
    blocks: BTreeMap<(i32, i64), Arc<Block>>,
    names: [HashMap<Arc<str>, u32>; 4],
    /// How many of the ledger's entries it knows of.
    entries: usize,
    /// The hash of the contracts, which decide whose a letter is.
    contracts: String,
}

impl OpenLetterCounts {
    /// The known one if it is of the admin's contracts, or else an empty one.
    pub(super) fn for_desk(known: Option<Arc<Self>>, admin: &RouteAdmin) -> Arc<Self> {
        let contracts = admin.project.contracts.hash();
        known
            .filter(|known| known.contracts == contracts)
            .unwrap_or_else(|| Self { contracts, ..Self::default() }.into())
    }

    pub fn open_letters(&self) -> u64 {
        self.blocks.values().map(|block| block.open).sum()
    }

    /// How many open letters a filter for each name would find, the most first.
    pub fn counts(&self, facet: Facet) -> Vec<(&str, u64)> {
        let mut totals = HashMap::<u32, u64>::default();
        for (name, count) in self.blocks.values().flat_map(|block| &block.counts) {
            *totals.entry(*name).or_default() += u64::from(*count);
        }
        let named =
            self.names[facet as usize].iter().filter_map(|(name, number)| Some((&**name, *totals.get(number)?)));
        let mut named = Vec::from_iter(named);
        named.sort_by_key(|(name, count)| (std::cmp::Reverse(*count), *name));
        named
    }

    pub(super) fn refreshed(&self, admin: &RouteAdmin, ledger: &Arc<Ledger>) -> Result<Self, AdminError> {
        let (mut next, mut stale) =
            (Self { blocks: BTreeMap::new(), entries: ledger.len(), ..self.clone() }, Vec::new());
        for (partition, stored) in Scan::extent(&admin.project.config, &admin.route.dead)? {
            for number in stored.start / BLOCK_OFFSETS..(stored.end + BLOCK_OFFSETS - 1) / BLOCK_OFFSETS {
                let span = (number * BLOCK_OFFSETS).max(stored.start)..((number + 1) * BLOCK_OFFSETS).min(stored.end);
                let is_current = |block: &&Arc<Block>| {
                    block.covered == span
                        && (ledger.len() == self.entries
                            || ledger.len() > self.entries && !block.is_touched(ledger, self.entries))
                };
                match self.blocks.get(&(partition, number)).filter(is_current) {
                    Some(block) => _ = next.blocks.insert((partition, number), block.clone()),
                    None if span.is_empty() => {}
                    None => stale.push((partition, span)),
                }
            }
        }
        // A pass reads one stretch of each partition.
        while !stale.is_empty() {
            let (mut within, mut blocks) = (BTreeMap::<i32, Range<i64>>::new(), BTreeMap::new());
            stale.retain(|(partition, span)| {
                let stretch = within.entry(*partition).or_insert(span.start..span.start);
                let joins = stretch.end == span.start;
                if joins {
                    stretch.end = span.end;
                    blocks.insert(
                        (*partition, span.start / BLOCK_OFFSETS),
                        Block { covered: span.clone(), ..Block::default() },
                    );
                }
                !joins
            });
            let filter = Filter { within: Some(within), ..Filter::default() };
            let mut letters = LetterReader::with_ledger(admin, &filter, ledger.clone())?;
            letters.is_shallow = true;
            while let Some(letter) = letters.next()? {
                let is_open = letter.state() == State::Open;
                let source = is_open.then(|| letters.decoder.identify(&letter.record, admin.sensitive)).transpose()?;
                if let Some(block) =
                    blocks.get_mut(&(letter.record.partition(), letter.record.offset() / BLOCK_OFFSETS))
                {
                    block.add_place(&letter);
                    source.into_iter().for_each(|source| next.add_open(block, &letter, source));
                }
            }
            next.blocks.extend(blocks.into_iter().map(|(at, block)| (at, block.into())));
        }
        Ok(next)
    }

    fn add_open(&mut self, block: &mut Block, letter: &Letter, source: RecordSource) {
        block.open += 1;
        // Its stamp is in staging, where only a filter goes to look, or its schema may yet be registered.
        if letter.is_truncated() || letter.violations().iter().any(|found| found.code == Code::UnknownSchema) {
            block.incomplete.extend([Facet::Agent, Facet::Contract]);
        }
        let mut count = |facet: Facet, name: &str| match self.number(facet, name, block) {
            Some(number) => *block.counts.entry(number).or_default() += 1,
            None => _ = block.incomplete.insert(facet),
        };
        let violations = letter.violations();
        for (at, found) in violations.iter().enumerate() {
            if violations[..at].iter().all(|earlier| earlier.code != found.code) {
                count(Facet::Reason, &found.code.to_string());
            }
            if let Some(rule) =
                found.rule.as_ref().filter(|_| violations[..at].iter().all(|earlier| earlier.rule != found.rule))
            {
                count(Facet::Rule, rule);
            }
        }
        let contract = letter.refusal.as_ref().and_then(|refusal| refusal.contract.as_ref());
        contract
            .or(source.contract.as_ref().map(|own| &own.name))
            .into_iter()
            .for_each(|name| count(Facet::Contract, name));
        source.agent.iter().for_each(|agent| count(Facet::Agent, agent));
    }

    fn number(&mut self, facet: Facet, name: &str, block: &Block) -> Option<u32> {
        let (next, names) =
            (self.names.iter().map(HashMap::len).sum::<usize>() as u32, &mut self.names[facet as usize]);
        let number = match names.get(name) {
            Some(known) => *known,
            None if names.len() >= NAMES_IN_ALL || name.len() > LONGEST_NAME => return None,
            None => *names.entry(name.into()).or_insert(next),
        };
        (facet != Facet::Agent || block.counts.len() < AGENTS_A_BLOCK || block.counts.contains_key(&number))
            .then_some(number)
    }

    /// Lowers `end` past the blocks that surely hold nothing for `filter`. An old census of the same contracts is still
    /// right in that, since no letter opens again.
    pub(super) fn skip_back(&self, partition: i32, mut end: i64, filter: &Filter, ledger: &Ledger) -> i64 {
        while let Some(block) = self.blocks.get(&(partition, (end - 1).div_euclid(BLOCK_OFFSETS)))
            && block.covered.contains(&(end - 1))
            && !self.may_match(block, filter, ledger)
        {
            end = block.covered.start;
        }
        end
    }

    fn may_match(&self, block: &Block, filter: &Filter, ledger: &Ledger) -> bool {
        let has = |facet: Facet, wanted: &[String]| {
            let is_counted = |name: &String| {
                self.names[facet as usize].get(&**name).is_some_and(|number| block.counts.contains_key(number))
            };
            // Versions are not counted apart.
            let has_version = |name: &String| facet == Facet::Contract && name.contains(".v");
            wanted.is_empty()
                || block.incomplete.contains(&facet)
                || wanted.iter().any(|name| is_counted(name) || has_version(name))
        };
        let may_have_open = block.open > 0
            && has(Facet::Reason, &Vec::from_iter(filter.reasons.iter().map(ToString::to_string)))
            && has(Facet::Rule, &filter.rules)
            && has(Facet::Contract, &filter.contracts)
            && has(Facet::Agent, &filter.agents);
        let wants = |is_open: bool| {
            filter.states.is_empty() || filter.states.iter().any(|state| (*state == State::Open) == is_open)
        };
        let is_in_period = block.staged.as_ref().is_some_and(|staged| {
            filter.since.is_none_or(|since| since <= *staged.end())
                && filter.until.is_none_or(|until| *staged.start() < until)
        });
        let may_have_id = |id: &dropgate_records::Origin| {
            block.origins.iter().any(|(topic, partition, span)| {
                (topic, *partition) == (&id.topic, id.partition) && span.contains(&id.offset)
            })
        };
        is_in_period
            && (filter.ids.is_empty() || filter.ids.iter().any(may_have_id))
            && (wants(true) && may_have_open || wants(false) && block.is_touched(ledger, 0))
    }
}

impl Block {
    fn add_place(&mut self, letter: &Letter) {
        fn widen<T: Ord + Copy>(span: &mut RangeInclusive<T>, point: T) {
            *span = point.min(*span.start())..=point.max(*span.end());
        }
        let (id, time) = (&letter.id, letter.staged_at());
        widen(self.staged.get_or_insert(time..=time), time);
        match self.origins.iter_mut().find(|(topic, partition, _)| (topic, *partition) == (&id.topic, id.partition)) {
            Some((.., span)) => widen(span, id.offset),
            None => self.origins.push((id.topic.clone(), id.partition, id.offset..=id.offset)),
        }
    }

    /// Whether an entry of the ledger, from this one on, may have closed one of its letters.
    fn is_touched(&self, ledger: &Ledger, first_entry: usize) -> bool {
        self.origins.iter().any(|(topic, partition, span)| ledger.closes_any(topic, *partition, span, first_entry))
    }
}
