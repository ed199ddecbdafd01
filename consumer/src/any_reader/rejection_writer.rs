//! A plain reader's dead letters.

use chrono::Utc;
use dropgate_bus::{Admin, BusError, Detached, ProducerRecord, Sender, TopicSettings};
use dropgate_config::{Config, Route};
use dropgate_records::OwnedRecord;
use dropgate_schemas::Code;

use crate::letter::{FailedDrop, LetterSource};
use crate::stage::{Failure, settings_for_writing};

/// The producer of one reader's letters.
pub(crate) struct RejectionWriter {
    source: LetterSource,
    topic: String,
    settings: TopicSettings,
    sender: Detached<Sender>,
}

impl RejectionWriter {
    pub fn open(config: &Config, route: &Route, source: LetterSource) -> Result<Self, BusError> {
        let topic = route.stage_topics.failed.clone();
        let sender = Detached::new(Sender::open(config, 1)?);
        sender.look_up(&topic)?;
        let settings = settings_for_writing(&Admin::connect(config)?, config, &topic)?;
        Ok(Self { source, topic, settings, sender })
    }

    /// Returns once the broker has the letter.
    pub fn write(&self, record: &OwnedRecord, version: Option<u32>, reason: &str) -> Result<(), BusError> {
        let failure = Failure { error: reason.into(), ..Failure::new(Code::Rejected, "the reader has rejected it") };
        let drop = FailedDrop { record, version, failure: &failure, attempts: 1 };
        let letter = self.source.letter(&drop, &self.settings, Utc::now());
        let headers = Vec::from_iter(letter.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())));
        let record = ProducerRecord {
            topic: &self.topic,
            partition: Some(0),
            key: letter.key.as_deref(),
            value: letter.value.as_deref(),
            headers: &headers,
            ..ProducerRecord::default()
        };
        self.sender.write_all(&[record]).map(std::mem::drop)
    }
}
