//! Which letters a command means.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use chrono::{DateTime, Utc};
use dropgate_records::RecordView;
use dropgate_records::{Action, Origin};
use dropgate_schemas::{Code, Contract};
use serde::{Deserialize, Serialize};

use super::Counted;
use super::letter_reader::Letter;
use crate::decoder::RecordSource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    Replayed,
    Discarded,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl State {
    pub const ALL: [Self; 3] = [Self::Open, Self::Replayed, Self::Discarded];

    pub(crate) fn after(action: Option<Action>) -> Self {
        match action {
            Some(Action::Replayed) => Self::Replayed,
            Some(Action::Discarded) => Self::Discarded,
            Some(Action::Purged | Action::SetAside | Action::AcceptedTopic) | None => Self::Open,
        }
    }
}

/// A letter must match every part, and within a part any one value. An empty part matches all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// These two look at all of its violations.
    pub reasons: Vec<Code>,
    pub rules: Vec<String>,
    /// `NAME` or `NAME.vN`.
    pub contracts: Vec<String>,
    pub agents: Vec<String>,
    pub runs: Vec<String>,
    /// When it was staged.
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    pub ids: HashSet<Origin>,
    pub states: Vec<State>,
    /// Where in the dead-letter topic to look, by partition. It spares reading the rest.
    pub within: Option<BTreeMap<i32, Range<i64>>>,
    /// The letters that a dry run counted. No other matches.
    pub counted: Option<Counted>,
}

fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

impl Filter {
    pub fn open() -> Self {
        Self { states: vec![State::Open], ..Self::default() }
    }

    /// Whether anything but the state narrows it.
    pub fn is_narrowed(&self) -> bool {
        let Self { reasons, rules, contracts, agents, runs, since, until, ids, states: _, within: _, counted: _ } =
            self;
        since.or(*until).is_some()
            || reasons.len() + rules.len() + contracts.len() + agents.len() + runs.len() + ids.len() > 0
    }

    pub fn covers(&self, staged_at: DateTime<Utc>) -> bool {
        self.since.is_none_or(|since| since <= staged_at) && self.until.is_none_or(|until| staged_at < until)
    }

    /// All that can be told without decoding the record.
    pub(super) fn allows_letter(&self, letter: &Letter) -> bool {
        let (violations, refusal) = (letter.violations(), letter.refusal.as_ref());
        let contract = refusal.and_then(|refusal| refusal.contract.as_ref().zip(refusal.version));
        let (partition, offset) = (letter.record.partition(), letter.record.offset());
        allows(&self.states, |state| *state == letter.state())
            && self.counted.as_ref().is_none_or(|counted| counted.contains(partition, offset, letter.staged_at()))
            && self.covers(letter.staged_at())
            && allows(&self.reasons, |code| violations.iter().any(|found| found.code == *code))
            && allows(&self.rules, |rule| violations.iter().any(|found| found.rule.as_ref() == Some(rule)))
            && contract.is_none_or(|(name, version)| self.allows_contract(name, version))
    }

    fn allows_contract(&self, name: &str, version: u32) -> bool {
        allows(&self.contracts, |wanted| Contract::is_meant_by(wanted, name, version))
    }

    pub(super) fn needs_source(&self, letter: &Letter) -> bool {
        self.agents.len() + self.runs.len() > 0 || self.needs_contract(letter)
    }

    /// A refusal names only a contract of its route, but the record may be of another.
    fn needs_contract(&self, letter: &Letter) -> bool {
        !self.contracts.is_empty() && letter.refusal.as_ref().is_none_or(|refusal| refusal.contract.is_none())
    }

    pub(super) fn allows_source(&self, letter: &Letter, source: &RecordSource) -> bool {
        (!self.needs_contract(letter)
            || source.contract.as_ref().is_some_and(|own| self.allows_contract(&own.name, own.version)))
            && allows(&self.agents, |agent| source.agent.as_ref() == Some(agent))
            && allows(&self.runs, |run| source.run_id.as_ref() == Some(run))
    }
}
