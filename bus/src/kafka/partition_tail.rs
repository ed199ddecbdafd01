//! Follows one partition, and tells how far it has been read.

use std::ops::Range;
use std::time::{Duration, Instant};

use dropgate_config::Config;
use rdkafka::ClientConfig;

use super::fetcher::{Fetched, Fetcher};
use super::topic::layout_of;
use super::{Detached, Record, SharedConsumer, settings};
use crate::BusError;
use crate::error::is_denial;

/// The time that a topic which was just created may be without a leader.
const ELECTION_TIME: Duration = Duration::from_secs(1);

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

/// Its calls fail with a plain `MissingTopic` or `TopicDenied` if that is the cause. After an error, open another.
pub struct PartitionTail {
    fetcher: Detached<Fetcher>,
    /// The offsets that the partition held when it was opened. [`Tailed::End`] does not come while records keep coming.
    pub stored: Range<i64>,
}

/// A broker answers as soon as a record comes, so a long wait only spares idle requests.
fn quiet_settings(config: &Config) -> ClientConfig {
    settings::consumer(config, settings::NO_GROUP, &[("fetch.wait.max.ms", "1000")])
}

impl PartitionTail {
    /// Follows a busy partition from this offset.
    pub fn open_at(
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
        Self::open(&settings, topic, partition, Some(offset))
    }

    /// Reads a topic of one partition from its beginning, and then follows it at little cost.
    pub(crate) fn open_whole(config: &Config, topic: &str) -> Result<Self, BusError> {
        Self::open(&quiet_settings(config), topic, 0, None)
    }

    /// Goes on after the offsets that have been read in a topic of one partition, with the consumer that other topics use too.
    pub(crate) fn open_shared(
        config: &Config,
        shared: &SharedConsumer,
        topic: &str,
        read: Range<i64>,
    ) -> Result<Self, BusError> {
        let settings = quiet_settings(config);
        let mut fetcher = Detached::new(Fetcher::with_client(shared.client_for(&settings, topic)?, &settings, topic));
        fetcher.assign_more(&[(0, read.end)])?;
        Ok(Self { fetcher, stored: read })
    }

    fn open(settings: &ClientConfig, topic: &str, partition: i32, offset: Option<i64>) -> Result<Self, BusError> {
        let mut fetcher = Detached::new(Fetcher::new(settings, topic)?);
        if layout_of(&fetcher.metadata()?, topic)?.is_none() {
            return Err(BusError::MissingTopic { topic: topic.into() });
        }
        let began = Instant::now();
        let (low, high) = loop {
            match fetcher.watermarks(partition, settings::REQUEST_TIMEOUT) {
                Err(_) if began.elapsed() < ELECTION_TIME => std::thread::sleep(Duration::from_millis(20)),
                found => break found?,
            }
        };
        fetcher.assign(&[(partition, offset.unwrap_or(low))])?;
        Ok(Self { fetcher, stored: low..high })
    }

    /// A waker that ends a wait for records.
    pub(crate) fn waker(&self) -> std::task::Waker {
        self.fetcher.client.fetch_waker()
    }

    /// `None` if nothing came within `wait`.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Tailed>, BusError> {
        match self.fetcher.next(wait) {
            Some(fetched) => self.checked(fetched).map(Some),
            None => self.fetcher.serve_events().map(|()| None),
        }
    }

    /// All that has been fetched. It waits at most `wait` for the first item.
    pub(crate) fn next_batch(&mut self, wait: Duration) -> Result<Vec<Tailed>, BusError> {
        let batch = self.fetcher.next_batch(wait);
        self.fetcher.serve_events()?;
        batch.into_iter().map(|fetched| self.checked(fetched)).collect()
    }

    fn checked(&self, fetched: Fetched) -> Result<Tailed, BusError> {
        match fetched {
            Fetched::Record(record) => Ok(Tailed::Record(record)),
            Fetched::End { offset, .. } => Ok(Tailed::End(offset)),
            // Write implies Describe, so a principal may get this far without Read.
            Fetched::Error { cause, .. } if is_denial(&cause.to_string()) => {
                Err(BusError::TopicDenied { action: "read", topic: self.fetcher.topic.clone() })
            }
            Fetched::Gone { cause, .. } | Fetched::Error { cause, .. } => Err(cause),
        }
    }
}
