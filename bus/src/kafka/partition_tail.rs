//! Follows one partition, and tells how far it has been read.

use std::time::Duration;

use dropgate_config::Config;

use super::fetcher::{Fetched, Fetcher};
use super::{Detached, Record, settings};
use crate::BusError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadCommitted,
    ReadUncommitted,
}

pub enum Tailed {
    Record(Record),
    /// Everything before this offset has been delivered, and nothing more can be yet.
    End(i64),
}

pub struct PartitionTail {
    fetcher: Detached<Fetcher>,
    /// The partition's end when it was opened. [`Tailed::End`] does not come while records keep coming.
    pub end_at_start: i64,
}

impl PartitionTail {
    pub fn open(
        config: &Config,
        topic: &str,
        partition: i32,
        offset: i64,
        isolation: Isolation,
    ) -> Result<Self, BusError> {
        let mut settings = settings::consumer(config, settings::NO_GROUP, &[("queued.max.messages.kbytes", "2048")]);
        if isolation == Isolation::ReadUncommitted {
            settings.set("isolation.level", "read_uncommitted");
        }
        let mut fetcher = Detached::new(Fetcher::new(&settings, topic)?);
        // This fails if there is no such topic, and spares the first fetch a wait for the leader.
        fetcher.partition_count()?;
        let (_, end_at_start) = fetcher.watermarks(partition, settings::REQUEST_TIMEOUT)?;
        fetcher.assign(&[(partition, offset)])?;
        Ok(Self { fetcher, end_at_start })
    }

    /// `None` if nothing came within `wait`. After an error, open another.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Tailed>, BusError> {
        match self.fetcher.next(wait) {
            Some(Fetched::Record(record)) => Ok(Some(Tailed::Record(record))),
            Some(Fetched::End { offset, .. }) => Ok(Some(Tailed::End(offset))),
            Some(Fetched::Gone { cause, .. } | Fetched::Error { cause, .. }) => Err(cause),
            None => self.fetcher.serve_events().map(|()| None),
        }
    }
}
