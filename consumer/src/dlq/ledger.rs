//! What the ledger says, in 16 bytes for each letter that it has closed.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::{Deed, LedgerEntry, Origin, Scan};
use foldhash::HashMap;

use crate::desk::Pass;
use crate::{Desk, DeskError};

/// A deed, and when the last of its letters was staged.
type Entry = (Arc<Deed>, DateTime<Utc>);

/// What is known of the ids in one partition.
#[derive(Clone, Default)]
struct Log {
    /// Each offset with the index of its entry, sorted.
    closed: Vec<(i64, usize)>,
    /// For each purge: the highest offset that it deleted, and when the last of its letters was staged.
    purges: Vec<(i64, DateTime<Utc>)>,
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// The offsets of its topic that have been read, by partition.
    read: BTreeMap<i32, Range<i64>>,
    entries: Vec<Entry>,
    logs: HashMap<String, HashMap<i32, Log>>,
    /// By partition of the dead-letter topic: the first offset that purges have kept.
    pub cuts: BTreeMap<i32, i64>,
}

impl Ledger {
    pub fn read(desk: &Desk) -> Result<Self, DeskError> {
        Self::default().read_on(desk, desk.pass(&desk.route.ledger)?)
    }

    /// The same, with the entries that have come since.
    pub fn caught_up(self: Arc<Self>, desk: &Desk) -> Result<Arc<Self>, DeskError> {
        let mut unread = Scan::extent(&desk.project.config, &desk.route.ledger)?;
        if unread == self.read {
            return Ok(self);
        }
        let has_only_grown = self.read.iter().all(|(partition, read)| {
            unread.get(partition).is_some_and(|stored| stored.start == read.start && stored.end >= read.end)
        });
        let (known, all) = (if has_only_grown { Arc::unwrap_or_clone(self) } else { Self::default() }, unread.clone());
        known
            .read
            .iter()
            .for_each(|(partition, read)| _ = unread.entry(*partition).and_modify(|rest| rest.start = read.end));
        Ok(Self { read: all, ..known.read_on(desk, desk.pass_within(&desk.route.ledger, Some(&unread))?)? }.into())
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether an entry, from this one on, names an offset in `span`.
    pub fn closes_any(&self, topic: &str, partition: i32, span: &RangeInclusive<i64>, first_entry: usize) -> bool {
        let closed = self.logs.get(topic).and_then(|logs| logs.get(&partition)).map_or(&[][..], |log| &log.closed);
        let from_span = &closed[closed.partition_point(|(offset, _)| offset < span.start())..];
        from_span.iter().take_while(|(offset, _)| offset <= span.end()).any(|(_, entry)| *entry >= first_entry)
    }

    fn read_on(self, desk: &Desk, mut pass: Pass<'_>) -> Result<Self, DeskError> {
        let mut ledger = self;
        while let Some(record) = pass.next()? {
            // Passing over an entry would open its letters again.
            let unreadable = |why: &str| {
                DeskError::Request(format!(
                    "the ledger's entry {}/{}/{} {why}",
                    desk.route.ledger,
                    record.partition(),
                    record.offset()
                ))
            };
            match serde_json::from_slice::<LedgerEntry>(record.value().unwrap_or_default()) {
                Ok(entry) if entry.v <= LedgerEntry::FORMAT => {
                    ledger.add(entry).ok_or_else(|| unreadable("names no partition"))?
                }
                _ => return Err(unreadable("comes from a newer Dropgate, or from another program")),
            }
        }
        ledger.logs.values_mut().flat_map(HashMap::values_mut).for_each(|log| log.closed.sort_unstable());
        Ok(ledger)
    }

    fn add(&mut self, entry: LedgerEntry) -> Option<()> {
        let index = self.entries.len();
        for (name, offsets) in entry.letters {
            self.log_mut(&name)?.closed.extend(offsets.into_iter().map(|offset| (offset, index)));
        }
        for (name, through) in entry.purged_through {
            self.log_mut(&name)?.purges.push((through, entry.staged_until));
        }
        for (partition, offset) in entry.cut {
            self.cuts.insert(partition.parse().ok()?, offset);
        }
        self.entries.push((Arc::new(entry.deed), entry.staged_until));
        Some(())
    }

    fn log_mut(&mut self, name: &str) -> Option<&mut Log> {
        let (topic, partition) = name.split_once('/')?;
        Some(self.logs.entry(topic.into()).or_default().entry(partition.parse().ok()?).or_default())
    }

    fn last_entry(&self, topic: &str, partition: i32, offset: i64) -> Option<(&Log, &Entry)> {
        let log = self.logs.get(topic)?.get(&partition)?;
        let (found, index) = log.closed[..log.closed.partition_point(|(own, _)| *own <= offset)].last()?;
        (*found == offset).then(|| (log, &self.entries[*index]))
    }

    /// The last thing that was done to a letter.
    pub fn closing(&self, id: &Origin, staged_at: DateTime<Utc>) -> Option<&Arc<Deed>> {
        let (_, (deed, staged_until)) = self.last_entry(&id.topic, id.partition, id.offset)?;
        (staged_at <= *staged_until).then_some(deed)
    }

    /// Whether a staged record became a letter that a purge has deleted.
    pub fn is_purged(&self, topic: &str, partition: i32, offset: i64, staged_at: i64) -> bool {
        self.last_entry(topic, partition, offset).is_some_and(|(log, _)| {
            log.purges.iter().any(|(through, until)| offset <= *through && staged_at <= until.timestamp_millis())
        })
    }
}
