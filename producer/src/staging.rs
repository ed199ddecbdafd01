//! Framing and sending. Every record that Dropgate's producers write to a staging topic goes through here.

use std::borrow::Cow;
use std::sync::Arc;

use dropgate_bus::{BusError, Delivery, Detached, ProducerRecord, Sender, TopicSettings};
use dropgate_config::Config;
use dropgate_records::header;
use dropgate_schemas::{SchemaId, frame, unframe};

/// A record on its way to staging.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct StagingRecord {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    /// The values of the headers `dropgate-parent` and `traceparent`.
    pub parent: Option<String>,
    pub traceparent: Option<String>,
    /// The token under which the gate publishes its verdict. Without one, it publishes none.
    pub verdict_token: Option<String>,
    /// Whether a retry would have the same `drop_id`, which the gate must then remember.
    pub is_idempotent: bool,
}

impl StagingRecord {
    /// The id in the frame of a drop whose id is not known yet. No registry gives it out.
    pub const NO_ID: u32 = u32::MAX;

    /// A datum in Confluent's wire format. Without a `key` its `drop_id` is the key, so a retry keeps its partition.
    pub fn framed(schema_id: u32, datum: &[u8], key: Option<&[u8]>, drop_id: Option<&str>) -> Self {
        let key = key.or(drop_id.map(str::as_bytes));
        Self { key: key.map(Into::into), value: Some(frame(schema_id, datum)), ..Self::default() }
    }

    /// A value as it is, with no key.
    pub fn raw(value: Option<&[u8]>) -> Self {
        Self { value: value.map(Into::into), ..Self::default() }
    }

    /// The record with this id in its frame. A door without a folder may learn the id only after it has framed a drop.
    pub fn under_id(&self, schema_id: u32) -> Cow<'_, Self> {
        match self.value.as_deref().map(|value| unframe(value, std::iter::empty())) {
            Some(Ok((SchemaId::Id(Self::NO_ID), datum))) => {
                Cow::Owned(Self { value: Some(frame(schema_id, datum)), ..self.clone() })
            }
            _ => Cow::Borrowed(self),
        }
    }

    /// The bytes of its key and value, and of its lineage.
    pub fn size(&self) -> usize {
        let lineage: usize = [&self.parent, &self.traceparent].into_iter().flatten().map(String::len).sum();
        self.key.as_ref().map_or(0, Vec::len) + self.value.as_ref().map_or(0, Vec::len) + lineage
    }
}

#[derive(Debug)]
pub(crate) struct QueueFull;

/// A Kafka producer, and the staging topic that it writes to.
pub(crate) struct StagingWriter {
    sender: Arc<Detached<Sender>>,
    pub topic: String,
}

impl StagingWriter {
    /// Fails unless the topic exists.
    pub fn open(config: &Config, topic: &str, settings: &TopicSettings) -> Result<Self, BusError> {
        Self::with_sender(Arc::new(Detached::new(Sender::open(config, settings.batch_bytes())?)), topic)
    }

    /// A writer that shares this one's Kafka producer. Fails unless the topic exists.
    pub fn for_topic(&self, topic: &str) -> Result<Self, BusError> {
        Self::with_sender(self.sender.clone(), topic)
    }

    fn with_sender(sender: Arc<Detached<Sender>>, topic: &str) -> Result<Self, BusError> {
        sender.look_up(topic)?;
        Ok(Self { sender, topic: topic.into() })
    }

    /// Never blocks. Unless the queue is full, `on_delivery` is called exactly once.
    pub fn try_send(
        &self,
        record: &StagingRecord,
        on_delivery: impl FnOnce(Delivery) + Send + Sync + 'static,
    ) -> Result<(), QueueFull> {
        let mut headers = Vec::new();
        for (name, value) in [(header::PARENT, &record.parent), (header::TRACEPARENT, &record.traceparent)] {
            if let Some(value) = value {
                headers.push((name, Some(value.as_bytes())));
            }
        }
        let record = ProducerRecord {
            headers: &headers,
            topic: &self.topic,
            partition: None,
            key: record.key.as_deref(),
            value: record.value.as_deref(),
            token: record.verdict_token.as_deref(),
            is_idempotent: record.is_idempotent,
        };
        if self.sender.try_send(&record, on_delivery) { Ok(()) } else { Err(QueueFull) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_callers_key_comes_before_the_drop_id() {
        let key = |key, drop_id| StagingRecord::framed(1, b"", key, drop_id).key;
        assert_eq!(key(Some(b"doc"), Some("id")), Some(b"doc".to_vec()));
        assert_eq!(key(None, Some("id")), Some(b"id".to_vec()));
        assert_eq!(key(None, None), None);
    }

    #[test]
    fn the_value_is_the_magic_byte_the_schema_id_and_the_datum() {
        let record = StagingRecord::framed(258, b"ab", Some(b"key"), None);
        assert_eq!(record.value.as_deref(), Some(&[0, 0, 0, 1, 2, b'a', b'b'][..]));
        assert_eq!(record.size(), 10);
    }
}
