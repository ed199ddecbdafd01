//! How far a gate, a stage or a reader has got, seen from outside its group.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::fetch_size::ONE_BATCH;
use super::fetcher::Fetcher;
use super::group_consumer::{commit_offsets, committed_offsets};
use super::settings::{self, REQUEST_TIMEOUT};
use super::{Detached, OffsetAndMetadata, Record, Scan};
use crate::BusError;
use dropgate_config::{Config, Route};
use dropgate_records::RecordView;

/// Longer than Kafka takes to abort the transaction of a gate that has died.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A client that reads a group's committed offsets without joining it.
pub struct GroupOffsets(Detached<Fetcher>);

/// By partition: the offsets that wait for a group.
pub struct Backlog(pub BTreeMap<i32, Range<i64>>);

pub struct FirstRecord {
    pub offset: i64,
    pub timestamp: i64,
}

impl GroupOffsets {
    pub fn open(config: &Config, lane: &Route) -> Result<Self, BusError> {
        Self::of_group(config, &lane.group, &lane.staging)
    }

    pub fn of_group(config: &Config, group: &str, topic: &str) -> Result<Self, BusError> {
        Ok(Self(Detached::new(Fetcher::new(&settings::consumer(config, group, &[]), topic)?)))
    }

    /// The same, for offsets as they were last committed. It does not wait for a transaction that holds newer ones.
    pub fn settled(config: &Config, group: &str, topic: &str) -> Result<Self, BusError> {
        let mut settings = settings::consumer(config, group, &[]);
        Ok(Self(Detached::new(Fetcher::new(settings.set("isolation.level", "read_uncommitted"), topic)?)))
    }

    /// Moves the offsets of a group. It fails as [`BusError::Rebalanced`] if the group has a member.
    pub fn commit(&self, offsets: &[(i32, OffsetAndMetadata)]) -> Result<(), BusError> {
        commit_offsets(&self.0, offsets)
    }

    /// By partition.
    pub fn committed(&self) -> Result<Vec<Option<OffsetAndMetadata>>, BusError> {
        let found = committed_offsets(&self.0, &Vec::from_iter(0..self.0.partition_count()? as i32), REQUEST_TIMEOUT)?;
        self.0.serve_events()?;
        Ok(found)
    }

    /// By staging partition: the next offset that the lane's gates will judge, if they have committed one.
    pub fn judged_until(&self) -> Result<Vec<Option<i64>>, BusError> {
        Ok(self.committed()?.into_iter().map(|next| next.map(|next| next.offset)).collect())
    }

    /// The offsets that wait to be judged. A partition without a leader is left out.
    pub fn backlog(&self) -> Result<Backlog, BusError> {
        Ok(self.backlog_past(&self.judged_until()?))
    }

    /// The same, given the committed offsets by partition.
    pub fn backlog_past(&self, judged_until: &[Option<i64>]) -> Backlog {
        let stored = (0..judged_until.len() as i32).filter_map(|partition| {
            let (low, high) = self.0.watermarks(partition, Duration::from_secs(1)).ok()?;
            Some((partition, low..high))
        });
        Backlog::within(stored.collect(), judged_until)
    }
}

impl Backlog {
    /// The stored offsets that lie past the committed ones, which are by partition.
    pub fn within(mut stored: BTreeMap<i32, Range<i64>>, committed: &[Option<i64>]) -> Self {
        for (partition, offsets) in &mut stored {
            if let Some(Some(next)) = committed.get(*partition as usize) {
                offsets.start = offsets.start.max(*next).min(offsets.end);
            }
        }
        Self(stored)
    }

    /// The time of the oldest record that waits. Each partition's first is fetched.
    pub fn oldest(&self, config: &Config, topic: &str) -> Result<Option<i64>, BusError> {
        Ok(self.first_records(config, topic, |_| true)?.into_values().map(|first| first.timestamp).min())
    }

    /// By partition: the first record that is wanted.
    pub fn first_records(
        &self,
        config: &Config,
        topic: &str,
        mut is_wanted: impl FnMut(&Record) -> bool,
    ) -> Result<BTreeMap<i32, FirstRecord>, BusError> {
        let mut found = BTreeMap::new();
        if self.0.values().all(Range::is_empty) {
            return Ok(found);
        }
        // One batch at a time: this runs beside a gate that holds a whole fetch of the same records.
        let mut config = config.clone();
        config.kafka.insert("fetch.max.bytes".into(), ONE_BATCH.to_string());
        config.kafka.insert("queued.min.messages".into(), "1".into());
        let mut scan = Scan::open_ranges(&config, topic, &self.0)?;
        while let Some(record) = scan.next_stored()? {
            if is_wanted(&record) {
                found
                    .insert(record.partition(), FirstRecord { offset: record.offset(), timestamp: record.timestamp() });
                scan.skip_rest(record.partition())?;
            }
        }
        Ok(found)
    }
}

/// By staging partition: the next offset that the lane's gates will judge, if they have committed one.
pub fn judged_until(config: &Config, lane: &Route) -> Result<Vec<Option<i64>>, BusError> {
    GroupOffsets::open(config, lane)?.judged_until()
}

/// The same with their metadata, and without waiting for the transactions that hold newer ones. It is empty if staging does
/// not exist, since Kafka deletes a group's offsets with their topic.
pub fn last_settled(config: &Config, lane: &Route) -> Result<Vec<Option<OffsetAndMetadata>>, BusError> {
    let offsets = GroupOffsets::settled(config, &lane.group, &lane.staging)?;
    offsets.committed().or_else(|cause| if offsets.0.topic_id()?.is_none() { Ok(Vec::new()) } else { Err(cause) })
}

/// Waits until every transaction that has written to `topic` so far has ended, so that a reader can see all of them.
pub fn await_transactions(config: &Config, topic: &str) -> Result<(), BusError> {
    await_transactions_on(config, topic, |_| true, TRANSACTION_TIMEOUT)
}

/// The same for some of its partitions.
pub fn await_transactions_on(
    config: &Config,
    topic: &str,
    is_chosen: impl Fn(&i32) -> bool,
    timeout: Duration,
) -> Result<(), BusError> {
    let mut settings = settings::consumer(config, settings::NO_GROUP, &[]);
    let stable = Fetcher::new(&settings, topic)?;
    let all = Fetcher::new(settings.set("isolation.level", "read_uncommitted"), topic)?;
    let deadline = Instant::now() + timeout;
    for partition in (0..all.partition_count()? as i32).filter(is_chosen) {
        let (_, end) = all.watermarks(partition, REQUEST_TIMEOUT)?;
        while stable.watermarks(partition, REQUEST_TIMEOUT)?.1 < end {
            if Instant::now() > deadline {
                return Err(BusError::OpenTransaction { topic: topic.into(), partition });
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    super::detached::close_within((stable, all), Duration::ZERO);
    Ok(())
}
