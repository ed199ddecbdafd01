//! A stage's promises: once and whole, concurrent, in each key's order, and with lineage.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use dropgate_consumer::{Item, Outputs, Reader};
use dropgate_devkit::reference::{ResearchRequest, StepDrop};
use dropgate_producer::{Door, Outcome, Run};
use dropgate_testkit::{Kafka, Server, Service, Site, TIMEOUT, http_with, wait_until};
use serde_json::{Value, json};
use tokio::sync::{Barrier, Semaphore};

use crate::stage_support::*;
use crate::support::*;

const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

fn numbered(count: usize, keys: usize) -> impl Iterator<Item = (String, String)> {
    (0..count).map(move |number| (format!("key-{}", number % keys), number.to_string()))
}

/// Two outputs that tell which run they come from.
async fn fan_out(drop: Request, out: Outputs) -> anyhow::Result<()> {
    let run = uuid::Uuid::new_v4();
    for part in 0..2 {
        tokio::time::sleep(Duration::from_millis(u64::from(run.as_bytes()[part] % 16))).await;
        out.publish(&classified(&format!("{} {part} {run}", drop.body.question), 0.5))?;
    }
    Ok(())
}

#[track_caller]
fn assert_one_run_each_in_order(site: &Site, count: usize, keys: usize) {
    let mut by_key = HashMap::<String, Vec<String>>::new();
    for output in outputs(site) {
        let label = output["record"]["payload"]["label"].as_str().unwrap();
        by_key.entry(output["key"].as_str().unwrap().into()).or_default().push(label.into());
    }
    for key in 0..keys {
        let found = &by_key[&format!("key-{key}")];
        assert_eq!(found.len(), 2 * count / keys, "{found:?}");
        for (number, pair) in (key..).step_by(keys).zip(found.chunks(2)) {
            let run = pair[0].rsplit(' ').next().unwrap();
            assert_eq!(pair, [0, 1].map(|part| format!("{number} {part} {run}")));
        }
    }
}

#[test]
fn members_that_join_and_leave_with_handlers_in_flight_give_one_run_for_each_input_in_order() {
    let site = site();
    site.configure("partitions = 4");
    let _gate = site.gate();
    ask_with_keys(&site, numbered(3000, 10));
    let member = || start(stage(&site, "fan").concurrency(8), fan_out);
    let first = member();
    status_when(&site, "fan", |status| status["lag"].as_i64() < Some(2900) && status["members"] == 1);
    let second = member();
    status_when(&site, "fan", |status| status["heartbeats"].as_array().unwrap().len() == 2);
    let done_by_first = first.stop().done;
    status_when(&site, "fan", |status| status["lag"] == 0);
    assert_eq!(done_by_first + second.stop().done, 3000);
    assert_one_run_each_in_order(&site, 3000, 10);
    assert_eq!(audit_stage(&site, "fan", 0)["outputs"], 6000);
}

#[test]
fn a_restart_of_the_only_broker_loses_and_doubles_nothing() {
    let broker = Server::kafka();
    let site = Site::new(BINARY, Kafka::at(&broker.address()));
    let _gate = site.gate();
    ask_with_keys(&site, numbered(2000, 10));
    let running = start(stage(&site, "fan"), fan_out);
    status_when(&site, "fan", |status| status["lag"].as_i64() < Some(1900));
    broker.command("kill");
    broker.command("start");
    status_when(&site, "fan", |status| status["lag"] == 0);
    running.stop();
    assert_one_run_each_in_order(&site, 2000, 10);
}

#[test]
fn one_partition_runs_hundreds_at_once_and_what_is_done_beyond_a_slow_drop_is_not_done_again() {
    let site = one_partition();
    let _gate = site.gate();
    ask_with_keys(&site, numbered(500, 500));
    let all_running = Arc::new(Barrier::new(500));
    let running = start(stage(&site, "wide").concurrency(500).grace(Duration::ZERO), move |drop, out| {
        let all_running = all_running.clone();
        async move {
            all_running.wait().await;
            if drop.body.question == "0" {
                std::future::pending::<()>().await;
            }
            answer(drop, out).await
        }
    });
    let status = status_when(&site, "wide", |status| status["lag"] == 1);
    assert!(status["oldest_waiting"].is_string());
    assert_eq!(labels(&site).len(), 499, "no transaction is open while the slow handler runs");
    assert_eq!(audit_stage(&site, "wide", 0)["waiting"], 1);
    running.stop();
    assert_eq!(drain(&site, "wide"), 1);
    assert_eq!(labels(&site).len(), 500);
}

#[test]
fn a_stop_lets_running_handlers_finish_and_starts_no_more() {
    let site = one_partition();
    let _gate = site.gate();
    ask(&site, &["a", "b", "c"]);
    let started = Arc::new(AtomicUsize::new(0));
    let may_end = Arc::new(Semaphore::new(0));
    let (counter, permits) = (started.clone(), may_end.clone());
    let running = start(stage(&site, "slow").concurrency(2), move |drop, out| {
        counter.fetch_add(1, SeqCst);
        let permits = permits.clone();
        async move {
            permits.acquire().await?.forget();
            answer(drop, out).await
        }
    });
    wait_until("two handlers run", || started.load(SeqCst) == 2);
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(2));
        may_end.add_permits(3);
    });
    assert_eq!(running.stop().done, 2);
    assert_eq!(labels(&site), ["a", "b"]);
    assert_eq!(status_when(&site, "slow", |_| true)["state"], "stopped");
}

#[test]
fn a_second_signal_ends_the_grace() {
    let site = one_partition();
    let _gate = site.gate();
    ask(&site, &["a"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let options = ["--contract", "research_request", "--post", &url, "--grace", "1h"];
    let mut stage = Service::start(site.command(&["stage", "waiting"]).args(options));
    status_when(&site, "waiting", |status| status["heartbeats"][0]["running"] == 1);
    stage.signal("TERM");
    std::thread::sleep(Duration::from_millis(500));
    assert!(!stage.has_ended());
    stage.signal("INT");
    stage.wait().lines(0);
    assert_eq!(drain(&site, "waiting"), 1);
}

#[test]
fn an_outage_behind_the_handler_is_shown_and_makes_no_letter() {
    let site = site();
    let gate = site.gate();
    ask_with_keys(&site, numbered(100, 100));
    let is_down = Arc::new(AtomicBool::new(true));
    let model = is_down.clone();
    let running = start(stage(&site, "model"), move |drop, out| {
        let is_down = model.load(SeqCst);
        async move {
            anyhow::ensure!(!is_down, "the model is away");
            answer(drop, out).await
        }
    });
    status_when(&site, "model", |status| status["state"] == "failing");
    wait_until("the gate's metrics show it", || gate.metric(&["dropgate_stage_failing", &site.name]) == 1.0);
    assert!(gate.metric(&["dropgate_consumer_lag{", &site.name, "kind=\"stage\""]) >= 100.0);
    is_down.store(false, SeqCst);
    status_when(&site, "model", |status| status["lag"] == 0 && status["state"] == "running");
    let counts = running.stop();
    assert_eq!((counts.done, counts.set_aside), (100, 0));
}

#[test]
fn outputs_and_drops_that_a_door_publishes_inherit_from_their_cause() {
    let site = site();
    let gate = site.gate();
    let mut drop = json!({"stamp": stamp(), "question": "q", "allowed_sources": [], "as_of": "2026-01-31"});
    drop["stamp"]["baggage"] = json!({"tenant": "acme"});
    drop["stamp"]["document_id"] = "doc-1".into();
    let headers = [("content-type", "application/json"), ("traceparent", TRACEPARENT)];
    let (_, sent) =
        http_with("POST", &gate.url("/v1/drops/research_request?key=k"), &headers, &drop.to_string()).unwrap();
    let origin = serde_json::from_str::<Value>(&sent).unwrap()["origin"].clone();
    site.until_drained();
    drain(&site, "classifier");

    let mut reader = Reader::<ResearchRequest>::open(&client(&site), "by-hand").unwrap();
    let Some(Item::Drop(cause)) = reader.next(TIMEOUT).unwrap() else { panic!() };
    let door = Door::<StepDrop>::open(&client(&site), Run::fresh("by-hand")).unwrap();
    let of_another_document = StepDrop { document_id: "doc-2".into(), ..classified("q", 0.5) };
    let receipt = door.prepare(&of_another_document).caused_by(&cause).publish().unwrap();
    assert!(matches!(receipt.wait(TIMEOUT), Outcome::Accepted { .. }));

    let inherited = Vec::from_iter(outputs(&site).into_iter().map(|output| {
        let stamp = &output["record"]["stamp"];
        assert_eq!(
            json!([output["parent"], output["key"], output["traceparent"], stamp["run_id"], stamp["baggage"]]),
            json!([origin, "k", TRACEPARENT, "run-7", {"tenant": "acme"}])
        );
        json!([stamp["agent"], stamp["document_id"]])
    }));
    assert_eq!(inherited, [json!(["classifier", "doc-1"]), json!(["by-hand", "doc-2"])]);
}

#[test]
fn a_key_that_is_masked_stays_masked_in_the_outputs() {
    let site = site();
    edit(
        &site,
        "research_request.v1.avsc",
        r#""question", "type": "string""#,
        r#""question", "type": "string", "sensitive": true"#,
    );
    let _gate = site.gate();
    ask_with_keys(&site, [("ann@example.org".into(), "q".into())]);
    drain(&site, "classifier");
    assert_eq!(outputs(&site)[0]["key"], "<masked>");
}

#[test]
fn a_loop_of_agents_ends_at_the_limit_of_the_chain() {
    let site = one_partition();
    let _gate = site.gate();
    ask(&site, &["again"]);
    let running =
        start(stage(&site, "echo").attempts(1), async |drop: Request, out: Outputs| Ok(out.publish(&drop.body)?));
    status_when(&site, "echo", |status| status["open_letters"] == 1);
    assert_eq!(running.stop().done, 100);
    let letter = site.run(&["dlq", "ls"]).lines(0).remove(0);
    assert!(letter["violations"][0]["message"].as_str().unwrap().contains("at most 100 ancestors"), "{letter}");
}
