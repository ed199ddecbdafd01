//! The metrics of the stages and readers on a gate's sinks. A scrape gets the last survey, and starts the next.

use std::collections::HashMap;

use chrono::Utc;
use dropgate_gate::{Exposition, Kind};
use dropgate_operator::dlq::{KindCounts, RefusalKind};
use dropgate_operator::fleet::SurveyedConsumer;
use dropgate_operator::stages::{self, ConsumerState, ConsumerStatus};

use crate::background::Latest;

/// `letters` are by route.
pub(crate) fn add(
    metrics: &mut Exposition,
    survey: &Latest<Vec<SurveyedConsumer>>,
    letters: &HashMap<&str, Latest<KindCounts>>,
) {
    if survey.at == 0 && survey.failure.is_none() {
        return;
    }
    let help = "0 if the stages and readers could not be looked at; the gate's log says why.";
    metrics.add("consumers_survey_successful", help, &[], flag(survey.failure.is_none()));
    let Some(consumers) = survey.value.as_deref().filter(|_| survey.failure.is_none()) else { return };
    for SurveyedConsumer { status, .. } in consumers {
        let is_own = |kind: &RefusalKind| kind.stage.as_ref().is_some_and(|stage| stage.group == status.group);
        add_status(metrics, status, letters[&*status.route].value.as_ref().map(|counts| counts.count(is_own)));
    }
}

fn flag(holds: bool) -> Kind<'static> {
    Kind::Gauge(u8::from(holds).into())
}

#[rustfmt::skip]
fn add_status(metrics: &mut Exposition, status: &ConsumerStatus, open_letters: Option<u64>) {
    let kind = status.kind.to_string();
    let labels = [("route", &*status.route), ("name", &*status.name), ("contract", &*status.contract), ("kind", &kind)];
    let age = status.oldest_waiting.map_or(0.0, |time| (Utc::now() - time).as_seconds_f64().max(0.0));
    metrics.add("consumer_members", "Running members of a stage or a reader.", &labels, Kind::Gauge(status.members as f64));
    metrics.add("consumer_lag", "Offsets of the sink that it has not finished.", &labels, Kind::Gauge(status.lag as f64));
    metrics.add("consumer_lag_seconds", "The age of the oldest drop that waits for it.", &labels, Kind::Gauge(age));
    if let Some(open_letters) = open_letters {
        metrics.add("consumer_open_letters", "Its letters that are not replayed or discarded.", &labels, Kind::Gauge(open_letters as f64));
    }
    if status.kind != stages::Kind::Stage {
        return;
    }
    let labels = &labels[..3];
    metrics.add("stage_failing", "Whether nearly all drops fail, so that it only probes.", labels, flag(status.state == ConsumerState::Failing));
    metrics.add("stage_held", "Whether it waits out a fault of the system.", labels, flag(status.state == ConsumerState::Held));
    for heartbeat in &status.heartbeats {
        let counts = heartbeat.counts;
        let labels = [labels, &[("member", &*heartbeat.member)]].concat();
        metrics.add("stage_running_handlers", "Handlers that are running.", &labels, Kind::Gauge(counts.running as f64));
        metrics.add("stage_concurrency", "The most handlers that may run.", &labels, Kind::Gauge(heartbeat.concurrency as f64));
        metrics.add("stage_failures_total", "Attempts that have failed.", &labels, Kind::Counter(counts.failures));
        for (outcome, count) in [("done", counts.done), ("set_aside", counts.set_aside)] {
            let labels = [&labels[..], &[("outcome", outcome)]].concat();
            metrics.add("stage_drops_total", "Drops that are committed.", &labels, Kind::Counter(count));
        }
    }
}
