//! What the ledger says, in 16 bytes for each letter that it has closed.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::{Admin, Extent, Scan, last_settled, recovery_advice};
use dropgate_config::Route;
use dropgate_records::RecordView;
use dropgate_records::{AcceptedTopic, LedgerAction, LedgerEntry, OffsetNote, Origin, TopicId};
use foldhash::HashMap;

use crate::{AdminError, RouteAdmin};

/// A deed, and when its letters were staged.
type Entry = (Arc<LedgerAction>, RangeInclusive<DateTime<Utc>>);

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
    pub id: Option<TopicId>,
    /// The offsets of its topic that have been read, by partition.
    read: Extent,
    entries: Vec<Entry>,
    logs: HashMap<String, HashMap<i32, Log>>,
    /// By partition of the dead-letter topic: the first offset that purges have kept.
    pub cuts: BTreeMap<i32, i64>,
    pub accepted_topics: Vec<AcceptedTopic>,
}

pub(super) fn missing_ledger(route: &Route) -> AdminError {
    let (ledger, recovery_advice) = (&route.ledger, recovery_advice(route, &route.ledger));
    AdminError::Request(format!(
        "the topic {ledger} does not exist. For a new route, `dropgate gate` creates it. {recovery_advice}"
    ))
}

impl Ledger {
    /// Fails if entries may be missing, since their letters would seem open again.
    pub fn read(admin: &RouteAdmin) -> Result<Self, AdminError> {
        Self::read_what_is_left(admin)?.require_whole(admin)
    }

    pub fn read_what_is_left(admin: &RouteAdmin) -> Result<Self, AdminError> {
        let (id, stored) = Self::extent(admin)?;
        Self { id, ..Self::default() }.read_on(admin, stored)
    }

    fn extent(admin: &RouteAdmin) -> Result<(Option<TopicId>, Extent), AdminError> {
        let (config, route) = (&admin.project.config, &admin.route);
        Scan::identified_extent(config, &route.ledger).map_err(|cause| {
            let is_missing =
                Admin::connect(config).and_then(|admin| admin.layout(&route.ledger)).is_ok_and(|found| found.is_none());
            if is_missing { missing_ledger(route) } else { cause.into() }
        })
    }

    /// The same as [`Self::read`], with only the entries that have come since to be read.
    pub fn caught_up(self: Arc<Self>, admin: &RouteAdmin) -> Result<Arc<Self>, AdminError> {
        let (id, stored) = Self::extent(admin)?;
        if id == self.id && stored == self.read {
            return Ok(self);
        }
        let has_grown = |(partition, read): (&i32, &Range<i64>)| {
            stored.get(partition).is_some_and(|stored| stored.start == read.start && stored.end >= read.end)
        };
        if id == self.id && !self.read.is_empty() && self.read.iter().all(has_grown) {
            return Ok(Arc::unwrap_or_clone(self).read_on(admin, stored)?.into());
        }
        Ok(Self { id, ..Self::default() }.read_on(admin, stored)?.require_whole(admin)?.into())
    }

    pub fn first_offset(&self) -> i64 {
        self.read.get(&0).map_or(0, |stored| stored.start)
    }

    /// How the ledger has lost entries, unless an operator has accepted that.
    pub fn loss(&self, admin: &RouteAdmin) -> Result<Option<&'static str>, AdminError> {
        let accepted = self.accepted_topics.iter().rfind(|topic| Some(topic.id) == self.id);
        // The embedded broker deletes what does not fit, and its user has been told so.
        if !admin.project.config.backend.has_admin_api {
            return Ok(None);
        }
        if self.first_offset() > accepted.map_or(0, |topic| topic.first_offset) {
            return Ok(Some("has deleted its first entries"));
        }
        if accepted.is_some() {
            return Ok(None);
        }
        let bookmarks = last_settled(&admin.project.config, &admin.route)?;
        let mut used = bookmarks.iter().flatten().filter(|bookmark| bookmark.offset > 0);
        let is_replaced =
            used.any(|bookmark| TopicId::differ(OffsetNote::parse(&bookmark.metadata).ids.ledger, self.id));
        Ok(is_replaced.then_some("is not the topic that this route has used"))
    }

    fn require_whole(self, admin: &RouteAdmin) -> Result<Self, AdminError> {
        let Some(loss) = self.loss(admin)? else { return Ok(self) };
        let (ledger, recovery_advice) = (&admin.route.ledger, recovery_advice(&admin.route, &admin.route.ledger));
        Err(AdminError::Request(format!(
            "the ledger {ledger} {loss}, so a letter could be replayed twice. {recovery_advice}"
        )))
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

    /// Reads those of the `stored` offsets that it has not read.
    fn read_on(self, admin: &RouteAdmin, stored: Extent) -> Result<Self, AdminError> {
        let mut unread = stored.clone();
        for (partition, range) in &mut unread {
            range.start = self.read.get(partition).map_or(range.start, |read| read.end);
        }
        let mut ledger = Self { read: stored, ..self };
        if unread.values().all(Range::is_empty) {
            return Ok(ledger);
        }
        let mut pass = admin.pass_within(&admin.route.ledger, Some(&unread))?;
        while let Some(record) = pass.next()? {
            // Passing over an entry would open its letters again.
            let unreadable = |why: &str| {
                AdminError::Request(format!(
                    "the ledger's entry {}/{}/{} {why}",
                    admin.route.ledger,
                    record.partition(),
                    record.offset()
                ))
            };
            let entry = record.value().and_then(LedgerEntry::parse);
            let entry = entry.ok_or_else(|| unreadable("comes from a newer Dropgate, or from another program"))?;
            ledger.add(entry).ok_or_else(|| unreadable("names no partition"))?;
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
        self.accepted_topics.extend(entry.topic);
        let staged = entry.staged_from.unwrap_or(DateTime::<Utc>::MIN_UTC)..=entry.staged_until;
        self.entries.push((Arc::new(entry.deed), staged));
        Some(())
    }

    fn log_mut(&mut self, name: &str) -> Option<&mut Log> {
        let (topic, partition) = name.split_once('/')?;
        Some(self.logs.entry(topic.into()).or_default().entry(partition.parse().ok()?).or_default())
    }

    /// The entries that name an id, the last first.
    fn entries_of(&self, topic: &str, partition: i32, offset: i64) -> impl Iterator<Item = (&Log, &Entry)> {
        let log = self.logs.get(topic).and_then(|logs| logs.get(&partition));
        log.into_iter().flat_map(move |log| {
            let up_to = &log.closed[..log.closed.partition_point(|(own, _)| *own <= offset)];
            let named = up_to.iter().rev().take_while(move |(own, _)| *own == offset);
            named.map(move |(_, index)| (log, &self.entries[*index]))
        })
    }

    /// The last thing that was done to a letter. Its time tells it from the letters of other topics of the same name.
    pub fn closing(&self, id: &Origin, staged_at: DateTime<Utc>) -> Option<&Arc<LedgerAction>> {
        let mut entries = self.entries_of(&id.topic, id.partition, id.offset);
        entries.find(|(_, (_, staged))| staged.contains(&staged_at)).map(|(_, (deed, _))| deed)
    }

    pub fn names(&self, id: &Origin) -> bool {
        self.entries_of(&id.topic, id.partition, id.offset).next().is_some()
    }

    /// Whether a staged record became a letter that a purge has deleted.
    pub fn is_purged(&self, topic: &str, partition: i32, offset: i64, staged_at: i64) -> bool {
        self.entries_of(topic, partition, offset).next().is_some_and(|(log, _)| {
            log.purges.iter().any(|(through, until)| offset <= *through && staged_at <= until.timestamp_millis())
        })
    }
}
