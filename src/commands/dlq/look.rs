//! `summary`, `ls`, `show` and `export`.

use anyhow::Result;
use dropgate_operator::dlq::{DeadLetter, Filter, State, mark_compactly, mark_lines};
use dropgate_operator::{Content, RouteAdmin};
use dropgate_schemas::Violation;
use serde_json::{Value, json};

use crate::Finding;
use crate::commands::tail::{contract, warn_if_trimmed};
use crate::output::{Output, TIME, count, note, with_violations};

pub fn summary(admin: &RouteAdmin, filter: &Filter, out: &mut Output) -> Result<Finding> {
    super::check(admin, filter)?;
    let summary = admin.summary(filter)?;
    let mut rows = super::table(summary.groups.iter()).into_iter();
    for (at, group) in summary.groups.iter().enumerate() {
        out.result(group, || Vec::from_iter(rows.by_ref().take(if at == 0 { 2 } else { 1 })))?;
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
) -> Result<Finding> {
    super::check(admin, filter)?;
    let (mut letters, mut shown) = (admin.letters(filter)?, 0);
    warn_if_trimmed(&admin.project, letters.is_trimmed());
    while Some(shown) != limit
        && let Some(letter) = letters.next_letter()?
    {
        shown += 1;
        out.result(&letter, || lines(&letter))?;
    }
    finish(shown, filter, out)
}

pub fn export(admin: &RouteAdmin, filter: &Filter, out: &mut Output) -> Result<Finding> {
    out.always_json();
    list(admin, filter, None, |_| Vec::new(), out)
}

fn finish(letters: u64, filter: &Filter, out: &mut Output) -> Result<Finding> {
    out.flush()?;
    note(&count(letters, if filter.states == [State::Open] { "open letter" } else { "letter" }));
    Ok(Finding::AllWell)
}

fn violations(letter: &DeadLetter) -> &[Violation] {
    letter.refusal.as_ref().map_or(&[], |refusal| &refusal.violations)
}

fn heading(letter: &DeadLetter) -> Vec<String> {
    let Some(refusal) = &letter.refusal else {
        return vec![format!("{}  {}  (not from the gate)", letter.origin, letter.state)];
    };
    let (name, time) = (contract(&refusal.contract, refusal.version), refusal.staged_at.format(TIME));
    let heading =
        format!("{}  {}  {name}  {}  {time}", letter.origin, letter.state, letter.agent.as_deref().unwrap_or("-"));
    with_violations(heading, &refusal.violations)
        .chain((refusal.omitted > 0).then(|| format!("  and {} more", refusal.omitted)))
        .collect()
}

/// The record as a tree, or else the one line that stands for it.
fn record(letter: &DeadLetter) -> Result<Value, String> {
    match (&letter.content, &letter.hex) {
        (Content::Record(json), _) => serde_json::from_str(json.get()).map_err(|_| json.get().into()),
        (Content::Undecoded(why), None) => Err(format!("(not decoded: {why}; --reveal shows its bytes)")),
        (Content::Undecoded(_), Some(hex)) => Err(format!("({} in hex) {hex}", count(hex.len() as u64 / 2, "byte"))),
    }
}

pub fn brief(letter: &DeadLetter) -> Vec<String> {
    let record = record(letter).map_or_else(|line| line, |record| mark_compactly(&record, violations(letter)));
    [heading(letter), vec![format!("  {record}")]].concat()
}

pub fn in_full(letter: &DeadLetter) -> Vec<String> {
    let (mut lines, mut envelope) = (heading(letter), json!(letter.key));
    envelope["headers"] = json!(letter.headers);
    lines.push(format!("  {envelope}"));
    if let Some(refusal) = letter.refusal.as_ref().filter(|refusal| refusal.replays > 0) {
        lines.push(format!(
            "  after {}; first staged as {}",
            count(refusal.replays.into(), "replay"),
            refusal.first_origin
        ));
        lines.extend(crate::commands::tail::menders(&refusal.mended_by));
    }
    if let Some(deed) = &letter.closed {
        let more: String = [("because", &deed.why), ("as", &deed.as_contract), ("with the fix", &deed.fix)]
            .into_iter()
            .filter_map(|(word, text)| Some(format!(", {word} {}", text.as_ref()?)))
            .collect();
        lines.push(format!("  {} by {} at {}{more}", letter.state, deed.who, deed.at.format(TIME)));
    }
    match record(letter) {
        Err(line) => lines.push(line),
        Ok(record) => lines.extend(mark_lines(&record, violations(letter)).into_iter().map(|line| {
            line.violations.iter().fold(line.text, |text, found| format!("{text}   ◀── {}", found.message))
        })),
    }
    lines.push(String::new());
    lines
}
