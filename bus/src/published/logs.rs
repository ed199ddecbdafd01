//! The contracts topics that one program follows.

use std::collections::HashMap;
use std::sync::Arc;

use dropgate_config::Config;
use parking_lot::Mutex;

use super::ContractsLog;

/// Each topic is followed once, from its first use on. Clones share the topics.
#[derive(Clone, Default)]
pub struct ContractsLogs(Arc<Mutex<HashMap<String, Arc<ContractsLog>>>>);

impl ContractsLogs {
    /// Returns at once.
    pub fn of(&self, config: &Config, topic: &str) -> Arc<ContractsLog> {
        self.0.lock().entry(topic.into()).or_insert_with(|| ContractsLog::follow(config, topic).into()).clone()
    }
}
