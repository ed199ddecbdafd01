//! `summary`, `ls`, `show` and `export`.

use anyhow::Result;
use dropgate_operator::dlq::{DeadLetter, Filter, State, Summary, mark_compactly, mark_lines};
use dropgate_operator::{Content, RouteAdmin};
use dropgate_schemas::{Sensitive, Violation};
use serde_json::{Value, json};

use super::selection::checked;
use crate::commands::group_table::GroupTable;
use crate::commands::tail::warn_if_trimmed;
use crate::output::{Output, TIME_FORMAT, contract_label, count, mended_by_line, note, with_violations};
use crate::status::Status;

pub fn summary(admin: &RouteAdmin, filter: &Filter, out: &mut Output) -> Result<Status> {
    let mut summary = Summary::default();
    for (admin, filter) in checked(admin.for_reading(filter)?)? {
        summary.add(admin.summary(&filter)?);
    }
    let table = GroupTable::new(summary.groups.iter());
    for (index, (group, row)) in summary.groups.iter().zip(table.rows).enumerate() {
        out.result(group, || if index == 0 { vec![table.heading.clone(), row] } else { vec![row] })?;
    }
    if summary.ungrouped > 0 {
        out.result(&json!({"ungrouped": summary.ungrouped}), || {
            [format!("and {} in further groups; narrow it with a filter", summary.ungrouped)]
        })?;
    }
    finish(summary.total(), filter, out)
}

pub fn list(
    admin: &RouteAdmin,
    filter: &Filter,
    limit: Option<u64>,
    lines: fn(&DeadLetter) -> Vec<String>,
    out: &mut Output,
) -> Result<Status> {
    let mut shown = 0;
    for (admin, filter) in checked(admin.for_reading(filter)?)? {
        let mut letters = admin.letters(&filter)?;
        warn_if_trimmed(admin.project(), letters.is_trimmed());
        while Some(shown) != limit
            && let Some(letter) = letters.next_letter()?
        {
            shown += 1;
            out.result(&letter, || lines(&letter))?;
        }
    }
    finish(shown, filter, out)
}

pub fn export(admin: &RouteAdmin, filter: &Filter, out: &mut Output) -> Result<Status> {
    out.always_json();
    list(admin, filter, None, |_| Vec::new(), out)
}

fn finish(letters: u64, filter: &Filter, out: &mut Output) -> Result<Status> {
    out.flush()?;
    note(&count(letters, if filter.states == [State::Open] { "open letter" } else { "letter" }));
    Ok(Status::Success)
}

fn violations(letter: &DeadLetter) -> &[Violation] {
    // A stage's reason is about no field of the record.
    letter.refusal.as_ref().filter(|refusal| refusal.stage.is_none()).map_or(&[], |refusal| &refusal.violations)
}

fn heading(letter: &DeadLetter) -> Vec<String> {
    let Some(refusal) = &letter.refusal else {
        return vec![format!("{}  {}  (not from the gate)", letter.origin, letter.state)];
    };
    let contract = contract_label(refusal.contract.as_deref(), refusal.version);
    let agent = letter.agent.as_deref().unwrap_or("-");
    let time = refusal.staged_at.format(TIME_FORMAT);
    let mut heading = format!("{}  {}  {contract}  {agent}  {time}", letter.origin, letter.state);
    if let Some(failed_in) = &refusal.stage {
        heading += &format!("  set aside by {}", failed_in.name);
    }
    let mut lines: Vec<String> = with_violations(heading, &refusal.violations).collect();
    if refusal.omitted > 0 {
        lines.push(format!("  and {} more", refusal.omitted));
    }
    if let Some(accepted) = &letter.superseded_by {
        lines.push(format!("  its drop has since been accepted as {accepted}"));
    }
    lines
}

enum ShownRecord {
    Tree(Value),
    /// For a record that does not decode, or is nested too deeply to be laid out.
    Line(String),
}

fn shown_record(letter: &DeadLetter) -> ShownRecord {
    match (&letter.content, &letter.hex) {
        (Content::Record(json), _) if let Ok(tree) = serde_json::from_str(json.get()) => ShownRecord::Tree(tree),
        (Content::Record(json), _) => ShownRecord::Line(json.get().into()),
        (Content::Undecoded(why), None) => ShownRecord::Line(format!("(not decoded: {why}; --reveal shows its bytes)")),
        (Content::Undecoded(_), Some(hex)) => {
            ShownRecord::Line(format!("({} in hex) {hex}", count(hex.len() as u64 / 2, "byte")))
        }
    }
}

pub fn brief(letter: &DeadLetter) -> Vec<String> {
    let record = match shown_record(letter) {
        ShownRecord::Tree(record) => mark_compactly(&record, violations(letter)),
        ShownRecord::Line(line) => line,
    };
    let mut lines = heading(letter);
    lines.push(format!("  {record}"));
    lines
}

pub fn in_full(letter: &DeadLetter) -> Vec<String> {
    let mut lines = heading(letter);
    let mut envelope = json!(letter.key);
    envelope["headers"] = json!(letter.headers);
    lines.push(format!("  {envelope}"));
    if let Some(refusal) = letter.refusal.as_ref().filter(|refusal| refusal.replays > 0) {
        let replays = count(refusal.replays.into(), "replay");
        lines.push(format!("  after {replays}; first staged as {}", refusal.first_origin));
        lines.extend(mended_by_line(&refusal.mended_by));
    }
    if let Some(failed_in) = letter.refusal.as_ref().and_then(|refusal| refusal.stage.as_ref()) {
        lines.push(format!("  read at {}; {} failed", failed_in.input, count(failed_in.attempts.into(), "attempt")));
    }
    match letter.error.as_deref() {
        Some(Sensitive::MASK) => lines.push("  error: <masked>; --reveal shows it".into()),
        Some(error) => lines.extend(error.lines().map(|line| format!("  | {line}"))),
        None => {}
    }
    if let Some(action) = &letter.closed {
        let mut line = format!("  {} by {} at {}", letter.state, action.who, action.at.format(TIME_FORMAT));
        for (label, text) in [("because", &action.why), ("as", &action.as_contract), ("with the fix", &action.fix)] {
            if let Some(text) = text {
                line += &format!(", {label} {text}");
            }
        }
        lines.push(line);
    }
    match shown_record(letter) {
        ShownRecord::Line(line) => lines.push(line),
        ShownRecord::Tree(record) => {
            for mut line in mark_lines(&record, violations(letter)) {
                for violation in line.violations {
                    line.text += &format!("   ◀── {}", violation.message);
                }
                lines.push(line.text);
            }
        }
    }
    lines.push(String::new());
    lines
}
