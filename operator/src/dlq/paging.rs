//! The search for one page of letters, newest first. It reads backwards in growing windows, and does no I/O.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use dropgate_bus::Extent;

/// By partition of the dead-letter topic: the offset before which to go on.
pub type Cursor = BTreeMap<i32, i64>;

const WINDOW_GROWTH: i64 = 16;
/// The number of offsets, over all partitions, at which windows stop growing fast.
const MAX_WINDOW_OFFSETS: i64 = 100_000;

#[derive(Clone, Copy)]
struct Match {
    offset: i64,
    staged_at: DateTime<Utc>,
}

pub(super) struct PageSearch {
    limit: usize,
    unread: Extent,
    /// By partition.
    matches: BTreeMap<i32, Vec<Match>>,
    /// The number of offsets that the next window has in each partition.
    width: i64,
}

/// The letters of a page.
pub(super) struct Selection {
    /// Their partitions and offsets, newest first.
    pub letters: Vec<(i32, i64)>,
    /// The offsets that hold them.
    pub within: Extent,
    pub next: Option<Cursor>,
}

pub(super) fn ends(extent: &Extent) -> Cursor {
    extent.iter().map(|(partition, offsets)| (*partition, offsets.end)).collect()
}

impl PageSearch {
    /// A cursor lacks the partitions that have been read to their start.
    pub fn new(mut stored: Extent, from: Option<&Cursor>, limit: usize) -> Self {
        if let Some(cursor) = from {
            for (partition, offsets) in &mut stored {
                offsets.end = offsets.end.min(cursor.get(partition).copied().unwrap_or(0));
            }
        }
        Self { limit, unread: stored, matches: BTreeMap::new(), width: 2 * limit as i64 }
    }

    /// Lowers each partition's end to what `skip_back` returns for it.
    pub fn skip(&mut self, skip_back: impl Fn(i32, i64) -> i64) {
        for (partition, offsets) in &mut self.unread {
            offsets.end = skip_back(*partition, offsets.end);
        }
    }

    /// The offsets to read next, or `None` if no partition needs more. They count as read from here on.
    pub fn next_window(&mut self) -> Option<Extent> {
        let mut window = Extent::new();
        for (partition, offsets) in &mut self.unread {
            let has_enough = self.matches.get(partition).is_some_and(|matches| matches.len() >= self.limit);
            if offsets.start < offsets.end && !has_enough {
                let start = (offsets.end - self.width).max(offsets.start);
                window.insert(*partition, start..offsets.end);
                offsets.end = start;
            }
        }
        if window.is_empty() {
            return None;
        }
        let max_width = MAX_WINDOW_OFFSETS / self.unread.len() as i64;
        self.width = (self.width * WINDOW_GROWTH).min(max_width).max(self.width + 1);
        Some(window)
    }

    pub fn add_match(&mut self, partition: i32, offset: i64, staged_at: DateTime<Utc>) {
        self.matches.entry(partition).or_default().push(Match { offset, staged_at });
    }

    /// Merges the partitions by time. Each gives its letters by falling offset, so that a cursor can say what is left.
    pub fn finish(mut self) -> Selection {
        for matches in self.matches.values_mut() {
            matches.sort_unstable_by_key(|found| found.offset);
        }
        let mut letters = Vec::new();
        let mut within = Extent::new();
        while letters.len() < self.limit
            && let Some((&partition, matches)) =
                self.matches.iter_mut().max_by_key(|(_, matches)| matches.last().map(|found| found.staged_at))
            && let Some(Match { offset, .. }) = matches.pop()
        {
            letters.push((partition, offset));
            within.entry(partition).or_insert(offset..offset + 1).start = offset;
        }
        for (partition, offsets) in &mut self.unread {
            if let Some(newest_left) = self.matches.get(partition).and_then(|matches| matches.last()) {
                offsets.end = newest_left.offset + 1;
            }
        }
        self.unread.retain(|_, offsets| offsets.start < offsets.end);
        let next = (!self.unread.is_empty()).then(|| ends(&self.unread));
        Selection { letters, within, next }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::time;

    /// All pages of a topic whose matches are the multiples of 7, with at most `windows` read for each page.
    fn all_pages(limit: usize, windows: usize) -> Vec<(i32, i64)> {
        let stored: Extent = [(0, 0..200), (1, 30..100), (2, 5..5)].into();
        let mut letters = Vec::new();
        let mut cursor = None;
        loop {
            let mut search = PageSearch::new(stored.clone(), cursor.as_ref(), limit);
            for _ in 0..windows {
                for (partition, offsets) in search.next_window().into_iter().flatten() {
                    for offset in offsets.filter(|offset| offset % 7 == 0) {
                        search.add_match(partition, offset, time(2 * offset + i64::from(partition)));
                    }
                }
            }
            let page = search.finish();
            assert!(page.letters.len() <= limit);
            assert!(page.letters.iter().all(|(partition, offset)| page.within[partition].contains(offset)));
            letters.extend(page.letters);
            cursor = page.next;
            if cursor.is_none() {
                return letters;
            }
        }
    }

    fn newest_first() -> Vec<(i32, i64)> {
        let all = (0..200).rev().flat_map(|offset| [(1, offset), (0, offset)]);
        all.filter(|(partition, offset)| offset % 7 == 0 && (*partition == 0 || (30..100).contains(offset))).collect()
    }

    #[test]
    fn the_cursors_give_each_letter_once_newest_first() {
        for limit in [1, 4, 50] {
            assert_eq!(all_pages(limit, 10), newest_first());
        }
    }

    #[test]
    fn a_search_that_is_cut_short_still_gives_each_letter_once() {
        let mut found = all_pages(2, 1);
        let mut expected = newest_first();
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected);
    }
}
