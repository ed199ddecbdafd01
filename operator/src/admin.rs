//! Every operation of an operator on one route.

use std::io;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::Project;
use dropgate_config::Route;
use dropgate_records::Origin;
use dropgate_schemas::{Contracts, Sensitive};

use crate::context::RouteContext;
use crate::dlq::{
    Acceptance, Counted, Cursor, DeadLetter, DeadLetters, Filter, Index, OnReplayEvent, Page, Purge, Replay, Replayed,
    SkippedLetter, Summary, acceptance, discard, filter_check, purge, replay, set_aside, summary,
};
use crate::{AdminError, Audit, Backtest, audit, backtest};

/// An operator's client for one route. The command line and the console both use it.
///
/// Every method blocks. Those that write to the ledger fence any other operator who is writing to it.
pub struct RouteAdmin {
    context: RouteContext,
}

impl RouteAdmin {
    /// `sensitive` says whether results show sensitive fields or mask them.
    pub fn new(project: Arc<Project>, route: &Route, sensitive: Sensitive) -> Self {
        Self { context: RouteContext { project, route: route.clone(), sensitive, on_progress: Box::new(|_, _| true) } }
    }

    /// Sets a callback for long reads. It gets the topic and the progress from 0 to 1, and returns false to stop.
    #[must_use]
    pub fn on_progress(mut self, callback: impl Fn(&str, f64) -> bool + Send + Sync + 'static) -> Self {
        self.context.on_progress = Box::new(callback);
        self
    }

    pub fn project(&self) -> &Project {
        &self.context.project
    }

    pub fn route(&self) -> &Route {
        &self.context.route
    }

    /// The matching dead letters, partition by partition, in the order in which they were refused.
    pub fn letters<'a>(&'a self, filter: &'a Filter) -> Result<DeadLetters<'a>, AdminError> {
        DeadLetters::open(&self.context, filter)
    }

    /// The matching dead letters, counted by cause.
    pub fn summary(&self, filter: &Filter) -> Result<Summary, AdminError> {
        summary::summarize(&self.context, filter)
    }

    /// Up to `limit` matching dead letters, newest first.
    ///
    /// Following the cursors gives each letter once. Only a rare one may be out of order.
    pub fn page(&self, index: &Index, filter: &Filter, from: Option<Cursor>, limit: usize) -> Result<Page, AdminError> {
        index.page(&self.context, filter, from, limit)
    }

    /// The letters that a filter names by their ids, with no long search of the sink.
    pub fn named_letters(&self, index: &Index, filter: &Filter) -> Result<Vec<DeadLetter>, AdminError> {
        index.named(&self.context, filter)
    }

    /// Brings an index's counts up to date. The first call reads every dead letter.
    pub fn refresh_index(&self, index: &Index) -> Result<(), AdminError> {
        index.refresh(&self.context)
    }

    /// Fails if the filter names a contract or a rule that does not exist.
    pub fn check_names(&self, filter: &Filter) -> Result<(), AdminError> {
        filter_check::check_names(&self.context, filter)
    }

    /// Checks the filter's names and ids, and returns the letters that it names but will not take.
    pub fn check_filter(&self, filter: &Filter) -> Result<Vec<SkippedLetter>, AdminError> {
        filter_check::check_filter(&self.context, filter)
    }

    /// Sends the matching letters back through staging. A letter that was replayed is never sent again.
    ///
    /// It takes only the letters that exist when it starts, so it ends even if they are refused again.
    pub fn replay(
        &self,
        filter: &Filter,
        options: &Replay,
        on_event: &mut OnReplayEvent<'_>,
    ) -> Result<Replayed, AdminError> {
        replay::replay(&self.context, filter, options, on_event)
    }

    /// Closes the matching open or superseded letters, and returns their number.
    pub fn discard(&self, filter: &Filter, who: &str, why: &str) -> Result<u64, AdminError> {
        discard::discard(&self.context, filter, who, why)
    }

    /// The dry run of [`discard`](Self::discard). `on_letter` gets the id of each letter that would be closed.
    pub fn would_discard(
        &self,
        filter: &Filter,
        on_letter: impl FnMut(&Origin) -> io::Result<()>,
    ) -> Result<Counted, AdminError> {
        discard::dry_run(&self.context, filter, on_letter)
    }

    /// Deletes each partition's letters up to the first that is open, or that was not staged `before`.
    pub fn purge(&self, before: DateTime<Utc>, who: &str) -> Result<Vec<Purge>, AdminError> {
        purge::purge(&self.context, before, who)
    }

    /// The dry run of [`purge`](Self::purge).
    pub fn would_purge(&self, before: DateTime<Utc>) -> Result<Vec<Purge>, AdminError> {
        purge::dry_run(&self.context, before)
    }

    /// Has the gate refuse a staged record for whose schema id the registry gives no answer, and returns that id.
    ///
    /// The records behind it in its partition that have the same id are refused too.
    pub fn set_aside(&self, origin: &Origin, who: &str, why: &str) -> Result<String, AdminError> {
        set_aside::set_aside(&self.context, origin, who, why)
    }

    /// Lets the route go on with a topic that was deleted or replaced. A missing topic is created.
    pub fn accept_topic(&self, topic: &str, who: &str, why: &str) -> Result<Acceptance, AdminError> {
        acceptance::accept_topic(&self.context, topic, who, why)
    }

    /// Checks that each staged record is in the sink or among the dead letters exactly once, with the same bytes.
    ///
    /// It covers what the gates had judged when it began, so they may keep running.
    pub fn audit(&self) -> Result<Audit, AdminError> {
        self.audit_from(&[])
    }

    /// An [`audit`](Self::audit) that leaves out what lies before these offsets.
    pub fn audit_from(&self, starts: &[Origin]) -> Result<Audit, AdminError> {
        audit::run(&self.context, starts)
    }

    /// Judges past traffic by the `proposed` contracts, each record as of the time when it was staged.
    ///
    /// A refusal is not new if the `baseline` contracts refuse the record too. Of `period`, only the times count.
    pub fn backtest(
        &self,
        proposed: &Contracts,
        baseline: Option<&Contracts>,
        period: &Filter,
    ) -> Result<Backtest, AdminError> {
        backtest::run(&self.context, proposed, baseline, period)
    }
}
