//! librdkafka's in-memory cluster, for trying things. It has no real transactions and keeps 5 MiB a partition.

use std::sync::mpsc;

use rdkafka::mocking::MockCluster;

use crate::BusError;
use crate::error::Context;
use dropgate_config::Config;

/// Runs until it is dropped.
pub struct EmbeddedBroker {
    pub address: String,
    _keep_alive: mpsc::Sender<()>,
}

impl EmbeddedBroker {
    /// Starts a broker on loopback with the topics of the config's routes, and points the config at it.
    pub fn start(config: &mut Config) -> Result<Self, BusError> {
        let topics: Vec<_> = config
            .routes
            .iter()
            .flat_map(|route| {
                let topics = route.topics().into_iter();
                topics.map(|(role, topic)| (topic.to_owned(), role.fixed_partitions().unwrap_or(route.partitions)))
            })
            .collect();
        let (keep_alive, dropped) = mpsc::channel();
        let (started, address) = mpsc::channel();
        super::ffi::init_openssl();
        // The cluster cannot move between threads.
        std::thread::spawn(move || {
            let cluster = MockCluster::new(1);
            let ready = cluster.as_ref().map_err(Clone::clone).and_then(|cluster| {
                let mut created = std::collections::HashSet::new();
                let mut new_topics = topics.iter().filter(|(topic, _)| created.insert(topic));
                new_topics
                    .try_for_each(|(topic, partitions)| cluster.create_topic(topic, *partitions, 1))
                    .map(|()| cluster.bootstrap_servers())
            });
            if started.send(ready).is_ok() {
                // Nothing is ever sent: this returns once the broker is dropped.
                let _ = dropped.recv();
            }
        });
        let action = "start the embedded broker";
        let address = address.recv().context(action)?.context(action)?;
        config.use_embedded(&address);
        Ok(Self { address, _keep_alive: keep_alive })
    }
}
