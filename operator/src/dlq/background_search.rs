//! A gate's search for its route's superseded letters, which goes on from where it last ended.
//!
//! It runs beside the gate's own work, so its share of time and its memory are bounded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{Extent, Scan};
use dropgate_records::TopicId;

use super::Filter;
use super::ledger::Ledger;
use super::letter_reader::LetterReader;
use super::sink_search::SinkSearch;
use super::superseded::Superseded;
use crate::AdminError;
use crate::context::RouteContext;

/// The sink is read for one part in this many of the time.
const DUTY_CYCLE: u32 = 50;
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_READ_TIME: Duration = Duration::from_secs(1);
/// A letter takes one or two of these. Those past the limit stay open, until others are closed.
const MAX_AWAITED: usize = 200_000;

#[derive(Default)]
pub(super) struct BackgroundSearch {
    search: SinkSearch,
    dead_topic: Option<TopicId>,
    /// Other contracts may decode records that these did not.
    contracts_hash: String,
    /// The offsets that the dead-letter topic held at the last update.
    dead_read: Extent,
    /// If letters have been left out: the number of entries that the ledger had then.
    full_at_entries: Option<usize>,
    /// As in the ledger. A letter that is reopened has to be looked for too.
    last_reopening: Option<usize>,
    updated_at: Option<Instant>,
}

impl BackgroundSearch {
    /// The superseded letters so far. `None` if it is too soon to search again.
    pub fn update(&mut self, context: &RouteContext, ledger: Arc<Ledger>) -> Result<Option<&Superseded>, AdminError> {
        let idle = self.updated_at.map_or(Duration::MAX, |updated_at| updated_at.elapsed());
        if idle < MIN_INTERVAL {
            return Ok(None);
        }
        self.add_new_letters(context, ledger)?;
        self.search.read(context, Some(MAX_READ_TIME.min(idle / DUTY_CYCLE)), |_| {})?;
        self.updated_at = Some(Instant::now());
        Ok(Some(&self.search.matcher.superseded))
    }

    fn add_new_letters(&mut self, context: &RouteContext, ledger: Arc<Ledger>) -> Result<(), AdminError> {
        let (dead_topic, stored) = Scan::identified_extent(context.config(), context.letters_topic())?;
        let entries = ledger.len();
        let may_have_room = self.full_at_entries.is_some_and(|earlier| earlier != entries);
        let contracts_hash = context.project.contracts.hash();
        let last_reopening = ledger.last_reopening;
        let is_outdated = dead_topic != self.dead_topic
            || contracts_hash != self.contracts_hash
            || last_reopening != self.last_reopening;
        if is_outdated || may_have_room {
            *self = Self { dead_topic, contracts_hash, last_reopening, ..Self::default() };
        }
        if stored == self.dead_read || self.full_at_entries.is_some() {
            return Ok(());
        }
        self.search.matcher.retain(&stored);
        let mut unread = stored.clone();
        for (partition, offsets) in &mut unread {
            offsets.start = self.dead_read.get(partition).map_or(offsets.start, |read| read.end);
        }
        let new_letters = Filter { within: Some(unread), ..Filter::open() };
        let mut letters = LetterReader::with_ledger(context, &new_letters, ledger)?;
        while let Some(letter) = letters.next()? {
            if self.search.matcher.awaited() >= MAX_AWAITED {
                self.full_at_entries = Some(entries);
                break;
            }
            self.search.add(&letter, &mut letters.decoder)?;
        }
        self.dead_read = stored;
        Ok(())
    }
}
