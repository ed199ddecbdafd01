//! Fixtures for unit tests. They publish the built-in `door_refusal`, which needs no contracts folder.

use std::sync::Arc;

use dropgate_bus::{EmbeddedBroker, Project, Scan, ScanRange};
use dropgate_config::Config;
use dropgate_records::RecordView;
use dropgate_schemas::Judge;
use dropgate_schemas::typed::from_datum;

use crate::built_in::{DoorRefusal, Violation};
use crate::client::Client;

/// A valid body that is told from others by `label`.
pub fn body(label: &str) -> DoorRefusal {
    let violation = Violation { code: "malformed".into(), path: String::new(), rule: None, message: "wrong".into() };
    DoorRefusal { route: label.into(), contract: "summary".into(), version: 1, violations: vec![violation] }
}

/// A client of an embedded broker with no gate.
pub struct Embedded {
    pub client: Client,
    _broker: EmbeddedBroker,
}

impl Embedded {
    /// Its producer's queue holds one record, and keeps it there for a second.
    pub fn with_queue_of_one() -> Self {
        let mut config = Config::default();
        for route in &mut config.routes {
            route.partitions = 1;
        }
        let broker = EmbeddedBroker::start(&mut config).unwrap();
        config.kafka.insert("queue.buffering.max.messages".into(), "1".into());
        config.kafka.insert("linger.ms".into(), "1000".into());
        Self { client: Client::new(Arc::new(Project::built_in(config))), _broker: broker }
    }

    /// The labels of the bodies in staging.
    pub fn staged(&self) -> Vec<String> {
        let config = &self.client.project.config;
        let mut scan = Scan::open(config, &config.routes[0].staging, ScanRange::Stored).unwrap();
        let mut labels = Vec::new();
        while let Some(record) = scan.next_stored().unwrap() {
            let (_, datum) = record.unframe().unwrap().unwrap();
            let (_, body) = from_datum::<DoorRefusal>(&mut Judge::default(), datum).unwrap();
            labels.push(body.route);
        }
        labels
    }
}
