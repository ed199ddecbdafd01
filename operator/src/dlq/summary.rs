//! LetterReader counted by what they have in common.

use chrono::{DateTime, Utc};
use dropgate_records::Origin;
use dropgate_schemas::{Code, Violation};
use foldhash::HashMap;
use serde::Serialize;

use super::Filter;
use super::letter_reader::LetterReader;
use crate::decoder::RecordSource;
use crate::{AdminError, RouteAdmin};

/// An agent's name is a drop's own word, so there may be as many as there are letters.
const MAX_GROUPS: usize = 10_000;
const LONGEST_AGENT: usize = 1000;

/// What the records of a group share. All but the agent are of the first violation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Cause {
    /// With its version.
    pub contract: Option<String>,
    pub reason: Option<Code>,
    pub rule: Option<String>,
    /// With `*` for indexes and map keys.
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
    /// One of them, and its message.
    pub example: Origin,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Summary {
    /// The largest first.
    pub groups: Vec<Group>,
    /// Those that came when there were too many groups already.
    pub ungrouped: u64,
}

#[derive(Default)]
pub(crate) struct Grouping {
    groups: HashMap<Cause, Group>,
    ungrouped: u64,
}

impl Grouping {
    /// Gives the record's group. `contract` names it where the record itself does not.
    pub fn add(
        &mut self,
        id: &Origin,
        staged_at: DateTime<Utc>,
        source: RecordSource,
        contract: Option<String>,
        first: Option<&Violation>,
    ) -> Option<&Group> {
        let path = first.map_or("", |first| &first.path);
        let cause = Cause {
            reason: first.map(|first| first.code),
            rule: first.and_then(|first| first.rule.clone()),
            // The path of a schema's first difference has names from the other schema, and no data.
            path: match &source.contract {
                Some(own) if first.is_some_and(|first| first.code != Code::SchemaNotAdmitted) => own.path_pattern(path),
                _ => path.into(),
            },
            contract: contract.or_else(|| source.contract.map(|own| own.to_string())),
            agent: source.agent.map(|agent| {
                if agent.len() > LONGEST_AGENT {
                    agent[..agent.floor_char_boundary(LONGEST_AGENT)].into()
                } else {
                    agent
                }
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
        (group.count, group.first_seen, group.last_seen) =
            (group.count + 1, staged_at.min(group.first_seen), staged_at.max(group.last_seen));
        Some(group)
    }

    pub fn finish(self) -> Summary {
        let mut groups: Vec<Group> = self.groups.into_values().collect();
        groups.sort_by(|a, b| (b.count, &a.cause).cmp(&(a.count, &b.cause)));
        Summary { groups, ungrouped: self.ungrouped }
    }
}

impl Summary {
    pub fn total(&self) -> u64 {
        self.groups.iter().map(|group| group.count).sum::<u64>() + self.ungrouped
    }
}

impl RouteAdmin {
    pub fn summary(&self, filter: &Filter) -> Result<Summary, AdminError> {
        let (mut letters, mut grouping) = (LetterReader::open(self, filter)?, Grouping::default());
        letters.is_shallow = true;
        while let Some(letter) = letters.next()? {
            let source = letters.decoder.identify(letter.fullest_record(), self.sensitive)?;
            let contract = letter
                .refusal
                .as_ref()
                .and_then(|refusal| Some(format!("{}.v{}", refusal.contract.as_ref()?, refusal.version?)));
            grouping.add(&letter.id, letter.staged_at(), source, contract, letter.violations().first());
        }
        letters.require_all_met().map(|()| grouping.finish())
    }
}
