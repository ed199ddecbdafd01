//! Tries proposed contracts on past traffic. It writes nothing.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use dropgate_bus::Record;
use dropgate_records::{Origin, RecordView};
use dropgate_schemas::{Code, Contract, Contracts, Sensitive, Violation};
use serde::Serialize;
use serde_json::value::to_raw_value;

use crate::context::RouteContext;
use crate::decoder::Decoder;
use crate::dlq::sink_search::fold_letters;
use crate::dlq::summary::Grouping;
use crate::dlq::{Cause, Filter, Group, sensitive_paths};
use crate::predictor::VerdictPredictor;
use crate::{AdminError, Content};

const SAMPLES_PER_GROUP: u64 = 3;
/// Past this total, samples have no record.
const MAX_SAMPLE_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub struct Backtest {
    pub in_sink: u64,
    pub open_letters: u64,
    /// Sink records, grouped by their new first violation.
    pub newly_refused: Changes,
    /// Open letters, grouped by the violation that made them dead letters.
    pub now_passing: Changes,
}

/// The records that would get another verdict.
#[derive(Debug, Default)]
pub struct Changes {
    pub groups: Vec<Change>,
    pub total: u64,
}

/// The records that would get another verdict for one cause.
#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub group: Group,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Serialize)]
pub struct Sample {
    pub origin: Origin,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<Violation>,
    #[serde(flatten)]
    pub content: Option<Content>,
}

impl Sample {
    /// Masks what either folder marks. The record was decoded under `current`, and judged under `proposed`.
    fn mask(&mut self, current: &Contract, proposed: &Contracts) {
        for pointer in self.violations.iter_mut().flat_map(Violation::pointers_mut) {
            sensitive_paths::cut_path(current.schema.plan(), pointer);
        }
        if let Some(Content::Record(text)) = &self.content
            && let Some(plan) = proposed.matching(&current.schema).map(|contract| contract.schema.plan())
            && plan.has_sensitive_fields()
        {
            let mut json = serde_json::from_str(text.get()).unwrap_or_else(|_| Sensitive::MASK.into());
            sensitive_paths::mask(plan, &mut json);
            self.content = to_raw_value(&json).ok().map(Content::Record);
        }
    }
}

pub(crate) fn run(
    context: &RouteContext,
    proposed: &Contracts,
    baseline: Option<&Contracts>,
    period: &Filter,
) -> Result<Backtest, AdminError> {
    let mut predictor = VerdictPredictor::new(context, proposed);
    let mut baseline = baseline.map(|contracts| VerdictPredictor::new(context, contracts));
    let mut report = Backtest::default();

    let mut refused = ChangeCollector::new(context, proposed);
    let mut sink = context.read(&context.route.sink)?;
    while let Some(record) = sink.next()? {
        let staged_at = DateTime::from_timestamp_millis(record.timestamp()).unwrap_or_default();
        let Some(origin) = record.origin() else { continue };
        if !context.route.reads(&origin.topic) || !period.covers(staged_at) {
            continue;
        }
        report.in_sink += 1;
        let violations = predictor.verdict(&record, record.timestamp())?.violations;
        let Some(first) = violations.first() else { continue };
        if let Some(baseline) = &mut baseline
            && !baseline.verdict(&record, record.timestamp())?.passed()
        {
            continue;
        }
        refused.add(&origin, &record, staged_at, first, &violations)?;
    }
    report.newly_refused = refused.finish();

    let filter = Filter { since: period.since, until: period.until, ..Filter::open() };
    let start = || (0, ChangeCollector::new(context, proposed));
    let (open_letters, passing) = fold_letters(context, &filter, start, |(open_letters, passing), letter, letters| {
        *open_letters += 1;
        letters.fetch_original(letter)?;
        // No contract changes what a broker refuses, which drop holds a key, or a budget.
        if let Some(first) = letter.violations().first()
            && !matches!(first.code, Code::Unforwardable | Code::KeyReused | Code::OverBudget)
            && let Ok(record) = letter.content()
            && predictor.verdict(record, letter.staged_at().timestamp_millis())?.passed()
        {
            passing.add(&letter.id, record, letter.staged_at(), first, &[])?;
        }
        Ok(())
    })?;
    report.open_letters = open_letters;
    report.now_passing = passing.finish();
    Ok(report)
}

/// Groups records by cause, and keeps a few samples of each group.
struct ChangeCollector<'a> {
    proposed: &'a Contracts,
    sensitive: Sensitive,
    decoder: Decoder,
    grouping: Grouping,
    samples: HashMap<Cause, Vec<Sample>>,
    sample_bytes: usize,
}

impl<'a> ChangeCollector<'a> {
    fn new(context: &RouteContext, proposed: &'a Contracts) -> Self {
        Self {
            proposed,
            sensitive: context.sensitive,
            decoder: context.decoder(),
            grouping: Grouping::default(),
            samples: HashMap::new(),
            sample_bytes: 0,
        }
    }

    fn add(
        &mut self,
        origin: &Origin,
        record: &Record,
        staged_at: DateTime<Utc>,
        cause: &Violation,
        new_violations: &[Violation],
    ) -> Result<(), AdminError> {
        let source = self.decoder.identify(record, self.sensitive)?;
        let contract = source.contract.clone();
        let group = self.grouping.add(origin, staged_at, source, None, None, Some(cause));
        let Some(group) = group.filter(|group| group.count <= SAMPLES_PER_GROUP) else { return Ok(()) };

        let mut sample = Sample { origin: origin.clone(), violations: new_violations.to_vec(), content: None };
        self.sample_bytes += record.size();
        if self.sample_bytes <= MAX_SAMPLE_BYTES {
            sample.content = Some(self.decoder.decode(record, self.sensitive)?.content);
        }
        if self.sensitive == Sensitive::Mask
            && let Some(current) = contract
        {
            sample.mask(&current, self.proposed);
        }
        self.samples.entry(group.cause.clone()).or_default().push(sample);
        Ok(())
    }

    fn finish(mut self) -> Changes {
        let summary = self.grouping.finish();
        let total = summary.total();
        let with_samples =
            |group: Group| Change { samples: self.samples.remove(&group.cause).unwrap_or_default(), group };
        Changes { groups: summary.groups.into_iter().map(with_samples).collect(), total }
    }
}
