//! Reads a topic as a `read_committed` reader sees it, outside any consumer group.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;

use super::Record;
use super::fetcher::{Fetched, Fetcher};
use super::settings::{self, REQUEST_TIMEOUT};
use crate::{BusError, Config};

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

pub struct Scan {
    fetcher: Fetcher,
    /// The partitions that are still being read, each with the offset at which it ends.
    ends: HashMap<i32, i64>,
    range: ScanRange,
    last_progress: Instant,
    /// For a scan that follows a whole topic: each partition's position, and when it last looked for new partitions.
    following: Option<(Vec<i64>, Instant)>,
    /// Whether the topic has already deleted its first records.
    pub is_trimmed: bool,
}

impl Scan {
    pub fn open(config: &Config, topic: &str, range: ScanRange) -> Result<Self, BusError> {
        Self::open_some(config, topic, range, None::<fn(usize) -> Vec<i32>>)
    }

    /// Reads the partitions that `choose` picks, given how many there are.
    pub fn open_partitions(
        config: &Config,
        topic: &str,
        range: ScanRange,
        choose: impl FnOnce(usize) -> Vec<i32>,
    ) -> Result<Self, BusError> {
        Self::open_some(config, topic, range, Some(choose))
    }

    fn open_some(
        config: &Config,
        topic: &str,
        range: ScanRange,
        choose: Option<impl FnOnce(usize) -> Vec<i32>>,
    ) -> Result<Self, BusError> {
        // The end of a partition shows only when a fetch comes back empty.
        let defaults: &[_] = if range == ScanRange::Stored { &[("fetch.wait.max.ms", "5")] } else { &[] };
        // librdkafka wants a group even where it never joins one.
        let mut fetcher = Fetcher::new(&settings::consumer(config, "dropgate.reader", defaults), topic)?;
        let (mut starts, mut ends, mut is_trimmed) = (Vec::new(), HashMap::new(), false);
        let count = fetcher.partition_count()?;
        let is_whole = choose.is_none();
        for partition in choose.map_or_else(|| (0..count as i32).collect(), |choose| choose(count)) {
            let (low, high) = fetcher.watermarks(partition, REQUEST_TIMEOUT)?;
            is_trimmed |= low > 0;
            if range != ScanRange::Stored || low < high {
                starts.push((partition, if range == ScanRange::New { high } else { low }));
                ends.insert(partition, if range == ScanRange::Stored { high } else { i64::MAX });
            }
        }
        fetcher.assign(&starts)?;
        let following = (is_whole && range != ScanRange::Stored)
            .then(|| (starts.iter().map(|(_, offset)| *offset).collect(), Instant::now()));
        Ok(Self { fetcher, ends, range, last_progress: Instant::now(), following, is_trimmed })
    }

    /// A partition that the topic has gained is new from its first record.
    fn add_new_partitions(&mut self) -> Result<(), BusError> {
        let Some((positions, looked)) = &mut self.following else { return Ok(()) };
        if looked.elapsed() < GROWTH_CHECK {
            return Ok(());
        }
        // A broker that is down has gained none.
        let count = self.fetcher.partition_count().unwrap_or(0);
        *looked = Instant::now();
        if count > positions.len() {
            positions.resize(count, 0);
            self.ends.extend((0..count as i32).map(|partition| (partition, i64::MAX)));
            self.fetcher.assign(&Vec::from_iter((0..).zip(positions.iter().copied())))?;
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
            self.last_progress = Instant::now();
            let (partition, next, record) = match fetched {
                Fetched::Record(record) => (record.partition(), record.offset() + 1, Some(record)),
                Fetched::End { partition, offset } => (partition, offset, None),
                Fetched::Gone { cause, .. } | Fetched::Error { cause, .. } => return Err(BusError(cause)),
            };
            let Some(&end) = self.ends.get(&partition) else { continue };
            if let Some((positions, _)) = &mut self.following {
                positions[partition as usize] = next;
            }
            if next >= end {
                self.ends.remove(&partition);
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

    fn check_progress(&self) -> Result<(), BusError> {
        self.fetcher.serve_events()?;
        if self.range == ScanRange::Stored && self.last_progress.elapsed() > REQUEST_TIMEOUT {
            let cause = self
                .fetcher
                .client
                .consumer
                .context()
                .events()
                .last_error
                .take()
                .unwrap_or("the broker does not answer".into());
            return Err(BusError(format!("cannot read {} to its end: {cause}", self.fetcher.topic)));
        }
        Ok(())
    }
}
