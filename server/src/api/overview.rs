//! A route's health, charts and counts of open letters.

use dropgate_operator::dlq::{Facet, OpenLetterCounts};
use serde_json::{Map, Value, json};

use super::query::Query;
use crate::error::ApiError;
use crate::state::AppState;

const MAX_NAMES_PER_FACET: usize = 50;

pub(super) fn get(state: &AppState, query: &Query) -> Result<Value, ApiError> {
    let admin = query.admin(state)?;
    let route = admin.route();
    let after = query.all("after")?.pop().unwrap_or(0);
    if !route.observes {
        state.request_recount(&route.name);
    }
    let counts = state.open_letter_counts(&route.name);
    Ok(json!({
        "route": route.name,
        "embedded": !admin.project().config.backend.is_durable,
        "health": state.monitor.health(),
        "samples": state.history.samples_after(&route.name, after),
        "letters": counts.as_ref().ok().and_then(Option::as_deref).map(describe),
        "letters_problem": counts.err().map(|failure| failure.to_string()),
    }))
}

fn describe(counts: &OpenLetterCounts) -> Value {
    let mut facets = Map::new();
    for facet in Facet::ALL {
        let mut names = counts.counts(facet);
        names.truncate(MAX_NAMES_PER_FACET);
        facets.insert(facet.to_string(), json!(names));
    }
    json!({"open": counts.open_letters(), "facets": facets})
}
