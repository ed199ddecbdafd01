//! Refusals, counted by all that a filter can ask of them except their run and their time. It does no I/O.

use std::cmp::Reverse;
use std::fmt;
use std::sync::{Arc, OnceLock};

use dropgate_records::stage::FailedIn;
use dropgate_schemas::{Code, Contract, Violation};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Agent names are untrusted, so a longer one is not counted by name.
pub(crate) const MAX_NAME_BYTES: usize = 200;

/// A property by which refusals are counted and filtered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    Reason,
    Rule,
    Contract,
    Agent,
    Stage,
}

impl Facet {
    pub const ALL: [Self; 5] = [Self::Reason, Self::Rule, Self::Contract, Self::Agent, Self::Stage];
}

impl fmt::Display for Facet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Agent {
    Named(String),
    /// The record has no stamp that can be read, or its agent is blank or masked.
    #[default]
    Missing,
    /// It may have one, but there are too many names, or the stamp is not in the letter.
    Uncounted,
}

impl Agent {
    pub fn new(name: Option<String>) -> Self {
        match name {
            Some(name) if name.trim().is_empty() => Self::Missing,
            Some(name) if name.len() > MAX_NAME_BYTES => Self::Uncounted,
            Some(name) => Self::Named(name),
            None => Self::Missing,
        }
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }
}

/// A check that a record has failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FailedCheck {
    pub code: Code,
    pub rule: Option<String>,
    /// The record type that carries the rule. `None` if the contract no longer has the rule.
    pub record: Option<String>,
}

impl FailedCheck {
    /// One for each different check among the violations.
    pub(crate) fn all(violations: &[Violation], contract: Option<&Contract>) -> Vec<Self> {
        let mut checks = Vec::from_iter(violations.iter().map(|violation| Self {
            code: violation.code,
            rule: violation.rule.clone(),
            record: contract.and_then(|contract| contract.rule_of(violation)).map(|found| found.record.name.clone()),
        }));
        checks.sort_unstable();
        checks.dedup();
        checks
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StageId {
    pub name: String,
    pub group: String,
}

impl From<&FailedIn> for StageId {
    fn from(failed_in: &FailedIn) -> Self {
        Self { name: failed_in.name.clone(), group: failed_in.group.clone() }
    }
}

/// What refusals that are counted together have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RefusalKind {
    pub contract: Option<String>,
    pub version: Option<u32>,
    pub agent: Agent,
    /// For the letter of a stage or a reader.
    pub stage: Option<StageId>,
    pub checks: Vec<FailedCheck>,
}

impl RefusalKind {
    /// Its values of a facet, each once.
    pub(super) fn names(&self, facet: Facet) -> Vec<String> {
        let mut names = match facet {
            Facet::Reason => Vec::from_iter(self.checks.iter().map(|check| check.code.to_string())),
            Facet::Rule => Vec::from_iter(self.checks.iter().filter_map(|check| check.rule.clone())),
            Facet::Contract => Vec::from_iter(self.contract.clone()),
            Facet::Agent => Vec::from_iter(self.agent.name().map(Into::into)),
            Facet::Stage => Vec::from_iter(self.stage.as_ref().map(|stage| stage.name.clone())),
        };
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether a filter for this name would find it.
    pub(super) fn has_name(&self, facet: Facet, wanted: &str) -> bool {
        match self.contract.as_deref().zip(self.version) {
            Some((name, version)) if facet == Facet::Contract => Contract::is_meant_by(wanted, name, version),
            _ => self.names(facet).iter().any(|name| name == wanted),
        }
    }

    pub fn has_code(&self, code: Code) -> bool {
        self.checks.iter().any(|check| check.code == code)
    }
}

/// The refusals of one facet.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FacetCounts {
    /// Each name with the number that a filter for it would find, the most first.
    pub named: Vec<(String, u64)>,
    /// The number that have no such name.
    pub without: u64,
    /// The number whose name is not known.
    pub uncounted: u64,
}

#[derive(Debug, Default)]
pub struct KindCounts {
    counts: Vec<(Arc<RefusalKind>, u64)>,
    /// For each of [`Facet::ALL`]. A page asks for them every second.
    by_facet: [OnceLock<FacetCounts>; Facet::ALL.len()],
}

impl FromIterator<(Arc<RefusalKind>, u64)> for KindCounts {
    fn from_iter<I: IntoIterator<Item = (Arc<RefusalKind>, u64)>>(counts: I) -> Self {
        Self { counts: counts.into_iter().filter(|(_, count)| *count > 0).collect(), ..Self::default() }
    }
}

impl KindCounts {
    pub fn iter(&self) -> impl Iterator<Item = (&RefusalKind, u64)> {
        self.counts.iter().map(|(kind, count)| (&**kind, *count))
    }

    pub fn total(&self) -> u64 {
        self.count(|_| true)
    }

    pub fn count(&self, is_wanted: impl Fn(&RefusalKind) -> bool) -> u64 {
        self.iter().filter(|(kind, _)| is_wanted(kind)).map(|(_, count)| count).sum()
    }

    #[must_use]
    pub fn only(&self, is_wanted: impl Fn(&RefusalKind) -> bool) -> Self {
        self.counts.iter().filter(|(kind, _)| is_wanted(kind)).cloned().collect()
    }

    #[must_use]
    pub fn and(&self, more: &Self) -> Self {
        self.counts.iter().chain(&more.counts).cloned().collect()
    }

    pub fn by(&self, facet: Facet) -> &FacetCounts {
        self.by_facet[facet as usize].get_or_init(|| self.add_up(facet))
    }

    fn add_up(&self, facet: Facet) -> FacetCounts {
        let mut counts = FacetCounts::default();
        let mut by_name = HashMap::<String, u64>::default();
        for (kind, count) in self.iter() {
            let names = kind.names(facet);
            if facet == Facet::Agent && kind.agent == Agent::Uncounted {
                counts.uncounted += count;
            } else if names.is_empty() {
                counts.without += count;
            }
            for name in names {
                *by_name.entry(name).or_default() += count;
            }
        }
        counts.named = by_name.into_iter().collect();
        counts.named.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(agent: Option<&str>, rules: &[&str]) -> Arc<RefusalKind> {
        let check = |rule: &&str| FailedCheck { code: Code::RuleFailed, rule: Some((*rule).into()), record: None };
        let agent = Agent::new(agent.map(Into::into));
        RefusalKind { agent, checks: rules.iter().map(check).collect(), ..RefusalKind::default() }.into()
    }

    #[test]
    fn a_refusal_counts_once_under_each_name_and_those_without_a_name_count_too() {
        let long = "x".repeat(MAX_NAME_BYTES + 1);
        let counts = KindCounts::from_iter([
            (kind(Some("a"), &["short", "cited"]), 2),
            (kind(Some(" "), &["short"]), 3),
            (kind(None, &[]), 4),
            (kind(Some(&long), &[]), 5),
        ]);
        assert_eq!(counts.by(Facet::Reason).named, [("rule_failed".into(), 5)]);
        assert_eq!(counts.by(Facet::Rule).named, [("short".into(), 5), ("cited".into(), 2)]);
        assert_eq!(*counts.by(Facet::Agent), FacetCounts { named: vec![("a".into(), 2)], without: 7, uncounted: 5 });
    }
}
