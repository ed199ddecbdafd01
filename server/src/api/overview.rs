//! The gate's health, and a route's charts and counts of refusals.

use dropgate_operator::dlq::{Facet, FacetCounts, KindCounts};
use serde_json::{Map, Value, json};

use super::request::Request;
use crate::background::Latest;
use crate::error::ApiError;

const MAX_NAMES_PER_FACET: usize = 100;

pub(super) fn get(request: &Request) -> Result<Value, ApiError> {
    let Request { state, query, .. } = request;
    let mut answer = json!({
        "route": null,
        "embedded": !state.monitor.project().config.backend.is_durable,
        "health": state.monitor.health(),
        "samples": [],
    });
    // The page then offers the routes that there are.
    let Ok(admin) = request.admin() else { return Ok(answer) };
    let route = admin.route();
    answer["route"] = json!(route.name);
    answer["samples"] = json!(state.history.samples_after(&route.name, query.all("after")?.pop().unwrap_or(0)));
    answer["letters"] = describe(&state.surveys.letters(route));
    answer["doors"] = describe(&state.surveys.door_refusals_on(&route.name));
    Ok(answer)
}

fn describe(Latest { value, failure, .. }: &Latest<KindCounts>) -> Value {
    let Some(counts) = value.as_ref().filter(|_| failure.is_none()) else {
        return json!({"problem": failure.as_deref()});
    };
    let mut facets = Map::new();
    for facet in Facet::ALL {
        let FacetCounts { named, without, uncounted } = counts.by(facet);
        let (named, more) = named.split_at(named.len().min(MAX_NAMES_PER_FACET));
        let described = json!({"named": named, "without": without, "uncounted": uncounted, "more_names": more.len()});
        facets.insert(facet.to_string(), described);
    }
    json!({"total": counts.total(), "facets": facets})
}
