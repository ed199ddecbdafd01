//! Reads a topic of one partition from its beginning, and then follows it at little cost.

use std::ops::Range;
use std::time::{Duration, Instant};

use dropgate_config::Config;

use super::Detached;
use super::fetcher::{Fetched, Fetcher};
use super::settings::{self, REQUEST_TIMEOUT};
use super::topic::layout_of;
use crate::BusError;
use crate::error::is_denial;

/// The time that a topic which was just created may be without a leader.
const ELECTION_TIME: Duration = Duration::from_secs(1);

pub(crate) struct LogReader {
    fetcher: Detached<Fetcher>,
    /// The offsets that the topic held when the reader was opened.
    pub stored: Range<i64>,
}

impl LogReader {
    /// Fails with a plain `MissingTopic` or `TopicDenied` if that is the cause.
    pub fn open(config: &Config, topic: &str) -> Result<Self, BusError> {
        // A broker answers as soon as a record comes, so a long wait only spares idle requests.
        let settings = settings::consumer(config, settings::NO_GROUP, &[("fetch.wait.max.ms", "1000")]);
        let mut fetcher = Detached::new(Fetcher::new(&settings, topic)?);
        if layout_of(&fetcher.metadata()?, topic)?.is_none() {
            return Err(BusError::MissingTopic { topic: topic.into() });
        }
        let began = Instant::now();
        let (low, high) = loop {
            match fetcher.watermarks(0, REQUEST_TIMEOUT) {
                Err(_) if began.elapsed() < ELECTION_TIME => std::thread::sleep(Duration::from_millis(20)),
                found => break found?,
            }
        };
        fetcher.assign(&[(0, low)])?;
        Ok(Self { fetcher, stored: low..high })
    }

    /// The records and ends that come within `wait`.
    pub fn next_batch(&mut self, wait: Duration) -> Result<Vec<Fetched>, BusError> {
        let batch = self.fetcher.next_batch(wait);
        self.fetcher.serve_events()?;
        for item in &batch {
            if let Fetched::Gone { cause, .. } | Fetched::Error { cause, .. } = item {
                // Write implies Describe, so a principal may get this far without Read.
                if is_denial(&cause.to_string()) {
                    return Err(BusError::TopicDenied { action: "read", topic: self.fetcher.topic.clone() });
                }
                return Err(cause.clone());
            }
        }
        Ok(batch)
    }
}
