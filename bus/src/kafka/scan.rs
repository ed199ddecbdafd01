//! Reads a topic as a `read_committed` reader sees it, outside any consumer group.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use dropgate_records::RecordView;

use super::fetcher::{Fetched, Fetcher};
use super::settings::{self, REQUEST_TIMEOUT};
use super::{Detached, Record};
use crate::BusError;
use dropgate_config::Config;
use dropgate_records::{Origin, TopicId};

const GROWTH_CHECK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanRange {
    /// What the topic holds when the scan starts.
    Stored,
    /// That, and all that follows.
    StoredAndNew,
    /// Only what follows.
    New,
}

/// By partition: the offsets that a topic holds.
pub type Extent = BTreeMap<i32, Range<i64>>;

fn extent_of(fetcher: &Fetcher) -> Result<Extent, BusError> {
    let partitions = Vec::from_iter(0..fetcher.partition_count()? as i32);
    Ok((0..).zip(fetcher.all_watermarks(&partitions)?).map(|(partition, (low, high))| (partition, low..high)).collect())
}

/// One read of a topic, or of some of its partitions.
pub struct Scan {
    /// Detached, because closing a consumer takes 100 ms.
    fetcher: Detached<Fetcher>,
    /// The partitions that are still being read, each with the offset at which it ends.
    ends: HashMap<i32, i64>,
    range: ScanRange,
    /// The time since which no record has come.
    silent_since: Option<Instant>,
    /// For a scan that follows a whole topic: when it last looked for new partitions.
    following: Option<Instant>,
    /// By partition: the next offset to read.
    positions: BTreeMap<i32, i64>,
    /// By partition: the offsets that it held when the scan began.
    pub stored: BTreeMap<i32, Range<i64>>,
}

impl Scan {
    pub fn open(config: &Config, topic: &str, range: ScanRange) -> Result<Self, BusError> {
        Self::open_some(config, topic, range, None::<fn(usize) -> Vec<i32>>, |_, _| Ok(0..i64::MAX))
    }

    /// What the topic holds, leaving out most of what is older than `since`.
    pub fn open_since(config: &Config, topic: &str, since: Option<DateTime<Utc>>) -> Result<Self, BusError> {
        Self::open_some(config, topic, ScanRange::Stored, None::<fn(usize) -> Vec<i32>>, |fetcher, partition| {
            // The embedded broker cannot look for a time.
            let Some(since) = since.filter(|_| config.backend.has_admin_api) else { return Ok(0..i64::MAX) };
            Ok(fetcher.offset_at(partition, since.timestamp_millis())?.map_or(0..0, |first| first..i64::MAX))
        })
    }

    /// What the topic holds of these offsets, by partition.
    pub fn open_ranges(config: &Config, topic: &str, ranges: &BTreeMap<i32, Range<i64>>) -> Result<Self, BusError> {
        let choose = |count| ranges.keys().copied().filter(|partition| *partition < count as i32).collect();
        Self::open_some(config, topic, ScanRange::Stored, Some(choose), |_, partition| Ok(ranges[&partition].clone()))
    }

    /// By partition: the offsets that the topic holds.
    pub fn extent(config: &Config, topic: &str) -> Result<BTreeMap<i32, Range<i64>>, BusError> {
        extent_of(&Detached::new(Fetcher::new(&settings::consumer(config, settings::NO_GROUP, &[]), topic)?))
    }

    /// The same, leaving out most of what is older than `since`.
    pub fn extent_since(config: &Config, topic: &str, since: Option<DateTime<Utc>>) -> Result<Extent, BusError> {
        let fetcher = Detached::new(Fetcher::new(&settings::consumer(config, settings::NO_GROUP, &[]), topic)?);
        let mut extent = extent_of(&fetcher)?;
        // The embedded broker cannot look for a time.
        if let Some(since) = since.filter(|_| config.backend.has_admin_api) {
            for (partition, offsets) in &mut extent {
                let first = fetcher.offset_at(*partition, since.timestamp_millis())?;
                offsets.start = first.unwrap_or(offsets.end).min(offsets.end);
            }
        }
        Ok(extent)
    }

    /// The [`extent`](Self::extent), and the id of the topic that they belong to. The embedded broker gives none.
    pub fn identified_extent(config: &Config, topic: &str) -> Result<(Option<TopicId>, Extent), BusError> {
        let fetcher = Detached::new(Fetcher::new(&settings::consumer(config, settings::NO_GROUP, &[]), topic)?);
        let extent = extent_of(&fetcher)?;
        Ok((if config.backend.has_admin_api { fetcher.topic_id()? } else { None }, extent))
    }

    /// Reads the partitions that `choose` picks, given how many there are.
    pub fn open_partitions(
        config: &Config,
        topic: &str,
        range: ScanRange,
        choose: impl FnOnce(usize) -> Vec<i32>,
    ) -> Result<Self, BusError> {
        Self::open_some(config, topic, range, Some(choose), |_, _| Ok(0..i64::MAX))
    }

    fn open_some(
        config: &Config,
        topic: &str,
        range: ScanRange,
        choose: Option<impl FnOnce(usize) -> Vec<i32>>,
        within: impl Fn(&Fetcher, i32) -> Result<Range<i64>, BusError>,
    ) -> Result<Self, BusError> {
        let defaults: &[_] = match range {
            // The end of a partition shows only when a fetch comes back empty.
            ScanRange::Stored => {
                &[("fetch.wait.max.ms", "5"), ("fetch.max.bytes", "1048576"), ("queued.min.messages", "20000")]
            }
            _ => &[],
        };

        let mut settings = settings::consumer(config, settings::NO_GROUP, defaults);
        if range == ScanRange::New {
            // A scan of new records goes on if the topic is trimmed past it, or created again.
            settings.set("auto.offset.reset", "earliest");
        }
        let mut fetcher = Detached::new(Fetcher::new(&settings, topic)?);
        let mut starts = Vec::new();
        let mut ends = HashMap::new();
        let mut stored = BTreeMap::new();
        let count = fetcher.partition_count()?;
        let is_whole = choose.is_none();
        let partitions = choose.map_or_else(|| (0..count as i32).collect(), |choose| choose(count));
        for (&partition, (low, high)) in partitions.iter().zip(fetcher.all_watermarks(&partitions)?) {
            let within = within(&fetcher, partition)?;
            let low = low.max(within.start);
            let high = high.min(within.end);
            stored.insert(partition, low..high);
            if range != ScanRange::Stored || low < high {
                starts.push((partition, if range == ScanRange::New { high } else { low }));
                ends.insert(partition, if range == ScanRange::Stored { high } else { i64::MAX });
            }
        }
        fetcher.assign(&starts)?;
        let following = (is_whole && range != ScanRange::Stored).then(Instant::now);
        Ok(Self {
            fetcher,
            ends,
            range,
            silent_since: None,
            following,
            positions: starts.into_iter().collect(),
            stored,
        })
    }

    /// The committed record at one offset, if the topic still has it.
    pub fn fetch_one(config: &Config, at: &Origin) -> Result<Option<Record>, BusError> {
        Self::open_ranges(config, &at.topic, &[(at.partition, at.offset..at.offset + 1)].into())?.next_stored()
    }

    /// Stops reading this partition.
    pub fn skip_rest(&mut self, partition: i32) -> Result<(), BusError> {
        self.ends.remove(&partition);
        self.fetcher.pause(partition)
    }

    /// Whether the topic has already deleted its first records.
    pub fn is_trimmed(&self) -> bool {
        self.stored.values().any(|stored| stored.start > 0)
    }

    /// How much of what was stored has been read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        let read = self
            .stored
            .iter()
            .filter_map(|(partition, stored)| Some(self.positions.get(partition)?.min(&stored.end) - stored.start));
        read.sum::<i64>() as f64
            / self.stored.values().map(|stored| stored.end - stored.start).sum::<i64>().max(1) as f64
    }

    /// A partition that the topic has gained is new from its first record.
    fn add_new_partitions(&mut self) -> Result<(), BusError> {
        let Some(looked) = &mut self.following else { return Ok(()) };
        let positions = &mut self.positions;
        if looked.elapsed() < GROWTH_CHECK {
            return Ok(());
        }
        // A broker that is down has gained none.
        let count = self.fetcher.partition_count().unwrap_or(0);
        *looked = Instant::now();
        if count > positions.len() {
            let starts = Vec::from_iter((positions.len() as i32..count as i32).map(|partition| (partition, 0)));
            self.fetcher.assign_more(&starts)?;
            self.ends.extend(starts.iter().map(|(partition, _)| (*partition, i64::MAX)));
            positions.extend(starts);
        }
        Ok(())
    }

    pub fn is_finished(&self) -> bool {
        self.ends.is_empty()
    }

    /// The next record. `None` if none came within `wait`, or if the scan is finished.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Record>, BusError> {
        self.add_new_partitions()?;
        while !self.is_finished() {
            let Some(fetched) = self.fetcher.next(wait) else { return self.check_progress().map(|()| None) };
            self.silent_since = None;
            let (partition, next, record) = match fetched {
                Fetched::Record(record) => (record.partition(), record.offset() + 1, Some(record)),
                Fetched::End { partition, offset } => (partition, offset, None),
                Fetched::Gone { cause, .. } | Fetched::Error { cause, .. } => return Err(cause),
            };
            let Some(&end) = self.ends.get(&partition) else { continue };
            self.positions.insert(partition, next);
            if next >= end {
                self.skip_rest(partition)?;
            }
            if record.is_some() && next <= end {
                return Ok(record);
            }
        }
        Ok(None)
    }

    /// The next of the stored records.
    pub fn next_stored(&mut self) -> Result<Option<Record>, BusError> {
        loop {
            match self.next(Duration::from_millis(100))? {
                None if !self.is_finished() => {}
                record => return Ok(record),
            }
        }
    }

    fn check_progress(&mut self) -> Result<(), BusError> {
        self.fetcher.serve_events()?;
        if self.range == ScanRange::Stored
            && self.silent_since.get_or_insert_with(Instant::now).elapsed() > REQUEST_TIMEOUT
        {
            let cause = self.fetcher.client.events().last_error.take().unwrap_or("the broker does not answer".into());
            return Err(BusError::failed(format!("read {} to its end", self.fetcher.topic), cause));
        }
        Ok(())
    }
}
