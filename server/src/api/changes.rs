//! Replay and discard. No shell command is ever run for a page.

use dropgate_config::Holder;
use dropgate_operator::dlq::{Counted, Filter, Fix, Replay, ReplayEvent};
use parking_lot::MutexGuard;
use serde::Deserialize;
use serde_json::{Value, json};

use super::query::Query;
use crate::error::ApiError;
use crate::state::AppState;

/// The most events in an answer for letters that are sent, and again for those that are left.
const MAX_EVENTS: u64 = 20;

/// The body of a replay or a discard.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Change {
    /// The mended record of the one letter that the query names.
    record: Option<String>,
    patch: Option<String>,
    #[serde(rename = "as")]
    as_contract: Option<String>,
    new_id: bool,
    dry_run: bool,
    why: String,
    /// The result of the dry run.
    counted: Option<Counted>,
}

impl Change {
    /// Narrows the query's filter. A change takes only the letters that it names, or that its dry run counted.
    fn select(&mut self, filter: Filter) -> Result<Filter, ApiError> {
        if !self.dry_run && self.counted.is_none() && filter.ids.is_empty() {
            return Err(ApiError::ChangeWithoutLetters);
        }
        Ok(Filter { counted: self.counted.take(), ..filter })
    }

    fn fix(&self, filter: &Filter) -> Result<Option<Fix>, ApiError> {
        let Some(record) = &self.record else {
            return self
                .patch
                .as_ref()
                .map(|patch| Fix::patch(patch.as_bytes()).map_err(ApiError::InvalidPatch))
                .transpose();
        };
        match Vec::from_iter(&filter.ids)[..] {
            [id] if self.patch.is_none() => Fix::edit(id, record.as_bytes()).map(Some).map_err(ApiError::InvalidRecord),
            _ => Err(ApiError::MisusedRecord),
        }
    }
}

fn filter_for(query: &Query, change: &mut Change) -> Result<Filter, ApiError> {
    let mut filter = change.select(query.filter()?)?;
    if let Some(ends) = query.cursor()? {
        filter.within = Some(ends.into_iter().map(|(partition, end)| (partition, 0..end)).collect());
    }
    Ok(filter)
}

fn lock_changes(state: &AppState) -> Result<MutexGuard<'_, ()>, ApiError> {
    state.change_lock.try_lock().ok_or(ApiError::ChangeUnderWay)
}

/// The operator's name in the ledger.
fn who(state: &AppState, holder: Holder) -> String {
    let name = if let Holder::Operator { name: Some(name) } = holder { name } else { "console".into() };
    format!("{name}@{}", state.monitor.health().gate)
}

pub(super) fn replay(state: &AppState, query: &Query, mut change: Change, holder: Holder) -> Result<Value, ApiError> {
    let admin = query.admin(state)?;
    let filter = filter_for(query, &mut change)?;
    admin.check_names(&filter)?;
    let _lock = lock_changes(state)?;
    let options = Replay {
        who: who(state, holder),
        fix: change.fix(&filter)?,
        as_contract: change.as_contract,
        new_id: change.new_id,
        dry_run: change.dry_run,
        ..Replay::default()
    };
    let mut events = Vec::new();
    let mut sent = 0;
    let mut left = 0;
    let totals = admin.replay(&filter, &options, &mut |event| {
        let count = if matches!(event, ReplayEvent::Left { .. }) { &mut left } else { &mut sent };
        *count += 1;
        if *count <= MAX_EVENTS {
            events.push(with_values_as_text(&event));
        }
        Ok(())
    })?;
    Ok(json!({"replayed": totals.replayed, "left": totals.left, "events": events, "counted": totals.counted}))
}

/// The values of a difference go to the page as text, since JavaScript would round long numbers.
fn with_values_as_text(event: &ReplayEvent<'_>) -> Value {
    let mut event = json!(event);
    if let Some(Value::Array(differences)) = event.get_mut("diff") {
        for difference in differences {
            for side in ["before", "after"] {
                if let Some(value) = difference.get_mut(side) {
                    *value = value.to_string().into();
                }
            }
        }
    }
    event
}

pub(super) fn discard(state: &AppState, query: &Query, mut change: Change, holder: Holder) -> Result<Value, ApiError> {
    let admin = query.admin(state)?;
    let filter = filter_for(query, &mut change)?;
    admin.check_names(&filter)?;
    if change.dry_run {
        let mut total = 0;
        let counted = admin.would_discard(&filter, |_| {
            total += 1;
            Ok(())
        })?;
        return Ok(json!({"discarded": total, "counted": counted}));
    }
    let _lock = lock_changes(state)?;
    Ok(json!({"discarded": admin.discard(&filter, &who(state, holder), &change.why)?}))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use dropgate_operator::dlq::Difference;

    use super::*;

    fn change(body: Value) -> Change {
        serde_json::from_value(body).unwrap()
    }

    fn with_ids(ids: &[&str]) -> Filter {
        Filter { ids: ids.iter().map(|id| id.parse().unwrap()).collect(), ..Filter::open() }
    }

    #[test]
    fn only_a_dry_run_may_go_by_a_filter_alone() {
        assert_matches!(change(json!({})).select(Filter::open()), Err(ApiError::ChangeWithoutLetters));
        assert_matches!(change(json!({"dry_run": true})).select(Filter::open()), Ok(_));
        assert_matches!(change(json!({})).select(with_ids(&["a/0/1"])), Ok(_));
        let mut counted = change(json!({"counted": Counted::default()}));
        assert_matches!(counted.select(Filter::open()), Ok(Filter { counted: Some(_), .. }));
    }

    #[test]
    fn a_record_mends_exactly_one_letter_without_a_patch() {
        let error = |body, ids| change(body).fix(&with_ids(ids)).err();
        assert_matches!(error(json!({"record": "{}"}), &["a/0/1"]), None);
        assert_matches!(error(json!({"record": "{}"}), &["a/0/1", "a/0/2"]), Some(ApiError::MisusedRecord));
        assert_matches!(error(json!({"record": "{}", "patch": "[]"}), &["a/0/1"]), Some(ApiError::MisusedRecord));
        assert_matches!(error(json!({"patch": "{}"}), &[]), Some(ApiError::InvalidPatch(_)));
    }

    #[test]
    fn a_long_number_reaches_the_page_as_text() {
        let diff = [Difference { path: "/id".into(), before: None, after: Some(i64::MAX.into()) }];
        let event = ReplayEvent::WouldReplay { origin: &"a/0/1".parse().unwrap(), diff: &diff, violations: &[] };
        assert_eq!(with_values_as_text(&event)["diff"], json!([{"path": "/id", "after": "9223372036854775807"}]));
    }
}
