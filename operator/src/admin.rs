//! Where an operator works on one route. The command line and the console both call this.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use dropgate_bus::{BusError, Project, Record, RegistryError, Scan, ScanRange};
use dropgate_config::Route;
use dropgate_schemas::Sensitive;

use crate::decoder::Decoder;

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Output(#[from] std::io::Error),
    #[error(
        "this command was fenced, and has stopped: another operator has taken over the route's ledger, or a transaction outlasted its 10 s. Nothing is doubled, and it is safe to run it again"
    )]
    Fenced,
    #[error("stopped on request; what was done is in the ledger")]
    Interrupted,
    /// What the operator asked for cannot be done.
    #[error("{0}")]
    Request(String),
}

type Watcher = dyn Fn(&str, f64) -> bool + Send + Sync;

pub struct RouteAdmin {
    pub project: Arc<Project>,
    pub route: Route,
    pub sensitive: Sensitive,
    watcher: Box<Watcher>,
}

impl RouteAdmin {
    pub fn new(project: Arc<Project>, route: &Route, sensitive: Sensitive) -> Self {
        Self { route: route.clone(), project, sensitive, watcher: Box::new(|_, _| true) }
    }

    /// During long work, `watcher` is often told the topic that is being read and how far, from 0 to 1. False stops it.
    pub fn watched(self, watcher: impl Fn(&str, f64) -> bool + Send + Sync + 'static) -> Self {
        Self { watcher: Box::new(watcher), ..self }
    }

    pub(crate) fn decoder(&self) -> Decoder {
        Decoder::new(self.project.clone(), &self.route.staging)
    }

    /// What `topic` holds now. Records that come later are not read.
    pub(crate) fn pass<'a>(&'a self, topic: &'a str) -> Result<TopicReader<'a>, AdminError> {
        self.pass_within(topic, None)
    }

    /// The same for only these offsets, by partition.
    pub(crate) fn pass_within<'a>(
        &'a self,
        topic: &'a str,
        within: Option<&BTreeMap<i32, Range<i64>>>,
    ) -> Result<TopicReader<'a>, AdminError> {
        let config = &self.project.config;
        let scan = match within {
            Some(within) => Scan::open_ranges(config, topic, within)?,
            None => Scan::open(config, topic, ScanRange::Stored)?,
        };
        Ok(TopicReader { scan, topic, watcher: &*self.watcher, read: 0 })
    }
}

pub(crate) struct TopicReader<'a> {
    pub scan: Scan,
    topic: &'a str,
    watcher: &'a Watcher,
    read: usize,
}

impl TopicReader<'_> {
    pub fn next(&mut self) -> Result<Option<Record>, AdminError> {
        self.read += 1;
        if self.read.is_multiple_of(256) {
            self.tell_progress()?;
        }
        Ok(self.scan.next_stored()?)
    }

    pub fn tell_progress(&self) -> Result<(), AdminError> {
        if (self.watcher)(self.topic, self.scan.progress()) { Ok(()) } else { Err(AdminError::Interrupted) }
    }
}
