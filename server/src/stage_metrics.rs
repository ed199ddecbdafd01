//! The metrics of the stages and readers on a gate's sinks. A scrape gets the last survey, and starts the next.

use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use chrono::Utc;
use dropgate_gate::{Exposition, Kind, Monitor};
use dropgate_operator::stages::{self, ConsumerState, ConsumerStatus};
use parking_lot::Mutex;

const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a survey is this many times as long as it took.
const PAUSE_FACTOR: u32 = 5;

type Survey = Mutex<Option<Result<Vec<ConsumerStatus>, String>>>;

pub(crate) struct StageMetrics {
    last: Arc<Survey>,
    request: mpsc::SyncSender<()>,
}

impl StageMetrics {
    pub fn start(monitor: Monitor) -> std::io::Result<Self> {
        let last = Arc::default();
        let (request, requests) = mpsc::sync_channel(1);
        let while_open = Arc::downgrade(&last);
        std::thread::Builder::new()
            .name("stage-survey".into())
            .spawn(move || survey_on_request(&monitor, &while_open, &requests))?;
        Ok(Self { last, request })
    }

    pub fn add_to(&self, metrics: &mut Exposition) {
        // A full channel means that a survey has been requested already.
        let _ = self.request.try_send(());
        let Some(survey) = &*self.last.lock() else { return };
        let help = "0 if the stages and readers could not be looked at; the gate's log says why.";
        metrics.add("consumers_survey_successful", help, &[], flag(survey.is_ok()));
        for status in survey.iter().flatten() {
            add_status(metrics, status);
        }
    }
}

fn survey_on_request(monitor: &Monitor, while_open: &Weak<Survey>, requests: &mpsc::Receiver<()>) {
    while requests.recv().is_ok() {
        let began = Instant::now();
        let project = monitor.project();
        let survey = stages::list(&project, None)
            .and_then(|all| stages::statuses(&project, &all))
            .map_err(|cause| cause.to_string());
        let Some(last) = while_open.upgrade() else { return };
        let mut last = last.lock();
        if let Err(cause) = &survey
            && last.as_ref().is_none_or(Result::is_ok)
        {
            tracing::warn!(cause, "cannot look at the stages and readers");
        }
        let pause = if survey.is_ok() { MIN_PAUSE.max(PAUSE_FACTOR * began.elapsed()) } else { MIN_PAUSE };
        *last = Some(survey);
        drop(last);
        std::thread::sleep(pause);
    }
}

fn flag(holds: bool) -> Kind<'static> {
    Kind::Gauge(u8::from(holds).into())
}

#[rustfmt::skip]
fn add_status(metrics: &mut Exposition, status: &ConsumerStatus) {
    let kind = status.kind.to_string();
    let labels = [("route", &*status.route), ("name", &*status.name), ("contract", &*status.contract), ("kind", &kind)];
    let age = status.oldest_waiting.map_or(0.0, |time| (Utc::now() - time).as_seconds_f64().max(0.0));
    metrics.add("consumer_members", "Running members of a stage or a reader.", &labels, Kind::Gauge(status.members as f64));
    metrics.add("consumer_lag", "Offsets of the sink that it has not finished.", &labels, Kind::Gauge(status.lag as f64));
    metrics.add("consumer_lag_seconds", "The age of the oldest drop that waits for it.", &labels, Kind::Gauge(age));
    metrics.add("consumer_open_letters", "Its letters that are not replayed or discarded.", &labels, Kind::Gauge(status.open_letters as f64));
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
