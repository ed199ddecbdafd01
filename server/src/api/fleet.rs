//! The edges of the fleet's graph, on all routes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use dropgate_bus::now_millis;
use dropgate_operator::fleet::{Alert, RouteCounts, edges};
use serde_json::{Value, json};

use super::request::Request;
use crate::background::{Latest, await_figures};
use crate::error::ApiError;

/// The most edges of each kind that the page draws.
const MAX_EDGES: usize = 100;
/// Figures of this age are worth a short wait for new ones.
const OUTDATED_MILLIS: i64 = 30_000;

/// True for a first, partial value too, since the rest may take long.
fn is_recent<T>(latest: &Latest<T>) -> bool {
    let is_partial = latest.at == 0 && latest.value.is_some();
    is_partial || latest.failure.is_some() || now_millis() - latest.at < OUTDATED_MILLIS
}

pub(super) fn get(Request { state, query, .. }: &Request) -> Result<Value, ApiError> {
    let project = state.monitor.project();
    let routes = Vec::from_iter(project.config.routes.iter().filter(|route| !route.is_built_in()));
    let surveys = &state.surveys;
    let (traffic, consumers, letters, doors) = await_figures(
        || (surveys.traffic(), surveys.consumers(), surveys.letters_of_all(), surveys.door_refusals()),
        |(traffic, consumers, ..)| is_recent(consumers) && routes.iter().all(|route| is_recent(&traffic[&*route.name])),
    );

    let mut problems = BTreeSet::from_iter(consumers.failure.iter().chain(&doors.failure).map(|cause| &**cause));
    let mut oldest_figure = consumers.at;
    let mut is_counting = false;
    let mut counts = Vec::new();
    for route in routes {
        let traffic = &traffic[&*route.name];
        let letters = &letters[&*route.name];
        problems.extend(traffic.failure.as_deref().into_iter().chain(letters.failure.as_deref()));
        oldest_figure = oldest_figure.min(traffic.at);
        is_counting |= !route.observes && letters.value.is_none();
        counts.push(RouteCounts {
            route: &route.name,
            traffic: traffic.value.as_deref(),
            letters: letters.value.as_deref(),
            door_refusals: doors.value.as_ref().and_then(|by_route| by_route.get(&route.name)).map(|counts| &**counts),
        });
    }
    let (mut producers, mut consumers) = edges(&counts, consumers.value.as_deref().map_or(&[], Vec::as_slice));

    if let Some(wanted) = query.first("find").map(str::to_lowercase) {
        let has_any =
            |names: [Option<&str>; 3]| names.into_iter().flatten().any(|name| name.to_lowercase().contains(&wanted));
        producers.retain(|edge| has_any([Some(edge.route), edge.agent, edge.contract]));
        consumers.retain(|edge| has_any([Some(&edge.route), Some(&edge.name), Some(&edge.contract)]));
    }
    let left_out = producers.len().saturating_sub(MAX_EDGES) + consumers.len().saturating_sub(MAX_EDGES);
    // Names break ties, so that the same edges are kept from one request to the next.
    producers.sort_unstable_by_key(|edge| {
        (rank(edge.alert, edge.rate, edge.letters), edge.contract, edge.agent, edge.route)
    });
    producers.truncate(MAX_EDGES);
    consumers.sort_by_key(|edge| rank(edge.alert, edge.rate.unwrap_or(0.0), edge.letters));
    consumers.truncate(MAX_EDGES);
    Ok(json!({
        "producers": producers,
        "consumers": consumers,
        "left_out": left_out,
        "problems": problems,
        "is_counting": is_counting,
        "is_estimated": counts.iter().any(|route| route.traffic.is_some_and(|traffic| traffic.is_estimated)),
        "age_seconds": (oldest_figure > 0).then(|| (now_millis() - oldest_figure) as f64 / 1000.0),
    }))
}

/// Edges with alerts come first, then the busiest, then those with the most letters.
fn rank(alert: Option<Alert>, rate: f64, letters: u64) -> impl Ord {
    // Rates are not negative, so their bits are in their order.
    (alert.is_none(), alert, Reverse((rate.to_bits(), letters)))
}
