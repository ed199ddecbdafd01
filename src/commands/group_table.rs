//! Groups of dead letters as a text table.

use dropgate_operator::dlq::Group;

use crate::output::TIME_FORMAT;

const HEADINGS: [&str; 9] =
    ["count", "contract", "reason", "rule", "path", "agent", "first seen", "last seen", "example"];
const MAX_CELL_CHARS: usize = 60;

type Row = [String; HEADINGS.len()];

pub struct GroupTable {
    pub heading: String,
    /// One for each group.
    pub rows: Vec<String>,
}

impl GroupTable {
    pub fn new<'g>(groups: impl Iterator<Item = &'g Group>) -> Self {
        let heading = HEADINGS.map(String::from);
        let rows: Vec<Row> = groups.map(cells).collect();
        let mut widths = HEADINGS.map(str::len);
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let line = |row: &Row| {
            let rest: String = row.iter().zip(widths).skip(1).map(|(cell, width)| format!("  {cell:width$}")).collect();
            format!("{:>width$}{}", row[0], rest.trim_end(), width = widths[0])
        };
        Self { heading: line(&heading), rows: rows.iter().map(line).collect() }
    }
}

fn cells(group: &Group) -> Row {
    let cell =
        |text: Option<&str>| text.filter(|text| !text.is_empty()).unwrap_or("-").chars().take(MAX_CELL_CHARS).collect();
    let cause = &group.cause;
    [
        group.count.to_string(),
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
