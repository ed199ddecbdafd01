//! The reader itself, for a contract that is known only at run time. The typed readers stand on it.

use std::collections::{HashMap, VecDeque};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Fetched, GroupConsumer, GroupEvent, OffsetAndMetadata, Project, Record, RegistryError};
use dropgate_producer::{Client, OpenError};
use dropgate_records::RecordView;
use dropgate_records::TopicId;
use dropgate_schemas::Contract;

use crate::recent::{Identity, Recent};
use crate::schemas::ASK_AGAIN_AFTER;
use crate::versions::Versions;
use crate::{Place, ReadError, Selected};

/// How long a reader goes without looking at its group.
const GROUP_CHECK: Duration = Duration::from_millis(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// The words of the note on each committed offset: where the window of recent drops starts, and the sink's id.
const WINDOW_NOTE: &str = "dropgate.window=";
const TOPIC_NOTE: &str = "topic=";

fn noted<T: FromStr>(bookmark: &OffsetAndMetadata, name: &str) -> Option<T> {
    bookmark.metadata.split(' ').find_map(|word| word.strip_prefix(name))?.parse().ok()
}

struct Partition {
    /// What lies before it was finished by an earlier reader, and is read only to fill `recent`.
    resumes_at: i64,
    recent: Recent,
}

/// An item that has been handed out, and what finishing it records.
struct InHand {
    item: Selected,
    next_offset: i64,
    size: usize,
    identity: Option<Identity>,
}

/// Why the next record has no schema yet.
struct Blocked {
    cause: RegistryError,
    tried: Instant,
}

pub struct AnyReader {
    project: Arc<Project>,
    sink: String,
    /// The id that the sink had when the partitions were started, and the same as the end of a note.
    sink_id: Option<TopicId>,
    sink_note: String,
    group: String,
    versions: Versions,
    /// `None` after a fault, which a new member recovers from.
    member: Option<GroupConsumer>,
    group_checked: Instant,
    partitions: HashMap<i32, Partition>,
    /// Fetched, and waiting for its schema.
    unselected: Option<Record>,
    blocked: Option<Blocked>,
    in_hand: VecDeque<InHand>,
    /// The last fault that the client works around by itself, such as a broker that is away.
    pub trouble: Option<String>,
}

impl AnyReader {
    /// Readers of one contract with the same `name` share its drops, and their progress.
    pub fn open(client: &Client, contract: &Arc<Contract>, name: &str) -> Result<Self, OpenError> {
        let (project, route) = (client.project.clone(), client.route_of(contract)?);
        // In one group, readers of two contracts would pass over each other's drops.
        let group = format!("{name}.{}", contract.name);
        Ok(Self {
            member: Some(GroupConsumer::join_as_reader(&project.config, &route.sink, &group)?.require_topic()?),
            versions: Versions::new(&project, route, contract.clone()),
            sink: route.sink.clone(),
            sink_id: None,
            sink_note: String::new(),
            group_checked: Instant::now(),
            partitions: HashMap::new(),
            unselected: None,
            blocked: None,
            in_hand: VecDeque::new(),
            trouble: None,
            project,
            group,
        })
    }

    /// The first item that is not finished. `None` if none came within `wait`.
    ///
    /// A record whose schema cannot be had is never passed. If it still waits after `wait`, the error says why.
    pub fn next(&mut self, wait: Duration) -> Result<Option<&Selected>, ReadError> {
        let began = Instant::now();
        loop {
            let left = wait.saturating_sub(began.elapsed());
            let stepped = self.follow_group().and_then(|()| self.step(Some(left.min(GROUP_CHECK))));
            let has_more = stepped.map_err(|cause| {
                self.abandon_member();
                cause.advise(self.project.config.backend.absence_hint)
            })?;
            if let Some(blocked) = self.blocked.as_ref().filter(|_| left.is_zero()) {
                return Err(blocked.cause.clone().into());
            }
            if !self.in_hand.is_empty() || left.is_zero() && (!has_more || began.elapsed() > GROUP_CHECK) {
                return Ok(self.in_hand.front().map(|in_hand| &in_hand.item));
            }
        }
    }

    /// The same without any waiting, for an event loop. After `None`, call [`next`](Self::next).
    pub fn next_at_hand(&mut self) -> Option<&Selected> {
        while self.group_checked.elapsed() < GROUP_CHECK {
            match self.step(None) {
                Ok(_) if !self.in_hand.is_empty() => return self.in_hand.front().map(|in_hand| &in_hand.item),
                Ok(true) => {}
                Ok(false) => break,
                // The next member meets the fault again, in a call that may wait.
                Err(_) => self.abandon_member(),
            }
        }
        None
    }

    /// Says that the item which [`next`](Self::next) gave is done with. It is committed within about 100 ms.
    pub fn finish(&mut self) -> Result<(), ReadError> {
        let Some(InHand { item, next_offset, size, identity }) = self.in_hand.pop_front() else { return Ok(()) };
        Ok(self.pass(item.place.partition, next_offset, size, identity)?)
    }

    /// Commits what was finished, and leaves the group.
    pub fn close(&mut self) -> Result<(), ReadError> {
        self.forget_partitions();
        Ok(self.member.take().map_or(Ok(()), |member| member.commit_and_close(CLOSE_TIMEOUT))?)
    }

    /// After a fetch error its positions cannot be trusted.
    fn abandon_member(&mut self) {
        self.forget_partitions();
        self.member.take().into_iter().for_each(|member| member.close(Duration::ZERO));
    }

    fn forget_partitions(&mut self) {
        self.partitions.clear();
        self.in_hand.clear();
        self.unselected = None;
        self.blocked = None;
    }

    fn follow_group(&mut self) -> Result<(), BusError> {
        if self.member.is_some() && self.group_checked.elapsed() < GROUP_CHECK {
            return Ok(());
        }
        // A client keeps its position in a topic that was deleted and created again.
        if TopicId::differ(self.sink_id, self.member.as_mut().and_then(GroupConsumer::poll_topic_id)) {
            tracing::warn!(topic = self.sink, "the sink was deleted and created again; reading it from its beginning");
            self.abandon_member();
            self.sink_id = None;
        }
        let mut member = match self.member.take() {
            Some(member) => member,
            None => GroupConsumer::join_as_reader(&self.project.config, &self.sink, &self.group)?,
        };
        let mut follow = || loop {
            match member.next_event()? {
                Some(GroupEvent::Revoked) => self.forget_partitions(),
                Some(GroupEvent::Offered(partitions)) => self.start(&mut member, &partitions)?,
                None => return Ok(()),
            }
        };
        let followed = follow();
        if let Some(cause) = member.take_error() {
            tracing::warn!(cause, "the reader will try again");
            self.trouble = Some(cause + self.project.config.backend.absence_hint);
        }
        (self.member, self.group_checked) = (Some(member), Instant::now());
        followed
    }

    fn start(&mut self, member: &mut GroupConsumer, partitions: &[i32]) -> Result<(), BusError> {
        let mut starts = Vec::new();
        self.sink_id = member.topic_id()?;
        self.sink_note = self.sink_id.map(|id| format!(" {TOPIC_NOTE}{id}")).unwrap_or_default();
        for (&partition, bookmark) in partitions.iter().zip(member.committed(partitions)?) {
            let (low, high) = member.watermarks(partition)?;
            // The others were committed for an earlier topic of this name.
            let bookmark = bookmark.filter(|bookmark| {
                bookmark.offset <= high && !TopicId::differ(noted(bookmark, TOPIC_NOTE), self.sink_id)
            });
            let resumes_at = bookmark.as_ref().map_or(low, |bookmark| bookmark.offset);
            let window = bookmark.and_then(|bookmark| noted(&bookmark, WINDOW_NOTE));
            if resumes_at < low {
                let reason = format!("offsets {resumes_at} to {} were deleted before this reader got to them", low - 1);
                let item =
                    Selected { place: Place { partition, offset: resumes_at, ..Place::default() }, datum: Err(reason) };
                self.in_hand.push_back(InHand { item, next_offset: low, size: 0, identity: None });
            }
            starts.push((partition, window.unwrap_or(resumes_at).min(resumes_at).max(low)));
            self.partitions.insert(partition, Partition { resumes_at, recent: Recent::default() });
        }
        member.start(&starts)
    }

    /// Takes one record in, unless an item is in hand. Without `wait` it waits for nothing. Tells whether it got on.
    fn step(&mut self, wait: Option<Duration>) -> Result<bool, BusError> {
        if self.blocked.as_ref().is_some_and(|blocked| blocked.tried.elapsed() < ASK_AGAIN_AFTER) {
            std::thread::sleep(wait.unwrap_or_default());
            return Ok(false);
        }
        let Some(member) = self.member.as_mut().filter(|_| self.in_hand.is_empty()) else { return Ok(false) };
        let record =
            match self.unselected.take().map(Fetched::Record).or_else(|| member.fetch(wait.unwrap_or_default())) {
                Some(Fetched::Record(record)) => &*self.unselected.insert(record),
                Some(Fetched::End { .. }) => return Ok(true),
                Some(Fetched::Gone { cause, .. } | Fetched::Error { cause, .. }) => return Err(cause),
                None => return Ok(false),
            };
        if wait.is_none() && !self.versions.is_at_hand(record) {
            return Ok(false);
        }
        let mut identity = None;
        let selected = self
            .versions
            .select(record, |own, drop| identity = own.drop_id(drop).map(|id| Identity::of(&own.name, &id)));
        let (number, next_offset, size) = (record.partition(), record.offset() + 1, record.size());
        let is_unfinished = || self.partitions.get(&number).is_some_and(|partition| next_offset > partition.resumes_at);
        let selected = match selected {
            Ok(Some(item)) if item.datum.is_err() && is_unfinished() => {
                self.versions.awaited_schema(record).map_or(Ok(Some(item)), Err)
            }
            other => other,
        };
        let item = match selected {
            Ok(item) => item,
            Err(cause) => {
                self.block(cause);
                return Ok(false);
            }
        };
        (self.unselected, self.blocked) = (None, None);
        let Some(partition) = self.partitions.get(&number) else { return Ok(true) };
        match item.filter(|_| next_offset > partition.resumes_at && !partition.recent.contains(identity)) {
            Some(item) => self.in_hand.push_back(InHand { item, next_offset, size, identity }),
            None => self.pass(number, next_offset, size, identity)?,
        }
        Ok(true)
    }

    fn block(&mut self, cause: RegistryError) {
        if self.blocked.as_ref().is_none_or(|earlier| earlier.cause.0 != cause.0) {
            tracing::warn!(%cause, "the reader will try again");
        }
        self.blocked = Some(Blocked { cause, tried: Instant::now() });
    }

    fn pass(&mut self, number: i32, next_offset: i64, size: usize, identity: Option<Identity>) -> Result<(), BusError> {
        let (Some(partition), Some(member)) = (self.partitions.get_mut(&number), &self.member) else { return Ok(()) };
        partition.recent.push(next_offset - 1, size, identity);
        if next_offset <= partition.resumes_at {
            return Ok(());
        }
        let note = format!("{WINDOW_NOTE}{}{}", partition.recent.first_offset().unwrap_or(next_offset), self.sink_note);
        member.mark(number, &OffsetAndMetadata { offset: next_offset, metadata: note })
    }
}

impl Drop for AnyReader {
    fn drop(&mut self) {
        if let Err(cause) = self.close() {
            tracing::warn!(%cause, "the next reader may get some finished drops again");
        }
    }
}
