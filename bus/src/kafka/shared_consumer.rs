//! One consumer for many quiet topics. A consumer for each would have four threads that wake several times a second.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rdkafka::ClientConfig;

use super::consumer_client::{Callbacks, ConsumerClient, NativeConsumer};
use crate::BusError;

#[derive(Default)]
pub(crate) struct SharedConsumer(Mutex<Newest>);

#[derive(Default)]
struct Newest {
    consumer: Weak<NativeConsumer>,
    /// All that it has ever read.
    topics: HashSet<String>,
}

impl SharedConsumer {
    /// A consumer misses a topic that is created again, so a topic that comes back gets a new one. The others stay
    /// where they are.
    pub(super) fn client_for(&self, settings: &ClientConfig, topic: &str) -> Result<ConsumerClient, BusError> {
        let mut newest = self.0.lock();
        let consumer = match newest.consumer.upgrade() {
            Some(consumer) if !newest.topics.contains(topic) => consumer,
            _ => {
                let consumer = Arc::new(NativeConsumer::new(settings, Callbacks::default())?);
                *newest = Newest { consumer: Arc::downgrade(&consumer), topics: HashSet::new() };
                consumer
            }
        };
        newest.topics.insert(topic.into());
        ConsumerClient::with_consumer(consumer, Some(topic.into()))
    }
}
