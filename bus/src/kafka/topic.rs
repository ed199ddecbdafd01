//! What is known of a topic: its partitions, and its settings.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode;
use rdkafka::metadata::Metadata;

use crate::BusError;
use crate::error::Context;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicLayout {
    /// By partition: whether it has a leader.
    pub has_leader: Vec<bool>,
    pub replicas: usize,
}

impl TopicLayout {
    pub fn partitions(&self) -> usize {
        self.has_leader.len()
    }
}

/// `None` if the topic does not exist.
pub(super) fn layout_of(metadata: &Metadata, name: &str) -> Result<Option<TopicLayout>, BusError> {
    let Some(topic) = metadata.topics().iter().find(|topic| topic.name() == name) else { return Ok(None) };
    match topic.error().map(RDKafkaErrorCode::from) {
        Some(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic) => return Ok(None),
        Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
            return Err(BusError::TopicDenied { action: "look up", topic: name.into() });
        }
        Some(code) => return Err(code).context(format_args!("look up {name}")),
        None => {}
    }
    let mut partitions: Vec<_> = topic.partitions().iter().collect();
    partitions.sort_by_key(|partition| partition.id());
    let replicas = partitions.first().map_or(0, |partition| partition.replicas().len());
    Ok(Some(TopicLayout { has_leader: partitions.iter().map(|partition| partition.leader() >= 0).collect(), replicas }))
}

pub(super) fn existing_layout(metadata: &Metadata, name: &str) -> Result<TopicLayout, BusError> {
    layout_of(metadata, name)?.ok_or_else(|| {
        BusError::MissingTopic { topic: name.into() }.advise("; `dropgate gate` creates it, or says why not")
    })
}

/// The settings of a topic that decide what it takes and keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSettings {
    pub max_bytes: usize,
    pub compacted: bool,
    pub unclean_election: bool,
    /// The limits on how far a record's timestamp may lie from the broker's clock.
    pub max_millis_behind: i64,
    pub max_millis_ahead: i64,
    /// `None` for no limit.
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub min_in_sync: u64,
    /// The names of the settings that the topic does not take from the broker's defaults.
    pub overridden: BTreeSet<String>,
}

impl Default for TopicSettings {
    /// Kafka's own defaults, but no expiry.
    fn default() -> Self {
        Self {
            max_bytes: 1_048_588,
            compacted: false,
            unclean_election: false,
            max_millis_behind: i64::MAX,
            max_millis_ahead: 3_600_000,
            retention: None,
            retention_bytes: None,
            min_in_sync: 1,
            overridden: BTreeSet::new(),
        }
    }
}

impl TopicSettings {
    /// Room for Dropgate's headers, and for the fields of a batch and of its one record.
    pub const RECORD_OVERHEAD: usize = 400;

    /// The size of a batch that the topic surely takes. A broker refuses a larger one whole, and it is not split.
    pub fn batch_bytes(&self) -> usize {
        self.safe_bytes().clamp(1, 1_000_000)
    }

    /// Whether the topic surely takes a record whose key, value and headers have this size.
    ///
    /// Only the broker can judge a larger one, because its limit is on compressed bytes.
    #[inline]
    pub fn surely_fits(&self, record_bytes: usize) -> bool {
        record_bytes + Self::RECORD_OVERHEAD <= self.safe_bytes()
    }

    /// Compression can make random bytes a little longer.
    #[inline]
    fn safe_bytes(&self) -> usize {
        self.max_bytes - self.max_bytes / 16
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    pub replicas: i32,
    pub settings: Vec<(&'static str, String)>,
    /// The bytes by which its `max.message.bytes` stays under a cluster's cap, so that its records fit other topics.
    pub size_margin: usize,
}
