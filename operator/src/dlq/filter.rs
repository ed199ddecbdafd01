//! The selection of letters that a command acts on.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use dropgate_bus::Extent;
use dropgate_records::{Origin, RecordView};
use dropgate_schemas::binding::Decoded;
use dropgate_schemas::{Code, Contract, Sensitive};

use super::letter::Letter;
use super::{Agent, Counted, Facet, FailedCheck, RefusalKind, State};
use crate::context::RouteContext;
use crate::decoder::RecordSource;

/// A selection of letters.
///
/// A letter must match every field, and within a field any one value. An empty field matches all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The codes of any of a letter's violations.
    pub reasons: Vec<Code>,
    /// The rules of any of a letter's violations.
    pub rules: Vec<String>,
    /// The full names of the record types that carry one of `rules`, for rules that share a name.
    pub rule_records: Vec<String>,
    /// `NAME` or `NAME.vN`.
    pub contracts: Vec<String>,
    pub agents: Vec<String>,
    pub runs: Vec<String>,
    /// The names of stages or readers. No letter of a gate matches any.
    pub stages: Vec<String>,
    /// The facets for which a letter must have no value.
    pub without: Vec<Facet>,
    /// The bounds of the time at which a letter was staged.
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    pub ids: HashSet<Origin>,
    pub states: Vec<State>,
    /// The offsets of the dead-letter topic to read, by partition.
    pub within: Option<Extent>,
    /// The letters that a dry run counted. No other matches.
    pub counted: Option<Counted>,
}

fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

/// The least offsets that hold these positions, each a partition and an offset.
pub fn extent_around(positions: impl IntoIterator<Item = (i32, i64)>) -> Extent {
    let mut extent = Extent::new();
    for (partition, offset) in positions {
        let span = extent.entry(partition).or_insert(offset..offset);
        *span = span.start.min(offset)..span.end.max(offset.saturating_add(1));
    }
    extent
}

impl Filter {
    /// The filter for all open letters.
    pub fn open() -> Self {
        Self { states: vec![State::Open], ..Self::default() }
    }

    /// Whether anything but the state narrows it.
    pub fn is_narrowed(&self) -> bool {
        let Self {
            reasons,
            rules,
            rule_records,
            contracts,
            agents,
            runs,
            stages,
            without,
            since,
            until,
            ids,
            states: _,
            within: _,
            counted: _,
        } = self;
        since.is_some()
            || until.is_some()
            || !reasons.is_empty()
            || !ids.is_empty()
            || !without.is_empty()
            || [rules, rule_records, contracts, agents, runs, stages].iter().any(|names| !names.is_empty())
    }

    /// Whether it names a stage, a stage's reason, or a letter in the stages' topic `failed`.
    pub(crate) fn asks_for_stages(&self, failed: &str) -> bool {
        !self.stages.is_empty()
            || self.reasons.iter().any(|code| code.is_from_stage())
            || self.ids.iter().any(|id| id.topic == failed)
    }

    /// The filter for the gates' letters, and that for the stages'. `None` for a kind of which it can match none.
    pub(crate) fn split(&self, failed: &str) -> [Option<Self>; 2] {
        let part = |is_for_stages: bool| {
            let ids: HashSet<Origin> =
                self.ids.iter().filter(|id| (id.topic == failed) == is_for_stages).cloned().collect();
            let may_match = (self.ids.is_empty() || !ids.is_empty())
                && (is_for_stages || self.stages.is_empty())
                && allows(&self.reasons, |code| code.is_from_stage() == is_for_stages);
            // The id of a stage's letter is its position, which spares a search.
            let positions = ids.iter().map(|id| (id.partition, id.offset));
            let within =
                if is_for_stages && !ids.is_empty() { Some(extent_around(positions)) } else { self.within.clone() };
            may_match.then(|| Self { ids, within, ..self.clone() })
        };
        match [part(false), part(true)] {
            // Its names and ids are still checked.
            [None, None] => [Some(self.clone()), None],
            parts => parts,
        }
    }

    /// Whether the time lies in the filter's period.
    pub fn covers(&self, staged_at: DateTime<Utc>) -> bool {
        self.since.is_none_or(|since| since <= staged_at) && self.until.is_none_or(|until| staged_at < until)
    }

    pub(super) fn allows_state(&self, state: State) -> bool {
        allows(&self.states, |wanted| *wanted == state)
    }

    /// Checks all that needs no decoding of the record, except the ids.
    pub(super) fn allows_letter(&self, letter: &Letter<impl RecordView>) -> bool {
        let violations = letter.violations();
        let contract = letter.refused_as();
        // The source has the last word on the contract and the agent.
        let may_lack = |facet: &Facet| match facet {
            Facet::Reason => violations.is_empty(),
            Facet::Rule => violations.iter().all(|violation| violation.rule.is_none()),
            Facet::Contract => contract.is_none(),
            Facet::Agent => true,
            Facet::Stage => letter.failed_in().is_none(),
        };
        let is_counted =
            |counted: &Counted| counted.contains(letter.record.partition(), letter.record.offset(), letter.staged_at());
        self.allows_state(letter.state())
            && self.counted.as_ref().is_none_or(is_counted)
            && self.covers(letter.staged_at())
            && allows(&self.stages, |name| letter.failed_in().is_some_and(|failed_in| failed_in.name == *name))
            && allows(&self.reasons, |code| violations.iter().any(|violation| violation.code == *code))
            && allows(&self.rules, |rule| violations.iter().any(|violation| violation.rule.as_ref() == Some(rule)))
            && contract.is_none_or(|(name, version)| self.allows_contract(name, version))
            && self.without.iter().all(may_lack)
    }

    pub(super) fn allows_rule_record(&self, letter: &Letter<impl RecordView>, context: &RouteContext) -> bool {
        allows(&self.rule_records, |record| {
            FailedCheck::all(letter.violations(), context.contract_that_refused(letter)).iter().any(|check| {
                check.record.as_ref() == Some(record) && allows(&self.rules, |rule| check.rule.as_ref() == Some(rule))
            })
        })
    }

    /// False if it surely matches no letter of this kind.
    pub(super) fn may_match(&self, kind: &RefusalKind) -> bool {
        // Its schema may have been registered since it was counted.
        let may_have_gained_contract = kind.has_code(Code::UnknownSchema);
        let may_be_any_agent = may_have_gained_contract || kind.agent == Agent::Uncounted;
        let contract = kind.contract.as_deref().zip(kind.version);
        let is_contract = |wanted: &String| match contract {
            Some((name, version)) => Contract::is_meant_by(wanted, name, version),
            None => may_be_any_agent,
        };
        allows(&self.reasons, |code| kind.has_code(*code))
            && allows(&self.rules, |rule| kind.checks.iter().any(|check| check.rule.as_ref() == Some(rule)))
            && allows(&self.stages, |name| kind.stage.as_ref().is_some_and(|stage| stage.name == *name))
            && allows(&self.contracts, is_contract)
            && allows(&self.agents, |agent| may_be_any_agent || kind.agent.name() == Some(agent))
            && self.without.iter().all(|facet| kind.names(*facet).is_empty())
    }

    fn allows_contract(&self, name: &str, version: u32) -> bool {
        allows(&self.contracts, |wanted| Contract::is_meant_by(wanted, name, version))
    }

    /// Whether the letter must pass [`allows_source`](Self::allows_source) too.
    pub(super) fn needs_source(&self, letter: &Letter<impl RecordView>) -> bool {
        !self.agents.is_empty() || !self.runs.is_empty() || !self.without.is_empty() || self.needs_contract(letter)
    }

    /// A refusal names only a contract of its route, but the record may be of another.
    fn needs_contract(&self, letter: &Letter<impl RecordView>) -> bool {
        !self.contracts.is_empty() && letter.refusal.as_ref().is_none_or(|refusal| refusal.contract.is_none())
    }

    /// Checks a sink record's time, origin and warnings.
    pub(crate) fn allows_sink_record(&self, record: &impl RecordView) -> bool {
        DateTime::from_timestamp_millis(record.timestamp()).is_some_and(|time| self.covers(time))
            && (self.ids.is_empty() || record.origin().is_some_and(|origin| self.ids.contains(&origin)))
            && allows(&self.rules, |rule| record.warnings().contains(rule))
    }

    /// Whether it looks at a drop's contract or stamp.
    pub(crate) fn reads_drops(&self) -> bool {
        !self.contracts.is_empty() || !self.agents.is_empty() || !self.runs.is_empty()
    }

    pub(crate) fn allows_drop(&self, contract: &Contract, drop: Decoded<'_>, sensitive: Sensitive) -> bool {
        self.allows_contract(&contract.name, contract.version)
            && allows(&self.agents, |agent| contract.stamp_has(drop, "agent", agent, sensitive))
            && allows(&self.runs, |run| contract.stamp_has(drop, "run_id", run, sensitive))
    }

    pub(super) fn allows_source(&self, letter: &Letter<impl RecordView>, source: &RecordSource) -> bool {
        let allows_contract =
            || source.contract.as_ref().is_some_and(|contract| self.allows_contract(&contract.name, contract.version));
        (!self.needs_contract(letter) || allows_contract())
            && allows(&self.agents, |agent| source.agent.as_ref() == Some(agent))
            && allows(&self.runs, |run| source.run_id.as_ref() == Some(run))
            && (!self.without.contains(&Facet::Contract) || source.contract.is_none())
            && (!self.without.contains(&Facet::Agent) || Agent::new(source.agent.clone()) == Agent::Missing)
    }
}

#[cfg(test)]
mod tests {
    use dropgate_records::Action;

    use super::*;
    use crate::testing::{closed_letter, letter, time};

    fn names(names: &[&str]) -> Vec<String> {
        names.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_letter_must_match_every_field_and_any_value_of_each() {
        let all = Filter::default;
        for (filter, expected) in [
            (all(), true),
            (Filter { rules: names(&["other", "short"]), reasons: vec![Code::RuleFailed], ..all() }, true),
            (Filter { rules: names(&["short"]), reasons: vec![Code::Malformed], ..all() }, false),
            (Filter { rules: names(&["other"]), ..all() }, false),
            (Filter { contracts: names(&["note"]), ..all() }, true),
            (Filter { contracts: names(&["note.v2"]), ..all() }, false),
            (Filter { since: Some(time(5)), ..all() }, true),
            (Filter { until: Some(time(5)), ..all() }, false),
            (Filter { counted: Some(Counted::default()), ..all() }, false),
        ] {
            assert_eq!(filter.allows_letter(&letter(5)), expected, "{filter:?}");
        }
    }

    #[test]
    fn the_state_selects_letters_but_does_not_narrow_the_filter() {
        assert!(Filter::open().allows_letter(&letter(0)));
        assert!(!Filter::open().allows_letter(&closed_letter(0, Action::Replayed)));
        assert!(!Filter::open().is_narrowed());
        assert!(Filter { runs: names(&["run"]), ..Filter::open() }.is_narrowed());
    }

    #[test]
    fn a_record_is_decoded_only_for_what_its_refusal_does_not_say() {
        let by_contract = Filter { contracts: names(&["note"]), ..Filter::default() };
        let foreign = Letter { refusal: None, ..letter(0) };
        assert!(!by_contract.needs_source(&letter(0)));
        assert!(by_contract.needs_source(&foreign));
        assert!(!by_contract.allows_source(&foreign, &RecordSource::default()));

        let by_agent = Filter { agents: names(&["reader"]), ..Filter::default() };
        let from = |agent: &str| RecordSource { agent: Some(agent.into()), ..RecordSource::default() };
        assert!(by_agent.needs_source(&letter(0)));
        assert!(by_agent.allows_source(&letter(0), &from("reader")));
        assert!(!by_agent.allows_source(&letter(0), &from("writer")));
    }
}
