//! Letters counted by what they have in common.

use chrono::{DateTime, Utc};
use dropgate_records::Origin;
use dropgate_schemas::{Code, Violation};
use foldhash::HashMap;
use serde::Serialize;

use super::Filter;
use super::sink_search::fold_letters;
use crate::AdminError;
use crate::context::RouteContext;
use crate::decoder::RecordSource;

/// Agent names are untrusted, so their number and length are capped.
const MAX_GROUPS: usize = 10_000;
const MAX_AGENT_BYTES: usize = 1000;

/// The properties that the records of a group share. Reason, rule and path are those of the first violation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Cause {
    /// The stage or reader that has set them aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// `NAME.vN`.
    pub contract: Option<String>,
    pub reason: Option<Code>,
    pub rule: Option<String>,
    /// The path, with `*` for indexes and map keys.
    pub path: String,
    pub agent: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub cause: Cause,
    pub count: u64,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// The id of one of the records, and its message.
    pub example: Origin,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Summary {
    /// The largest first.
    pub groups: Vec<Group>,
    /// The number of records that came when there were too many groups already.
    pub ungrouped: u64,
}

#[derive(Default)]
pub(crate) struct Grouping {
    groups: HashMap<Cause, Group>,
    ungrouped: u64,
}

impl Grouping {
    /// Counts a record, and returns its group if it has one. `contract` overrides that of `source`.
    pub fn add(
        &mut self,
        id: &Origin,
        staged_at: DateTime<Utc>,
        source: RecordSource,
        contract: Option<String>,
        stage: Option<String>,
        first: Option<&Violation>,
    ) -> Option<&Group> {
        let path = first.map_or("", |first| &first.path);
        let cause = Cause {
            stage,
            reason: first.map(|first| first.code),
            rule: first.and_then(|first| first.rule.clone()),
            // The path of a schema's first difference has names from the other schema, and no data.
            path: match &source.contract {
                Some(contract) if first.is_some_and(|first| first.code != Code::SchemaNotAdmitted) => {
                    contract.path_pattern(path)
                }
                _ => path.into(),
            },
            contract: contract.or_else(|| source.contract.map(|contract| contract.to_string())),
            agent: source.agent.map(|mut agent| {
                agent.truncate(agent.floor_char_boundary(MAX_AGENT_BYTES));
                agent
            }),
        };
        if self.groups.len() == MAX_GROUPS && !self.groups.contains_key(&cause) {
            self.ungrouped += 1;
            return None;
        }
        let group = self.groups.entry(cause).or_insert_with_key(|cause| {
            let message = first.map(|first| first.message.clone()).unwrap_or_default();
            Group {
                cause: cause.clone(),
                count: 0,
                first_seen: staged_at,
                last_seen: staged_at,
                example: id.clone(),
                message,
            }
        });
        group.count += 1;
        group.first_seen = group.first_seen.min(staged_at);
        group.last_seen = group.last_seen.max(staged_at);
        Some(group)
    }

    pub fn finish(self) -> Summary {
        let mut summary = Summary::default();
        summary.add(Summary { groups: self.groups.into_values().collect(), ungrouped: self.ungrouped });
        summary
    }
}

impl Summary {
    /// Adds the groups of other letters.
    pub fn add(&mut self, other: Self) {
        self.ungrouped += other.ungrouped;
        self.groups.extend(other.groups);
        self.groups.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.cause.cmp(&b.cause)));
    }

    pub fn total(&self) -> u64 {
        self.groups.iter().map(|group| group.count).sum::<u64>() + self.ungrouped
    }
}

pub(crate) fn summarize(context: &RouteContext, filter: &Filter) -> Result<Summary, AdminError> {
    let grouping = fold_letters(context, filter, Grouping::default, |grouping, letter, letters| {
        let source = letters.decoder.identify(letter.fullest_record(), context.sensitive)?;
        let refusal = letter.refusal.as_ref();
        let contract =
            refusal.and_then(|refusal| Some(format!("{}.v{}", refusal.contract.as_ref()?, refusal.version?)));
        let stage = letter.failed_in().map(|failed_in| failed_in.name.clone());
        grouping.add(&letter.id, letter.staged_at(), source, contract, stage, letter.violations().first());
        Ok(())
    })?;
    Ok(grouping.finish())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{origin, time};

    fn add(grouping: &mut Grouping, offset: i64, agent: &str) {
        let source = RecordSource { agent: Some(agent.into()), ..RecordSource::default() };
        grouping.add(&origin(offset), time(offset), source, None, None, None);
    }

    #[test]
    fn the_largest_group_comes_first_with_its_period() {
        let mut grouping = Grouping::default();
        for (offset, agent) in [(1, "a"), (7, "b"), (3, "b")] {
            add(&mut grouping, offset, agent);
        }
        let largest = &grouping.finish().groups[0];
        assert_eq!(largest.count, 2);
        assert_eq!([largest.first_seen, largest.last_seen], [time(3), time(7)]);
        assert_eq!(largest.example, origin(7));
    }

    #[test]
    fn a_flood_of_agents_is_counted_without_further_groups() {
        let mut grouping = Grouping::default();
        for agent in (0..MAX_GROUPS + 5).chain([0]) {
            add(&mut grouping, 0, &agent.to_string());
        }
        let summary = grouping.finish();
        assert_eq!(summary.groups.len(), MAX_GROUPS);
        assert_eq!(summary.ungrouped, 5);
        assert_eq!(summary.total(), MAX_GROUPS as u64 + 6);
    }
}
