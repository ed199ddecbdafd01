//! The operator's tools that read Kafka. Each blocks.

use dropgate_operator::dlq::{Cursor, DeadLetter, Filter, Index, Summary};
use dropgate_operator::trace::{Trace, TraceQuery};
use dropgate_operator::{Content, RouteAdmin};
use serde_json::{Value, json};

use crate::api::Query;
use crate::error::ApiError;
use crate::mcp::results::bounded;

const MAX_GROUPS: usize = 50;
const LETTERS_PER_PAGE: usize = 20;
const MAX_TRACE_NODES: usize = 100;
const MAX_RECORD_BYTES: usize = 32 << 10;

pub(super) fn summary(admin: &RouteAdmin, query: &Query) -> Result<Value, ApiError> {
    let mut summary = Summary::default();
    for (admin, filter) in admin.for_reading(&query.filter()?)? {
        admin.check_names(&filter)?;
        summary.add(admin.summary(&filter)?);
    }
    let total = summary.total();
    summary.groups.truncate(MAX_GROUPS);
    let in_groups: u64 = summary.groups.iter().map(|group| group.count).sum();
    Ok(bounded(json!({"total": total, "groups": summary.groups, "in_other_groups": total - in_groups})))
}

pub(super) fn list(admin: &RouteAdmin, query: &Query) -> Result<Value, ApiError> {
    // Each filter has one value, so it asks either for the gates' letters or for the stages'.
    let (admin, filter) = admin.for_change(&query.filter()?)?.swap_remove(0);
    let index = Index::default();
    let mut page =
        admin.page(&index, &filter, query.first("cursor").map(parse_cursor).transpose()?, LETTERS_PER_PAGE)?;
    // A search for a page gives up early, and a model would take an empty page for the end.
    while page.letters.is_empty() && page.next.is_some() {
        page = admin.page(&index, &filter, page.next, LETTERS_PER_PAGE)?;
    }
    let letters = Value::from_iter(page.letters.iter().map(heading));
    Ok(bounded(json!({"letters": letters, "next_cursor": page.next.as_ref().map(write_cursor)})))
}

fn heading(letter: &DeadLetter) -> Value {
    let mut heading =
        json!({"id": letter.origin, "state": letter.state, "agent": letter.agent, "run_id": letter.run_id});
    if let Some(refusal) = &letter.refusal {
        heading["contract"] = json!(refusal.contract);
        heading["version"] = json!(refusal.version);
        heading["staged_at"] = json!(refusal.staged_at);
        heading["stage"] = json!(refusal.stage.as_ref().map(|failed_in| &failed_in.name));
        heading["violation"] = json!(refusal.violations.first());
    }
    heading
}

/// One offset for each partition that has letters left: `PARTITION:OFFSET,…`.
fn write_cursor(cursor: &Cursor) -> String {
    Vec::from_iter(cursor.iter().map(|(partition, offset)| format!("{partition}:{offset}"))).join(",")
}

fn parse_cursor(text: &str) -> Result<Cursor, ApiError> {
    let positions = Query { pairs: text.split(',').map(|position| ("cursor".into(), position.into())).collect() };
    Ok(Cursor::from_iter(positions.positions("cursor")?))
}

pub(super) fn show(admin: &RouteAdmin, query: &Query) -> Result<Value, ApiError> {
    let filter = Filter { states: Vec::new(), ..query.filter()? };
    if filter.ids.len() != 1 {
        return Err(ApiError::NeedsOneId);
    }
    let (admin, filter) = admin.for_reading(&filter)?.swap_remove(0);
    let mut letter = admin.named_letters(&Index::default(), &filter)?.pop().ok_or(ApiError::LetterPurged)?;
    // A record is shown whole or not at all, since a shortened one would mislead.
    let left_out =
        Content::Undecoded("it is too large or too deep for a tool's result; `dropgate dlq show` has it".into());
    let mut record = None;
    if let Content::Record(text) = &letter.content {
        if text.get().len() <= MAX_RECORD_BYTES {
            record = serde_json::from_str::<Value>(text.get()).ok();
        }
        letter.content = left_out;
    }
    let mut shown = bounded(json!(letter));
    if let (Some(record), Value::Object(fields)) = (record, &mut shown) {
        fields.shift_remove("undecoded");
        fields.insert("record".into(), record);
    }
    Ok(shown)
}

pub(super) fn trace(admin: &RouteAdmin, query: &Query) -> Result<Value, ApiError> {
    let stamp = stamp_values(query)?;
    let Trace { nodes, is_cut } =
        admin.trace(&TraceQuery { stamp, id: None, since: query.time("since")?, limit: MAX_TRACE_NODES })?;
    let mut trace = json!({"nodes": nodes});
    if is_cut {
        trace["shortened"] = true.into();
    }
    Ok(bounded(trace))
}

fn stamp_values(query: &Query) -> Result<Vec<(String, String)>, ApiError> {
    let invalid = |name, cause: &str| ApiError::InvalidParameter { name, cause: cause.into() };
    let mut stamp = query.stamp_ids();
    match (query.first("stamp_field"), query.first("stamp_value")) {
        (Some(field), Some(value)) => stamp.push((field.into(), value.into())),
        (None, None) => {}
        _ => return Err(invalid("stamp_field", "goes together with stamp_value")),
    }
    if stamp.is_empty() {
        return Err(invalid("run", "give it, or drop, or stamp_field with stamp_value"));
    }
    Ok(stamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_comes_back_as_it_was() {
        let cursor = Cursor::from([(0, 17), (3, 0)]);
        assert_eq!(parse_cursor(&write_cursor(&cursor)).unwrap(), cursor);
        assert!(parse_cursor("0:-1").is_err());
    }

    #[test]
    fn a_trace_needs_something_to_match() {
        let values = |name: &str| stamp_values(&Query { pairs: vec![(name.into(), "a".into())] }).ok();
        assert_eq!(values("drop"), Some(vec![("drop_id".into(), "a".into())]));
        assert_eq!(["since", "stamp_field"].map(values), [None, None]);
    }
}
