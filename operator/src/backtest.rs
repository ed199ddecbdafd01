//! Proposed contracts, tried on past traffic with the same judge. It writes nothing.

use std::collections::HashMap;

use chrono::DateTime;
use dropgate_bus::Record;
use dropgate_records::Origin;
use dropgate_records::RecordView;
use dropgate_schemas::{Code, Contract, Contracts, Sensitive, Violation};
use serde::Serialize;
use serde_json::value::to_raw_value;

use crate::dlq::letter_reader::LetterReader;
use crate::dlq::summary::Grouping;
use crate::dlq::{Cause, Filter, Group, sensitive_paths};
use crate::predictor::VerdictPredictor;
use crate::{AdminError, Content, RouteAdmin};

const SAMPLES_A_GROUP: u64 = 3;
/// Past this, samples have no record.
const SAMPLE_BYTES: usize = 16 << 20;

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
        self.violations.iter_mut().for_each(|found| sensitive_paths::cut_path(current.schema.plan(), &mut found.path));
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

/// Records that would get another verdict, for one cause.
#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub group: Group,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Default)]
pub struct Backtest {
    pub in_sink: u64,
    pub open_letters: u64,
    /// By their new first violation, and how many in all.
    pub newly_refused: (Vec<Change>, u64),
    /// By the violation that made them dead letters, and how many in all.
    pub now_passing: (Vec<Change>, u64),
}

#[derive(Default)]
struct Changes {
    grouping: Grouping,
    samples: HashMap<Cause, Vec<Sample>>,
    sample_bytes: usize,
}

impl Changes {
    fn finish(mut self) -> (Vec<Change>, u64) {
        let summary = self.grouping.finish();
        let total = summary.total();
        (
            summary
                .groups
                .into_iter()
                .map(|group| Change { samples: self.samples.remove(&group.cause).unwrap_or_default(), group })
                .collect(),
            total,
        )
    }
}

impl RouteAdmin {
    /// Each record is judged as of the time when it was staged. Of `period`, only the times count.
    ///
    /// A refusal is not new if the `baseline` contracts refuse the record too.
    pub fn backtest(
        &self,
        proposed: &Contracts,
        baseline: Option<&Contracts>,
        period: &Filter,
    ) -> Result<Backtest, AdminError> {
        let (mut predictor, mut decoder, mut report) =
            (VerdictPredictor::new(self, proposed), self.decoder(), Backtest::default());
        let mut baseline = baseline.map(|contracts| VerdictPredictor::new(self, contracts));
        let mut note = |changes: &mut Changes,
                        origin: &Origin,
                        record: &Record,
                        staged_at,
                        cause: Option<&Violation>,
                        violations| {
            let source = decoder.identify(record, self.sensitive)?;
            let contract = source.contract.clone();
            if let Some(group) = changes
                .grouping
                .add(origin, staged_at, source, None, cause)
                .filter(|group| group.count <= SAMPLES_A_GROUP)
            {
                changes.sample_bytes += record.size();
                let content = (changes.sample_bytes <= SAMPLE_BYTES)
                    .then(|| decoder.decode(record, self.sensitive))
                    .transpose()?;
                let mut sample =
                    Sample { origin: origin.clone(), violations, content: content.map(|decoded| decoded.content) };
                if let Some(current) = contract.filter(|_| self.sensitive == Sensitive::Mask) {
                    sample.mask(&current, proposed);
                }
                changes.samples.entry(group.cause.clone()).or_default().push(sample);
            }
            Ok::<_, AdminError>(())
        };

        let (mut sink, mut refused) = (self.pass(&self.route.sink)?, Changes::default());
        while let Some(record) = sink.next()? {
            let staged_at = DateTime::from_timestamp_millis(record.timestamp()).unwrap_or_default();
            let Some(origin) =
                record.origin().filter(|origin| self.route.reads(&origin.topic) && period.covers(staged_at))
            else {
                continue;
            };
            report.in_sink += 1;
            let violations = predictor.verdict(&record, record.timestamp())?.violations;
            if let Some(first) = violations.first().cloned()
                && baseline
                    .as_mut()
                    .map_or(Ok(true), |own| own.verdict(&record, record.timestamp()).map(|verdict| verdict.passed()))?
            {
                note(&mut refused, &origin, &record, staged_at, Some(&first), violations)?;
            }
        }

        let open = Filter { since: period.since, until: period.until, ..Filter::open() };
        let (mut letters, mut passing) = (LetterReader::open(self, &open)?, Changes::default());
        while let Some(letter) = letters.next()? {
            report.open_letters += 1;
            // No contract changes what a broker refuses.
            let first = letter.violations().first().filter(|first| first.code != Code::Unforwardable);
            if let (Ok(record), Some(_)) = (letter.content(), first)
                && predictor.verdict(record, letter.staged_at().timestamp_millis())?.passed()
            {
                note(&mut passing, &letter.id, record, letter.staged_at(), first, Vec::new())?;
            }
        }
        Ok(Backtest { newly_refused: refused.finish(), now_passing: passing.finish(), ..report })
    }
}
