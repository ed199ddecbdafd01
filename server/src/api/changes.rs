//! Replay, discard and reopen. No shell command is ever run for a page.

use std::time::Duration;

use dropgate_config::Holder;
use dropgate_operator::dlq::{ByTopic, Counted, Filter, Fix, OptionNames, Replay, ReplayEvent};
use dropgate_operator::{AdminError, RequestError, RouteAdmin};
use parking_lot::MutexGuard;
use serde::Deserialize;
use serde_json::{Value, json};

use super::letters::with_values_as_text;
use super::request::Request;
use crate::error::ApiError;
use crate::state::AppState;

/// The time for which a change waits for another operator's to end.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// The labels in the replay's dialog.
const OPTION_NAMES: OptionNames = OptionNames {
    new_id: "“Send as a new drop”",
    as_contract: "“Write anew as contract”",
    reveal: "“Reveal sensitive fields”",
};
/// The most events in an answer for letters that are sent, and again for those that are left.
const MAX_EVENTS: u64 = 20;

/// The body of a change.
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
    counted: Option<ByTopic<Counted>>,
}

impl Change {
    /// Narrows the query's filter. A change takes only the letters that it names, or that its dry run counted.
    fn select(&mut self, filter: Filter, is_for_stages: bool) -> Result<Filter, ApiError> {
        if !self.dry_run && self.counted.is_none() && filter.ids.is_empty() {
            return Err(ApiError::ChangeWithoutLetters);
        }
        let counted = self.counted.as_mut().map(|counted| std::mem::take(counted.get_mut(is_for_stages)));
        Ok(Filter { counted, ..filter })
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

/// A client and a filter for the gates' letters, and for the stages'.
fn parts(request: &Request, change: &mut Change) -> Result<Vec<(RouteAdmin, Filter)>, ApiError> {
    let whole = request.query.filter()?;
    let admin = request.admin()?;
    admin.check_names(&whole)?;
    let mut ends = request.query.cursor()?;
    let mut parts = Vec::new();
    for (admin, filter) in admin.for_reading(&whole)? {
        let mut filter = change.select(filter, admin.is_for_stages())?;
        if let Some(ends) = &mut ends {
            filter.within = Some(
                ends.get_mut(admin.is_for_stages()).iter().map(|(partition, end)| (*partition, 0..*end)).collect(),
            );
        }
        parts.push((admin, filter));
    }
    Ok(parts)
}

fn lock_changes(state: &AppState) -> Result<MutexGuard<'_, ()>, ApiError> {
    state.change_lock.try_lock_for(LOCK_TIMEOUT).ok_or(ApiError::ChangeUnderWay)
}

/// The error in the console's words, where the usual ones are those of the command line.
fn for_console(error: AdminError) -> ApiError {
    match error {
        AdminError::Fenced => ApiError::Fenced,
        AdminError::Request(RequestError::DuplicateDropId { letter }) => ApiError::DuplicateDropId { letter },
        other => other.into(),
    }
}

/// The operator's name in the ledger.
fn who(state: &AppState, holder: Holder) -> String {
    let name = if let Holder::Operator { name: Some(name) } = holder { name } else { "console".into() };
    format!("{name}@{}", state.monitor.health().gate)
}

pub(super) fn replay(request: &Request, mut change: Change, holder: Holder) -> Result<Value, ApiError> {
    let parts = parts(request, &mut change)?;
    let _lock = if change.dry_run { None } else { Some(lock_changes(&request.state)?) };
    let options = Replay {
        who: who(&request.state, holder),
        fix: change.fix(&request.query.filter()?)?,
        as_contract: change.as_contract,
        new_id: change.new_id,
        dry_run: change.dry_run,
        option_names: OPTION_NAMES,
        ..Replay::default()
    };
    let mut events = Vec::new();
    let mut sent = 0;
    let mut left = 0;
    let mut counted = ByTopic::default();
    let mut is_stopped = false;
    for (admin, filter) in parts {
        let result = admin.replay(&filter, &options, &mut |event| {
            let count = if matches!(event, ReplayEvent::Left { .. }) { &mut left } else { &mut sent };
            *count += 1;
            if *count <= MAX_EVENTS {
                events.push(describe(&event));
            }
            Ok(())
        });
        match result {
            Ok(totals) => *counted.get_mut(admin.is_for_stages()) = totals.counted,
            Err(AdminError::Interrupted) => {
                is_stopped = true;
                break;
            }
            Err(error) => return Err(for_console(error)),
        }
    }
    Ok(json!({"replayed": sent, "left": left, "events": events, "counted": counted, "is_stopped": is_stopped}))
}

fn describe(event: &ReplayEvent<'_>) -> Value {
    let mut described = json!(event);
    if let ReplayEvent::WouldReplay { diff, .. } | ReplayEvent::Left { diff, .. } = event {
        described["diff"] = with_values_as_text(diff);
    }
    described
}

pub(super) fn discard(request: &Request, mut change: Change, holder: Holder) -> Result<Value, ApiError> {
    let parts = parts(request, &mut change)?;
    let mut total = 0;
    if change.dry_run {
        let mut counted = ByTopic::default();
        for (admin, filter) in parts {
            *counted.get_mut(admin.is_for_stages()) = admin.would_discard(&filter, |_| {
                total += 1;
                Ok(())
            })?;
        }
        return Ok(json!({"discarded": total, "counted": counted}));
    }
    let _lock = lock_changes(&request.state)?;
    let who = who(&request.state, holder);
    for (admin, filter) in parts {
        total += admin.discard(&filter, &who, &change.why).map_err(for_console)?;
    }
    Ok(json!({"discarded": total}))
}

pub(super) fn reopen(request: &Request, mut change: Change, holder: Holder) -> Result<Value, ApiError> {
    // It has no dry run, so it always needs ids or counted letters.
    change.dry_run = false;
    let parts = parts(request, &mut change)?;
    let _lock = lock_changes(&request.state)?;
    let who = who(&request.state, holder);
    let mut total = 0;
    for (admin, filter) in parts {
        total += admin.reopen(&filter, &who).map_err(for_console)?;
    }
    Ok(json!({"reopened": total}))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn change(body: Value) -> Change {
        serde_json::from_value(body).unwrap()
    }

    fn with_ids(ids: &[&str]) -> Filter {
        Filter { ids: ids.iter().map(|id| id.parse().unwrap()).collect(), ..Filter::open() }
    }

    #[test]
    fn only_a_dry_run_may_go_by_a_filter_alone() {
        assert_matches!(change(json!({})).select(Filter::open(), false), Err(ApiError::ChangeWithoutLetters));
        assert_matches!(change(json!({"dry_run": true})).select(Filter::open(), false), Ok(_));
        assert_matches!(change(json!({})).select(with_ids(&["a/0/1"]), false), Ok(_));
        let mut counted = change(json!({"counted": {}}));
        assert_matches!(counted.select(Filter::open(), false), Ok(Filter { counted: Some(_), .. }));
    }

    #[test]
    fn a_record_mends_exactly_one_letter_without_a_patch() {
        let error = |body, ids| change(body).fix(&with_ids(ids)).err();
        assert_matches!(error(json!({"record": "{}"}), &["a/0/1"]), None);
        assert_matches!(error(json!({"record": "{}"}), &["a/0/1", "a/0/2"]), Some(ApiError::MisusedRecord));
        assert_matches!(error(json!({"record": "{}", "patch": "[]"}), &["a/0/1"]), Some(ApiError::MisusedRecord));
        assert_matches!(error(json!({"patch": "{}"}), &[]), Some(ApiError::InvalidPatch(_)));
    }
}
