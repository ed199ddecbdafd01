//! Replay and discard. No command is ever run for a page.

use std::sync::{MutexGuard, TryLockError};

use axum::http::StatusCode;
use dropgate_consumer::Desk;
use dropgate_consumer::dlq::{Filter, Fix, Replay, ReplayEvent};
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Query};
use crate::office::Office;
use crate::problem::Problem;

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
}

fn begin<'o>(office: &'o Office, query: &Query) -> Result<(Desk, Filter, String, MutexGuard<'o, ()>), Problem> {
    let (desk, filter) = (query.desk(office)?, query.filter()?);
    if !filter.is_narrowed() {
        return Err(Problem::bad_request("with no filter this would take every letter"));
    }
    desk.check_contracts(&filter)?;
    let turn = match office.changing.try_lock() {
        Ok(turn) => turn,
        Err(TryLockError::Poisoned(turn)) => turn.into_inner(),
        Err(TryLockError::WouldBlock) => {
            return Err(Problem(StatusCode::CONFLICT, "another replay or discard is under way on this gate".into()));
        }
    };
    Ok((desk, filter, format!("console@{}", office.monitor.health().gate), turn))
}

pub(super) fn replay(
    office: &Office,
    query: &Query,
    Change { record, patch, as_contract, dry_run, .. }: Change,
) -> Answer {
    let (desk, filter, who, _turn) = begin(office, query)?;
    let fix = match (record, patch, &Vec::from_iter(&filter.ids)[..]) {
        (None, None, _) => None,
        (None, Some(patch), _) => Some(Fix::patch(patch.as_bytes()).map_err(|why| format!("the patch {why}"))),
        (Some(record), None, [id]) => Some(Fix::edit(id, record.as_bytes()).map_err(|why| format!("the record {why}"))),
        _ => Some(Err("a record mends one letter, and goes without a patch".into())),
    };
    let replay =
        Replay { who, fix: fix.transpose().map_err(Problem::bad_request)?, as_contract, dry_run, ..Replay::default() };
    let (mut shown, mut counts) = (Vec::new(), [0; 2]);
    let totals = desk.replay(&filter, &replay, &mut |event| {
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
    Ok(json!({"replayed": totals.replayed, "left": totals.left, "events": shown}))
}

pub(super) fn discard(office: &Office, query: &Query, change: Change) -> Answer {
    let (desk, filter, who, _turn) = begin(office, query)?;
    Ok(json!({"discarded": desk.discard(&filter, &who, &change.why)?}))
}
