//! A cache of a route's ledger, superseded letters and counts, with which a long-lived process finds pages of letters quickly.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Extent, Scan};
use dropgate_records::RecordView;
use parking_lot::Mutex;

use super::background_search::BackgroundSearch;
use super::ledger::Ledger;
use super::letter_reader::LetterReader;
use super::open_counts::OpenLetterCounts;
use super::paging::{self, Cursor, PageSearch};
use super::sink_search::{SinkSearch, find_superseded};
use super::superseded::Superseded;
use super::{DeadLetter, Facet, Filter, KindCounts, State, filter_check, ledger_topic, view};
use crate::AdminError;
use crate::context::RouteContext;

/// A search that takes longer ends with what it has, and says where to go on.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(150);
/// Far from the brokers the first window alone takes that long, and it is too small to be all that a page searches.
const MIN_WINDOWS: usize = 2;
/// The time for which the sink is searched for the drops of the letters that are about to be shown.
const SINK_TIMEOUT: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Page {
    pub letters: Vec<DeadLetter>,
    /// `None` at the end.
    pub next: Option<Cursor>,
    /// The topic's end offsets when the page was read.
    pub ends: Cursor,
}

/// The cache for [`RouteAdmin::page`](crate::RouteAdmin::page). Each route needs its own.
#[derive(Default)]
pub struct Index {
    ledger: Mutex<Arc<Ledger>>,
    gate_counts: Mutex<Option<Arc<OpenLetterCounts>>>,
    stage_counts: Mutex<Option<Arc<OpenLetterCounts>>>,
    /// The sum of those two.
    merged_counts: Mutex<Option<Arc<KindCounts>>>,
    /// It is locked while it reads, so its last result is kept apart.
    sink_search: Mutex<BackgroundSearch>,
    superseded: Mutex<Arc<Superseded>>,
}

impl Index {
    /// The open letters of gates and stages, as of the last [`RouteAdmin::refresh_index`](crate::RouteAdmin::refresh_index).
    pub fn counts(&self) -> Option<Arc<KindCounts>> {
        self.merged_counts.lock().clone()
    }

    fn store_counts(&self, context: &RouteContext, counts: OpenLetterCounts) {
        let open = counts.open.clone();
        let earlier = self.counts_for(context).lock().replace(counts.into());
        if earlier.is_some_and(|earlier| Arc::ptr_eq(&earlier.open, &open)) {
            return;
        }
        if let [Some(of_gates), Some(of_stages)] = [&self.gate_counts, &self.stage_counts].map(|own| own.lock().clone())
        {
            *self.merged_counts.lock() = Some(of_gates.open.and(&of_stages.open).into());
        }
    }

    fn counts_for(&self, context: &RouteContext) -> &Mutex<Option<Arc<OpenLetterCounts>>> {
        if context.is_for_stages { &self.stage_counts } else { &self.gate_counts }
    }

    /// The last counts, or empty ones if the contracts have changed since.
    fn valid_counts(&self, context: &RouteContext) -> Arc<OpenLetterCounts> {
        let hash = context.project.contracts.hash();
        let last = self.counts_for(context).lock().clone();
        last.filter(|counts| counts.contracts_hash == hash).unwrap_or_else(|| OpenLetterCounts::new(hash).into())
    }

    /// The letters that are known to be superseded. A stage's never are.
    fn superseded_for(&self, context: &RouteContext) -> Arc<Superseded> {
        if context.is_for_stages { Arc::default() } else { self.superseded.lock().clone() }
    }

    /// Fails if the filter has a name that does not exist. The counts spare the search for a name that only letters have.
    pub(crate) fn check_names(&self, context: &RouteContext, filter: &Filter) -> Result<(), AdminError> {
        let Some(counts) = self.counts() else { return filter_check::check_names(context, filter) };
        let not_counted = |facet, names: &[String]| {
            let has_name = |name: &String| counts.iter().any(|(kind, _)| kind.has_name(facet, name));
            Vec::from_iter(names.iter().filter(|name| !has_name(name)).cloned())
        };
        let unsure = Filter {
            contracts: not_counted(Facet::Contract, &filter.contracts),
            rules: not_counted(Facet::Rule, &filter.rules),
            stages: not_counted(Facet::Stage, &filter.stages),
            ..Filter::default()
        };
        filter_check::check_names(context, &unsure)
    }

    fn current_ledger(&self, context: &RouteContext) -> Result<Arc<Ledger>, AdminError> {
        let known = self.ledger.lock().clone();
        let current = ledger_topic::catch_up(context, known)?;
        *self.ledger.lock() = current.clone();
        Ok(current)
    }

    /// True if the superseded letters have changed.
    fn update_superseded(&self, context: &RouteContext) -> Result<bool, AdminError> {
        let mut search = self.sink_search.lock();
        let Some(found) = search.update(context, self.current_ledger(context)?)? else { return Ok(false) };
        let mut known = self.superseded.lock();
        let has_changed = **known != *found;
        if has_changed {
            *known = found.clone().into();
        }
        Ok(has_changed)
    }

    pub(crate) fn refresh(&self, context: &RouteContext) -> Result<(), AdminError> {
        if context.has_stage_letters()? {
            self.recount(&context.for_stages())?;
        } else {
            self.store_counts(&context.for_stages(), OpenLetterCounts::default());
        }
        self.recount(context)?;
        if self.update_superseded(context)? {
            self.recount(context)?;
        }
        Ok(())
    }

    fn recount(&self, context: &RouteContext) -> Result<(), AdminError> {
        let ledger = self.current_ledger(context)?;
        let superseded = self.superseded_for(context);
        let stored = Scan::extent(context.config(), context.letters_topic())?;
        let mut recount = self.valid_counts(context).recount(&stored, &ledger, &superseded);
        for offsets in recount.scans() {
            let filter = Filter { within: Some(offsets), ..Filter::default() };
            let mut letters = LetterReader::with_ledger(context, &filter, ledger.clone())?
                .with_superseded(superseded.clone())
                .without_originals();
            while let Some(letter) = letters.next()? {
                let kind = match letter.state() {
                    State::Open => Some(letters.kind_of(&letter)?),
                    State::Superseded | State::Replayed | State::Discarded => None,
                };
                recount.add(&letter, kind);
            }
        }
        self.store_counts(context, recount.finish());
        Ok(())
    }

    pub(crate) fn page(
        &self,
        context: &RouteContext,
        filter: &Filter,
        from: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, AdminError> {
        let counts = self.valid_counts(context);
        let ledger = self.current_ledger(context)?;
        let superseded = if filter.states.contains(&State::Superseded) {
            find_superseded(context, filter, ledger.clone())?.into()
        } else {
            self.superseded_for(context)
        };
        let began = Instant::now();
        let stored = Scan::extent(context.config(), context.letters_topic())?;
        let ends = paging::ends(&stored);

        let skipping = counts.skipping(filter, &ledger);
        let skip_back = |partition, end| skipping.skip_back(partition, end);
        let mut search = PageSearch::new(stored, from.as_ref(), limit);
        search.skip(skip_back);
        let mut windows = 0;
        while let Some(window) = search.next_window() {
            let filter = Filter { within: Some(window), ..filter.clone() };
            let mut letters = LetterReader::with_ledger(context, &filter, ledger.clone())?
                .with_superseded(superseded.clone())
                .without_originals();
            while let Some(letter) = letters.next()? {
                search.add_match(letter.record.partition(), letter.record.offset(), letter.staged_at());
            }
            search.skip(skip_back);
            windows += 1;
            if began.elapsed() > SEARCH_TIMEOUT && windows >= MIN_WINDOWS {
                break;
            }
        }
        let selection = search.finish();

        // They are fetched again, since a letter that is kept holds the whole fetch that it came in.
        let filter = Filter { within: Some(selection.within), ..filter.clone() };
        let mut letters = LetterReader::with_ledger(context, &filter, ledger)?.with_superseded(superseded);
        let mut by_position = HashMap::new();
        for letter in show_all(context, &mut letters)? {
            if filter.allows_state(letter.state) {
                by_position.insert((letter.partition, letter.offset), letter);
            }
        }
        let letters = selection.letters.iter().filter_map(|position| by_position.remove(position)).collect();
        Ok(Page { letters, next: selection.next, ends })
    }

    /// The letters that a filter names by their ids.
    pub(crate) fn named(&self, context: &RouteContext, filter: &Filter) -> Result<Vec<DeadLetter>, AdminError> {
        let filter =
            &Filter { within: filter.within.clone().or_else(|| self.offsets_of(context, filter)), ..filter.clone() };
        let mut letters =
            LetterReader::with_ledger(context, filter, Arc::default())?.with_superseded(self.superseded_for(context));
        letters.ledger = self.current_ledger(context)?;
        let shown = show_all(context, &mut letters)?;
        letters.require_ids_known()?;
        Ok(shown)
    }

    /// The offsets that hold the filter's one id, if the counts can tell.
    fn offsets_of(&self, context: &RouteContext, filter: &Filter) -> Option<Extent> {
        let [id] = Vec::from_iter(&filter.ids)[..] else { return None };
        self.valid_counts(context).offsets_of(id)
    }
}

/// The letters as they are shown. The index may be behind, so the sink is searched briefly for those that seem open.
fn show_all(context: &RouteContext, letters: &mut LetterReader<'_>) -> Result<Vec<DeadLetter>, AdminError> {
    let mut search = SinkSearch::default();
    let mut shown = Vec::new();
    while let Some(letter) = letters.next()? {
        if letter.state() == State::Open {
            search.add(&letter, &mut letters.decoder)?;
        }
        shown.push(view::show(letter, &mut letters.decoder, context.sensitive)?);
    }
    search.read(context, Some(SINK_TIMEOUT), |_| {})?;
    for letter in &mut shown {
        if let Some(accepted) = search.matcher.superseded.by(letter.partition, letter.offset) {
            letter.state = State::Superseded;
            letter.superseded_by = Some(accepted.clone());
        }
    }
    Ok(shown)
}
