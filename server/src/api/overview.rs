use dropgate_operator::dlq::Facet;
use serde_json::{Value, json};

use super::{Answer, Query};
use crate::state::AppState;

const NAMES_SHOWN: usize = 50;

pub(super) fn get(state: &AppState, query: &Query) -> Answer {
    let admin = query.admin(state)?;
    let (route, after) = (&admin.route, query.all::<i64, Vec<_>>("after")?.pop().unwrap_or(0));
    let census = if route.observes { Ok(None) } else { state.census(&route.name) };
    let letters = census.as_ref().ok().and_then(Option::as_ref).map(|census| {
        let facet = |facet| {
            (
                json!(facet).as_str().unwrap_or_default().to_owned(),
                census.counts(facet).into_iter().take(NAMES_SHOWN).map(|count| json!(count)).collect::<Value>(),
            )
        };
        let facets = Value::from_iter([Facet::Reason, Facet::Rule, Facet::Contract, Facet::Agent].map(facet));
        json!({"open": census.open_letters(), "facets": facets})
    });
    Ok(json!({
        "route": route.name,
        "embedded": !admin.project.config.backend.is_durable,
        "health": state.monitor.health(),
        "samples": state.history.of(&route.name, after),
        "letters": letters,
        "letters_problem": census.err(),
    }))
}
