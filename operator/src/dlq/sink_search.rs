//! Looks in the sink for the drops of dead letters.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use dropgate_bus::{BusError, Extent, Scan};
use dropgate_records::RecordView;

use super::ledger::Ledger;
use super::letter::Letter;
use super::letter_reader::LetterReader;
use super::superseded::{Matcher, Superseded};
use super::{Filter, State, paging};
use crate::AdminError;
use crate::context::RouteContext;
use crate::decoder::{Decoder, Fingerprint};

/// A search for the sink records that supersede some letters.
#[derive(Default)]
pub(super) struct SinkSearch {
    pub matcher: Matcher,
    /// The time from which the sink must be read for the letters that were added since the last read.
    since: Option<DateTime<Utc>>,
    /// By partition of the sink: where the last read has ended.
    next_offsets: BTreeMap<i32, i64>,
}

impl SinkSearch {
    /// Adds a letter, and returns its drop if it has a `drop_id`.
    pub fn add(&mut self, letter: &Letter, decoder: &mut Decoder) -> Result<Option<Fingerprint>, AdminError> {
        // The drop of a stage's letter is in the sink in any case.
        if letter.failed_in().is_some() {
            return Ok(None);
        }
        // Without a contract the gate could not read it. Its schema id may be one for which the registry fails.
        let has_contract = letter.refusal.as_ref().is_some_and(|refusal| refusal.contract.is_some());
        let drop = match decoder.fingerprint(letter.fullest_record()) {
            Ok(Some(drop)) => drop,
            Err(cause) if has_contract => return Err(cause.into()),
            Ok(None) | Err(_) => return Ok(None),
        };
        self.matcher.add_letter(letter, &drop);
        self.extend_back_to(letter.staged_at());
        Ok(Some(drop))
    }

    pub fn extend_back_to(&mut self, time: DateTime<Utc>) {
        self.since = Some(self.since.map_or(time, |since| since.min(time)));
    }

    /// Reads what the sink has gained since the last read, and what the new letters need of its older records.
    ///
    /// It stops `timeout` after the first record has come. The next read goes on from there.
    pub fn read(
        &mut self,
        context: &RouteContext,
        timeout: Option<Duration>,
        mut visit: impl FnMut(&Fingerprint),
    ) -> Result<(), AdminError> {
        if self.matcher.awaited() == 0 {
            self.next_offsets.clear();
            return Ok(());
        }
        let unread = match Scan::extent_since(context.config(), &context.route.sink, self.since) {
            Ok(extent) => self.unread_offsets(extent),
            // The letters of a route whose sink is lost must stay within reach.
            Err(BusError::MissingTopic { .. }) => return Ok(()),
            Err(cause) => return Err(cause.into()),
        };
        self.since = None;
        self.next_offsets = unread.iter().map(|(partition, offsets)| (*partition, offsets.start)).collect();
        if unread.values().all(Range::is_empty) {
            return Ok(());
        }

        let mut sink = context.read_within(&context.route.sink, Some(&unread))?;
        let mut decoder = context.sink_decoder();
        let mut first_came_at = None;
        while let Some(record) = sink.next()? {
            if let Some(origin) = record.origin()
                && let Some(drop) = decoder.fingerprint(&record)?
            {
                self.matcher.add_accepted(&drop, &origin, record.timestamp());
                visit(&drop);
            }
            self.next_offsets.insert(record.partition(), record.offset() + 1);
            if timeout.is_some_and(|timeout| first_came_at.get_or_insert_with(Instant::now).elapsed() > timeout) {
                return Ok(());
            }
        }
        self.next_offsets = paging::ends(&unread);
        Ok(())
    }

    /// `extent` is what the sink holds from `since` on.
    fn unread_offsets(&self, mut extent: Extent) -> Extent {
        if self.next_offsets.is_empty() {
            return extent;
        }
        for (partition, offsets) in &mut extent {
            // A partition that is new, or has become shorter, is read from its start.
            let next = self.next_offsets.get(partition).copied().filter(|next| *next <= offsets.end).unwrap_or(0);
            offsets.start = if self.since.is_some() { next.min(offsets.start) } else { next };
        }
        extent
    }
}

/// A reader that knows every state. It first looks for the letters' drops in the sink.
pub(crate) fn open_letters<'a>(context: &'a RouteContext, filter: &'a Filter) -> Result<LetterReader<'a>, AdminError> {
    let letters = LetterReader::open_by_ledger(context, filter)?;
    let superseded = find_superseded(context, filter, letters.ledger.clone())?;
    Ok(letters.with_superseded(superseded.into()))
}

/// Adds up the letters that match `filter`, with every state known. Their originals are not fetched.
///
/// The letters are gathered for the search as they are added up, so they are read again only if some are superseded.
pub(crate) fn fold_letters<T>(
    context: &RouteContext,
    filter: &Filter,
    start: impl Fn() -> T,
    mut add: impl FnMut(&mut T, &mut Letter, &mut LetterReader<'_>) -> Result<(), AdminError>,
) -> Result<T, AdminError> {
    let mut fold = |letters: LetterReader<'_>, mut search: Option<&mut SinkSearch>| {
        let mut letters = letters.without_originals();
        let mut total = start();
        while let Some(mut letter) = letters.next()? {
            add(&mut total, &mut letter, &mut letters)?;
            if let Some(search) = &mut search
                && letter.state() == State::Open
            {
                letters.fetch_original(&mut letter)?;
                search.add(&letter, &mut letters.decoder)?;
            }
        }
        letters.require_ids_known()?;
        Ok::<_, AdminError>(total)
    };
    if !filter.allows_state(State::Open) {
        return fold(open_letters(context, filter)?, None);
    }
    let mut search = SinkSearch::default();
    let total = fold(LetterReader::open_by_ledger(context, filter)?, Some(&mut search))?;
    search.read(context, None, |_| {})?;
    let superseded = search.matcher.superseded;
    if superseded.is_empty() {
        return Ok(total);
    }
    fold(LetterReader::open_by_ledger(context, filter)?.with_superseded(superseded.into()), None)
}

/// The superseded ones among the letters that `filter` may take.
pub(super) fn find_superseded(
    context: &RouteContext,
    filter: &Filter,
    ledger: Arc<Ledger>,
) -> Result<Superseded, AdminError> {
    let mut search = SinkSearch::default();
    if filter.allows_state(State::Open) || filter.allows_state(State::Superseded) {
        let not_closed = Filter { states: vec![State::Open], ..filter.clone() };
        let mut letters = LetterReader::with_ledger(context, &not_closed, ledger)?;
        while let Some(letter) = letters.next()? {
            search.add(&letter, &mut letters.decoder)?;
        }
        search.read(context, None, |_| {})?;
    }
    Ok(search.matcher.superseded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::time;

    #[test]
    fn a_read_goes_on_from_the_last_unless_a_new_letter_needs_older_records() {
        let mut search = SinkSearch::default();
        search.extend_back_to(time(0));
        assert_eq!(search.unread_offsets([(0, 4..9)].into()), [(0, 4..9)].into());

        search.next_offsets = [(0, 6), (1, 2), (2, 50)].into();
        let extent = || [(0, 4..9), (1, 4..9), (2, 4..9), (3, 4..9)].into();
        assert_eq!(search.unread_offsets(extent()), [(0, 4..9), (1, 2..9), (2, 0..9), (3, 0..9)].into());
        search.since = None;
        assert_eq!(search.unread_offsets(extent())[&0], 6..9);
    }
}
