//! What a long-lived process remembers of a route's letters, and their pages, newest first.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::Scan;
use dropgate_records::RecordView;

use super::ledger::Ledger;
use super::letter_reader::LetterReader;
use super::{DeadLetter, Filter, OpenLetterCounts, view};
use crate::{AdminError, RouteAdmin};

/// A search that takes longer ends with what it has, and says where to go on.
const SEARCH_TIME: Duration = Duration::from_millis(150);

/// By partition of the dead-letter topic: the offset before which to go on.
pub type Cursor = BTreeMap<i32, i64>;

pub struct Page {
    pub letters: Vec<DeadLetter>,
    /// `None` at the end.
    pub next: Option<Cursor>,
    /// Where the topic ended when the page was read.
    pub ends: Cursor,
}

#[derive(Default)]
pub struct Index {
    ledger: Mutex<Arc<Ledger>>,
    census: Mutex<Option<Arc<OpenLetterCounts>>>,
}

impl Index {
    /// As of the last [`refresh`](Self::refresh).
    pub fn census(&self) -> Option<Arc<OpenLetterCounts>> {
        self.census.lock().clone()
    }

    /// The first time, this reads every letter.
    pub fn refresh(&self, admin: &RouteAdmin) -> Result<(), AdminError> {
        let next = OpenLetterCounts::for_desk(self.census(), admin).refreshed(admin, &self.ledger(admin)?)?;
        *self.census.lock() = Some(next.into());
        Ok(())
    }

    fn ledger(&self, admin: &RouteAdmin) -> Result<Arc<Ledger>, AdminError> {
        let known = self.ledger.lock().clone();
        let current = known.caught_up(admin)?;
        *self.ledger.lock() = current.clone();
        Ok(current)
    }

    /// Up to `limit` letters. Following the cursors gives each letter once; only a rare one may be out of order.
    pub fn page(
        &self,
        admin: &RouteAdmin,
        filter: &Filter,
        from: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, AdminError> {
        if from.is_none() {
            admin.check_names(filter)?;
        }
        let (began, census, ledger) =
            (Instant::now(), OpenLetterCounts::for_desk(self.census(), admin), self.ledger(admin)?);
        let mut unread = Scan::extent(&admin.project.config, &admin.route.dead)?;
        let ends = unread.iter().map(|(partition, offsets)| (*partition, offsets.end)).collect();
        for (partition, offsets) in &mut unread {
            let before = |cursor: &Cursor| cursor.get(partition).copied().unwrap_or(0);
            offsets.end = from.as_ref().map_or(i64::MAX, before).min(offsets.end);
        }
        // By partition: the offsets and times of its newest matches, oldest first.
        let (mut found, mut width) = (BTreeMap::<i32, Vec<_>>::new(), 2 * limit as i64);
        loop {
            let mut within = BTreeMap::new();
            for (partition, offsets) in &mut unread {
                offsets.end = census.skip_back(*partition, offsets.end, filter, &ledger);
                if !offsets.is_empty() && found.get(partition).is_none_or(|found| found.len() < limit) {
                    within.insert(*partition, (offsets.end - width).max(offsets.start)..offsets.end);
                }
            }
            if within.is_empty() || width > 2 * limit as i64 && began.elapsed() > SEARCH_TIME {
                break;
            }
            within
                .iter()
                .for_each(|(partition, read)| _ = unread.entry(*partition).and_modify(|all| all.end = read.start));
            let window = Filter { within: Some(within), ..filter.clone() };
            let mut letters = LetterReader::with_ledger(admin, &window, ledger.clone())?;
            letters.is_shallow = true;
            while let Some(letter) = letters.next()? {
                found.entry(letter.record.partition()).or_default().push((letter.record.offset(), letter.staged_at()));
            }
            found.values_mut().for_each(|matches| matches.sort_unstable());
            width = (width * 16).min(100_000 / unread.len() as i64).max(width + 1);
        }

        let (mut chosen, mut within) = (Vec::new(), BTreeMap::<i32, Range<i64>>::new());
        while chosen.len() < limit
            && let Some((partition, matches)) =
                found.iter_mut().max_by_key(|(_, matches)| matches.last().map(|(_, time)| *time))
            && let Some((offset, _)) = matches.pop()
        {
            chosen.push((*partition, offset));
            within.entry(*partition).or_insert(offset..offset + 1).start = offset;
        }
        for (partition, matches) in &found {
            matches
                .last()
                .into_iter()
                .for_each(|(offset, _)| _ = unread.entry(*partition).and_modify(|all| all.end = offset + 1));
        }
        unread.retain(|_, offsets| !offsets.is_empty());
        // Fetched again, since a letter that is kept holds the whole fetch that it came in.
        let (window, mut shown) = (Filter { within: Some(within), ..filter.clone() }, BTreeMap::new());
        let mut letters = LetterReader::with_ledger(admin, &window, ledger)?;
        while let Some(letter) = letters.next()? {
            let at = (letter.record.partition(), letter.record.offset());
            shown.insert(at, view::show(letter, &mut letters.decoder, admin.sensitive)?);
        }
        Ok(Page {
            ends,
            letters: chosen.iter().filter_map(|at| shown.remove(at)).collect(),
            next: (!unread.is_empty())
                .then(|| unread.into_iter().map(|(partition, offsets)| (partition, offsets.end)).collect()),
        })
    }
}
