//! What every operation on a route needs.

use std::sync::{Arc, Once};

use dropgate_bus::{Admin, BusError, Extent, Project, Record, Scan, ScanRange};
use dropgate_config::{Config, Route};
use dropgate_records::RecordView;
use dropgate_schemas::{Contract, Sensitive};

use crate::AdminError;
use crate::decoder::Decoder;
use crate::dlq::letter::Letter;

const RECORDS_PER_PROGRESS_REPORT: usize = 256;

type OnProgress = dyn Fn(&str, f64) -> bool + Send + Sync;

#[derive(Clone)]
pub(crate) struct RouteContext {
    pub project: Arc<Project>,
    pub route: Route,
    pub sensitive: Sensitive,
    pub on_progress: Arc<OnProgress>,
    /// Whether the letters are those of the route's stages and readers, in place of its gates'.
    pub is_for_stages: bool,
}

impl RouteContext {
    pub fn config(&self) -> &Config {
        &self.project.config
    }

    pub fn for_stages(&self) -> Self {
        Self { is_for_stages: true, ..self.clone() }
    }

    pub fn letters_topic(&self) -> &str {
        if self.is_for_stages { &self.route.stage_topics.failed } else { &self.route.dead }
    }

    /// The topic that replayed letters go to.
    pub fn replay_target(&self) -> &str {
        if self.is_for_stages { &self.route.stage_topics.requeued } else { self.route.replay_target() }
    }

    /// Whether the route's stages have a topic for letters that this operator can see.
    pub fn has_stage_letters(&self) -> Result<bool, AdminError> {
        match Admin::connect(self.config())?.layout(&self.route.stage_topics.failed) {
            Err(cause @ BusError::TopicDenied { .. }) => {
                // A gate asks every second while its console is open.
                static WARNED: Once = Once::new();
                WARNED.call_once(|| tracing::warn!(%cause, "the letters of stages are left out; run the script of `dropgate doctor --acls`"));
                Ok(false)
            }
            layout => Ok(layout?.is_some()),
        }
    }

    /// The contract that a letter's refusal names, as it is now.
    pub fn contract_that_refused(&self, letter: &Letter<impl RecordView>) -> Option<&Contract> {
        let (name, version) = letter.refused_as()?;
        Some(self.project.version_on(&self.route.name, name, version)?)
    }

    /// A decoder for staging and the letters. A stage's letter is a copy of a sink record.
    pub fn decoder(&self) -> Decoder {
        if self.is_for_stages { self.sink_decoder() } else { Decoder::new(self.project.clone(), &self.route) }
    }

    /// The same for the sink, which other routes may write too.
    pub fn sink_decoder(&self) -> Decoder {
        Decoder::for_sink(self.project.clone(), &self.route)
    }

    /// A reader of what `topic` holds now. Records that come later are not read.
    pub fn read<'a>(&'a self, topic: &'a str) -> Result<TopicReader<'a>, AdminError> {
        self.read_within(topic, None)
    }

    /// The same, for only these offsets if there are any.
    pub fn read_within<'a>(&'a self, topic: &'a str, within: Option<&Extent>) -> Result<TopicReader<'a>, AdminError> {
        let scan = match within {
            Some(within) => Scan::open_ranges(self.config(), topic, within)?,
            None => Scan::open(self.config(), topic, ScanRange::Stored)?,
        };
        Ok(TopicReader { scan, topic, on_progress: &*self.on_progress, records_read: 0 })
    }
}

/// A scan that reports its progress, and can be interrupted.
pub(crate) struct TopicReader<'a> {
    pub scan: Scan,
    topic: &'a str,
    on_progress: &'a OnProgress,
    records_read: usize,
}

impl TopicReader<'_> {
    pub fn next(&mut self) -> Result<Option<Record>, AdminError> {
        self.records_read += 1;
        if self.records_read.is_multiple_of(RECORDS_PER_PROGRESS_REPORT) {
            self.report_progress()?;
        }
        Ok(self.scan.next_stored()?)
    }

    /// Fails if the callback asks to stop.
    pub fn report_progress(&self) -> Result<(), AdminError> {
        let may_continue = (self.on_progress)(self.topic, self.scan.progress());
        if may_continue { Ok(()) } else { Err(AdminError::Interrupted) }
    }
}
