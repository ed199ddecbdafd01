//! Stages that run in the test's own process.

use std::thread::JoinHandle;
use std::time::Duration;

use dropgate_consumer::{Outputs, Received, Stage, StageCounts, StageError};
use dropgate_devkit::reference::ResearchRequest;
use dropgate_producer::{Door, Outcome, Run};
use dropgate_testkit::{Site, TIMEOUT, eventually};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::support::*;

pub type Request = Received<ResearchRequest>;

pub struct Running {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<StageCounts, StageError>>,
}

impl Running {
    pub fn stop(self) -> StageCounts {
        drop(self.stop);
        self.thread.join().unwrap().unwrap()
    }

    /// The result of one that ends by itself.
    pub fn join(self) -> Result<StageCounts, StageError> {
        dropgate_testkit::wait_until("the stage ends", || self.thread.is_finished());
        self.thread.join().unwrap()
    }
}

pub fn stage(site: &Site, name: &str) -> Stage<ResearchRequest> {
    Stage::new(&client(site), name).backoff(Duration::from_millis(20))
}

pub fn start<Handling: Future<Output = anyhow::Result<()>> + Send + 'static>(
    stage: Stage<ResearchRequest>,
    handler: impl Fn(Request, Outputs) -> Handling + Send + Sync + 'static,
) -> Running {
    let (stop, stopped) = oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let run = move || runtime.block_on(stage.run_until(handler, async { drop(stopped.await) }));
    Running { stop, thread: std::thread::spawn(run) }
}

/// Gives one `classify` whose label is the question.
pub async fn answer(drop: Request, out: Outputs) -> anyhow::Result<()> {
    Ok(out.publish(&classified(&drop.body.question, 0.5))?)
}

/// Runs `answer` on all that the sink holds, and gives the number of drops.
pub fn drain(site: &Site, name: &str) -> u64 {
    start(stage(site, name).until_drained(), answer).join().unwrap().done
}

/// Publishes a request for each key and question, in the run `run-7`, and gives their origins.
pub fn ask_with_keys(site: &Site, requests: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    let run = Run::fresh("asker").id("run-7").with("baggage", serde_json::json!({"tenant": "acme"}));
    let door = Door::<ResearchRequest>::open(&client(site), run).unwrap();
    let publish = |(key, question): (String, String)| door.prepare(&request(&question)).key(&key).publish().unwrap();
    let receipts = Vec::from_iter(requests.into_iter().map(publish));
    let origin = |outcome| if let Outcome::Accepted { origin, .. } = outcome { origin } else { panic!("{outcome:?}") };
    let origins = receipts.iter().map(|receipt| origin(receipt.wait(TIMEOUT))).collect();
    site.until_drained();
    origins
}

pub fn ask(site: &Site, questions: &[&str]) -> Vec<String> {
    ask_with_keys(site, questions.iter().map(|question| (question.to_string(), question.to_string())))
}

/// The `step_drop`s in the sink, once all that is staged has been judged.
pub fn outputs(site: &Site) -> Vec<Value> {
    site.until_drained();
    site.run(&["tail", "--contract", "step_drop", "--retries"]).lines(0)
}

/// Their labels, sorted.
pub fn labels(site: &Site) -> Vec<String> {
    let label = |output: Value| output["record"]["payload"]["label"].as_str().unwrap().to_owned();
    let mut labels = Vec::from_iter(outputs(site).into_iter().map(label));
    labels.sort();
    labels
}

/// Its line in `stages`, once that meets a condition.
#[track_caller]
pub fn status_when(site: &Site, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
    eventually("`stages` shows it", || {
        site.run(&["stages"]).lines(0).into_iter().find(|line| line["name"] == name && condition(line))
    })
}

#[track_caller]
pub fn audit_stage(site: &Site, name: &str, code: i32) -> Value {
    site.run(&["audit", "--stage", name]).lines(code).pop().unwrap()
}
