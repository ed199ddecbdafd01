//! Groups of dead letters as a text table.

use dropgate_operator::dlq::Group;

use super::table::aligned;
use crate::output::TIME_FORMAT;

const HEADINGS: [&str; 10] =
    ["count", "stage", "contract", "reason", "rule", "path", "agent", "first seen", "last seen", "example"];
const STAGE_COLUMN: usize = 1;
const MAX_CELL_CHARS: usize = 60;

pub struct GroupTable {
    pub heading: String,
    /// One for each group.
    pub rows: Vec<String>,
}

impl GroupTable {
    pub fn new<'g>(groups: impl Iterator<Item = &'g Group>) -> Self {
        let groups = Vec::from_iter(groups);
        let mut rows = vec![Vec::from(HEADINGS.map(String::from))];
        rows.extend(groups.iter().map(|group| cells(group)));
        if groups.iter().all(|group| group.cause.stage.is_none()) {
            for row in &mut rows {
                row.remove(STAGE_COLUMN);
            }
        }
        let mut rows = aligned(&rows, &[0]);
        Self { heading: rows.remove(0), rows }
    }
}

fn cells(group: &Group) -> Vec<String> {
    let cell =
        |text: Option<&str>| text.filter(|text| !text.is_empty()).unwrap_or("-").chars().take(MAX_CELL_CHARS).collect();
    let cause = &group.cause;
    vec![
        group.count.to_string(),
        cell(cause.stage.as_deref()),
        cell(cause.contract.as_deref()),
        cell(cause.reason.map(|code| code.to_string()).as_deref()),
        cell(cause.rule.as_deref()),
        cell(Some(&cause.path)),
        cell(cause.agent.as_deref()),
        group.first_seen.format(TIME_FORMAT).to_string(),
        group.last_seen.format(TIME_FORMAT).to_string(),
        group.example.to_string(),
    ]
}
