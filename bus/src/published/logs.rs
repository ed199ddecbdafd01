//! The contracts topics that one program follows.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_config::Config;
use parking_lot::Mutex;

use super::log::{ContractsLog, SharedAdmin};
use crate::kafka::SharedConsumer;

/// Each topic is followed once, from its first use on. Clones share the topics.
#[derive(Clone, Default)]
pub struct ContractsLogs {
    by_topic: Arc<Mutex<HashMap<String, Arc<ContractsLog>>>>,
    admin: SharedAdmin,
    consumer: Arc<SharedConsumer>,
}

impl ContractsLogs {
    /// Returns at once.
    pub fn of(&self, config: &Config, topic: &str) -> Arc<ContractsLog> {
        let follow = || ContractsLog::follow_with(config, topic, self.admin.clone(), self.consumer.clone()).into();
        self.by_topic.lock().entry(topic.into()).or_insert_with(follow).clone()
    }
}
