//! Fixtures for unit tests, on the reference contracts.

use std::sync::{Arc, mpsc};

use dropgate_bus::{Delivery, EmbeddedBroker, ProducerRecord, Project, Registry, Sender};
use dropgate_config::Config;
use dropgate_devkit::reference::ResearchRequest;
use dropgate_producer::{Client, Run};
use dropgate_schemas::typed::Body;
use dropgate_schemas::{Contracts, Lock, frame};

pub fn project(config: Config) -> Arc<Project> {
    let contracts = Contracts::from_files(&Contracts::REFERENCE_FILES).unwrap();
    let mut lock = Lock::default();
    lock.extend(&contracts).unwrap();
    Arc::new(Project::new(config, &contracts, Registry::BuiltIn(lock)).unwrap())
}

pub fn request(question: &str) -> ResearchRequest {
    ResearchRequest { question: question.into(), allowed_sources: Vec::new(), as_of: Default::default() }
}

/// A record's value, with a new stamp.
pub fn framed<T: Body>(body: &T) -> Vec<u8> {
    let id = project(Config::default()).registry.id_of(T::contract(), "").unwrap();
    frame(id, &Run::fresh("agent").seal(body).unwrap())
}

/// A client of an embedded broker with no gate, whose topics have one partition.
pub struct Embedded {
    pub client: Client,
    _broker: EmbeddedBroker,
}

impl Embedded {
    pub fn start() -> Self {
        let mut config = Config::default();
        for route in &mut config.routes {
            route.partitions = 1;
        }
        let broker = EmbeddedBroker::start(&mut config).unwrap();
        Self { client: Client::new(project(config)), _broker: broker }
    }

    pub fn write_to_sink(&self, values: &[Vec<u8>]) {
        let config = &self.client.project.config;
        let sender = Sender::open(config, 100_000).unwrap();
        let (report, reports) = mpsc::channel();
        for value in values {
            let record = ProducerRecord { topic: &config.routes[0].sink, value: Some(value), ..Default::default() };
            let report = report.clone();
            assert!(sender.try_send(&record, move |delivery| report.send(delivery).unwrap()));
        }
        drop(report);
        assert!(reports.iter().all(|delivery| matches!(delivery, Delivery::Stored(_))));
    }
}
