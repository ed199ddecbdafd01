//! Replay and discard. No command is ever run for a page.

use parking_lot::MutexGuard;

use axum::http::StatusCode;
use dropgate_operator::RouteAdmin;
use dropgate_operator::dlq::{Counted, Filter, Fix, Replay, ReplayEvent};
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Query};
use crate::error::ApiError;
use crate::state::AppState;

/// Of those that go, and of those that stay.
const SHOWN: u64 = 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Change {
    /// The mended record of the one letter that the query names.
    record: Option<String>,
    patch: Option<String>,
    #[serde(rename = "as")]
    as_contract: Option<String>,
    dry_run: bool,
    why: String,
    /// What the dry run gave.
    counted: Option<Counted>,
}

/// The letters that a request means. A change takes only those that it names, or that its dry run counted.
fn select(state: &AppState, query: &Query, change: &mut Change) -> Result<(RouteAdmin, Filter), ApiError> {
    let admin = query.admin(state)?;
    let mut filter = Filter { counted: change.counted.take(), ..query.filter()? };
    if !change.dry_run && filter.counted.is_none() && filter.ids.is_empty() {
        return Err(ApiError::bad_request("a change needs the ids of its letters, or `counted` from its dry run"));
    }
    if let Some(ends) = query.cursor()? {
        filter.within = Some(ends.into_iter().map(|(partition, end)| (partition, 0..end)).collect());
    }
    admin.check_names(&filter)?;
    Ok((admin, filter))
}

fn lock_changes(state: &AppState) -> Result<MutexGuard<'_, ()>, ApiError> {
    match state.changing.try_lock() {
        Some(guard) => Ok(guard),
        None => Err(ApiError(StatusCode::CONFLICT, "another replay or discard is under way on this gate".into())),
    }
}

/// The console's name in the ledger.
fn who(state: &AppState) -> String {
    format!("console@{}", state.monitor.health().gate)
}

pub(super) fn replay(state: &AppState, query: &Query, mut change: Change) -> Answer {
    let (admin, filter) = select(state, query, &mut change)?;
    let Change { record, patch, as_contract, dry_run, .. } = change;
    let _lock = lock_changes(state)?;
    let fix = match (record, patch, &Vec::from_iter(&filter.ids)[..]) {
        (None, None, _) => None,
        (None, Some(patch), _) => Some(Fix::patch(patch.as_bytes()).map_err(|why| format!("the patch {why}"))),
        (Some(record), None, [id]) => Some(Fix::edit(id, record.as_bytes()).map_err(|why| format!("the record {why}"))),
        _ => Some(Err("a record mends one letter, and goes without a patch".into())),
    };
    let replay = Replay {
        who: who(state),
        fix: fix.transpose().map_err(ApiError::bad_request)?,
        as_contract,
        dry_run,
        ..Replay::default()
    };
    let (mut shown, mut counts) = (Vec::new(), [0; 2]);
    let totals = admin.replay(&filter, &replay, &mut |event| {
        let count = &mut counts[usize::from(matches!(event, ReplayEvent::Left { .. }))];
        *count += 1;
        if *count <= SHOWN {
            let mut event = json!(event);
            let changes = event.get_mut("diff").and_then(|diff| diff.as_array_mut()).into_iter().flatten();
            for (_, value) in
                changes.filter_map(|change| change.as_object_mut()).flatten().filter(|(key, _)| *key != "path")
            {
                *value = value.to_string().into();
            }
            shown.push(event);
        }
        Ok(())
    })?;
    Ok(json!({"replayed": totals.replayed, "left": totals.left, "events": shown, "counted": totals.counted}))
}

pub(super) fn discard(state: &AppState, query: &Query, mut change: Change) -> Answer {
    let (admin, filter) = select(state, query, &mut change)?;
    if change.dry_run {
        let mut total = 0;
        let counted = admin.would_discard(&filter, |_| {
            total += 1;
            Ok(())
        })?;
        return Ok(json!({"discarded": total, "counted": counted}));
    }
    let _lock = lock_changes(state)?;
    Ok(json!({"discarded": admin.discard(&filter, &who(state), &change.why)?}))
}
