//! Every operation of an operator on one route.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use dropgate_bus::Project;
use dropgate_config::Route;
use dropgate_records::Origin;
use dropgate_schemas::{Contracts, Sensitive};

use crate::context::RouteContext;
use crate::dlq::letter_reader::LetterReader;
use crate::dlq::{
    Acceptance, ByTopic, Counted, Cursor, DeadLetter, DeadLetters, Difference, Filter, Index, MergedPage,
    OnReplayEvent, Page, Purge, Replay, Replayed, SkippedLetter, Summary, acceptance, applied_fix, discard,
    filter_check, merged_page, purge, reopen, replay, set_aside, summary,
};
use crate::parallel::in_parallel;
use crate::stages::{Consumer, StageAudit, audit as stage_audit, replays};
use crate::trace::{self, Trace, TraceQuery};
use crate::{AdminError, Audit, Backtest, audit, backtest};

/// An operator's client for one route. The command line and the console both use it.
///
/// Every method blocks. Those that write to the ledger fence any other operator who is writing to it.
pub struct RouteAdmin {
    pub(crate) context: RouteContext,
}

impl RouteAdmin {
    /// `sensitive` says whether results show sensitive fields or mask them.
    pub fn new(project: Arc<Project>, route: &Route, sensitive: Sensitive) -> Self {
        let on_progress = Arc::new(|_: &str, _| true);
        Self { context: RouteContext { project, route: route.clone(), sensitive, on_progress, is_for_stages: false } }
    }

    /// Sets a callback for long reads. It gets the topic and the progress from 0 to 1, and returns false to stop.
    #[must_use]
    pub fn on_progress(mut self, callback: impl Fn(&str, f64) -> bool + Send + Sync + 'static) -> Self {
        self.context.on_progress = Arc::new(callback);
        self
    }

    pub fn project(&self) -> &Project {
        &self.context.project
    }

    pub fn route(&self) -> &Route {
        &self.context.route
    }

    /// The topic whose letters its methods work on.
    pub fn letters_topic(&self) -> &str {
        self.context.letters_topic()
    }

    pub fn is_for_stages(&self) -> bool {
        self.context.is_for_stages
    }

    /// A client for the letters of the route's stages and readers, in place of its gates'.
    #[must_use]
    pub fn for_stages(&self) -> Self {
        Self { context: self.context.for_stages() }
    }

    /// A client and a filter for each kind of letter that `filter` may match: the gates', and the stages'.
    pub fn for_reading(&self, filter: &Filter) -> Result<Vec<(Self, Filter)>, AdminError> {
        let [of_gates, mut of_stages] = filter.split(&self.route().stage_topics.failed);
        if of_gates.is_some() && of_stages.is_some() && !self.context.has_stage_letters()? {
            of_stages = None;
        }
        let of_gates = of_gates.map(|filter| (Self { context: self.context.clone() }, filter));
        Ok(of_gates.into_iter().chain(of_stages.map(|filter| (self.for_stages(), filter))).collect())
    }

    /// The same for a replay or a discard, which takes a stage's letters only if the filter asks for them.
    pub fn for_change(&self, filter: &Filter) -> Result<Vec<(Self, Filter)>, AdminError> {
        if filter.asks_for_stages(&self.route().stage_topics.failed) {
            return self.for_reading(filter);
        }
        Ok(vec![(Self { context: self.context.clone() }, filter.clone())])
    }

    /// The matching dead letters, partition by partition, in the order in which they were refused.
    pub fn letters<'a>(&'a self, filter: &'a Filter) -> Result<DeadLetters<'a>, AdminError> {
        DeadLetters::open(&self.context, filter)
    }

    /// The matching dead letters, counted by cause.
    pub fn summary(&self, filter: &Filter) -> Result<Summary, AdminError> {
        summary::summarize(&self.context, filter)
    }

    /// The number of open letters of each stage and reader, by its consumer group.
    pub(crate) fn open_letters_by_group(&self) -> Result<HashMap<String, u64>, AdminError> {
        let mut counts = HashMap::new();
        if self.context.has_stage_letters()? {
            let context = self.context.for_stages();
            let filter = Filter::open();
            let mut letters = LetterReader::open_by_ledger(&context, &filter)?.without_originals();
            while let Some(letter) = letters.next()? {
                if let Some(failed_in) = letter.refusal.and_then(|refusal| refusal.stage) {
                    *counts.entry(failed_in.group).or_default() += 1;
                }
            }
        }
        Ok(counts)
    }

    /// Up to `limit` matching dead letters, newest first.
    ///
    /// Following the cursors gives each letter once. Only a rare one may be out of order.
    pub fn page(&self, index: &Index, filter: &Filter, from: Option<Cursor>, limit: usize) -> Result<Page, AdminError> {
        if from.is_none() {
            index.check_names(&self.context, filter)?;
        }
        index.page(&self.context, filter, from, limit)
    }

    /// The same for the letters of gates and of stages together.
    pub fn merged_page(
        &self,
        index: &Index,
        filter: &Filter,
        mut from: Option<ByTopic<Cursor>>,
        limit: usize,
    ) -> Result<MergedPage, AdminError> {
        if from.is_none() {
            index.check_names(&self.context, filter)?;
        }
        let searches = Vec::from_iter(self.for_reading(filter)?.into_iter().map(|(admin, filter)| {
            let from = from.as_mut().map(|from| std::mem::take(from.get_mut(admin.is_for_stages())));
            (admin, filter, from)
        }));
        let found =
            in_parallel(&searches, |(admin, filter, from)| index.page(&admin.context, filter, from.clone(), limit));
        let mut pages = ByTopic::default();
        for ((admin, ..), page) in searches.iter().zip(found) {
            *pages.get_mut(admin.is_for_stages()) = page?;
        }
        Ok(merged_page::merge(pages, limit))
    }

    /// What the replay of the filter's first letter has changed. `None` if that can no longer be found.
    pub fn applied_fix(&self, filter: &Filter) -> Result<Option<Vec<Difference>>, AdminError> {
        applied_fix::find(&self.context, filter)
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

    /// Makes the matching discarded letters open again, and returns their number.
    pub fn reopen(&self, filter: &Filter, who: &str) -> Result<u64, AdminError> {
        reopen::reopen(&self.context, filter, who)
    }

    /// Deletes each partition's letters up to the first that is open, or that was not staged `before`.
    pub fn purge(&self, before: DateTime<Utc>, who: &str) -> Result<Vec<Purge>, AdminError> {
        purge::purge(&self.context, before, who)
    }

    /// Deletes the replays to stages and readers that were made before a time, up to the first that still waits.
    pub fn purge_finished_replays(&self, before: DateTime<Utc>) -> Result<(), AdminError> {
        if self.context.config().backend.has_admin_api && self.context.has_stage_letters()? {
            replays::purge(self.context.config(), self.route(), before)?;
        }
        Ok(())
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

    /// Checks that each input of a stage is done, set aside or waiting, with the outputs of exactly one run.
    pub fn audit_stage(&self, stage: &Consumer) -> Result<StageAudit, AdminError> {
        stage_audit::run(&self.context, stage)
    }

    /// All that has come of the drops that match, and all that led to them, on every route of the project.
    pub fn trace(&self, query: &TraceQuery) -> Result<Trace, AdminError> {
        trace::run(&self.context, query)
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
