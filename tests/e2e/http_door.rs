//! The HTTP door, on real Kafka.

use dropgate_testkit::{Kafka, PATIENCE, Server, Service, Site, eventually, http_with, wait_until};
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::*;

const JSON: (&str, &str) = ("content-type", "application/json");
const LINES: (&str, &str) = ("content-type", "application/x-ndjson");

fn body(label: &str, confidence: f64) -> Value {
    json!({"document_id": "doc-1", "payload": {"kind": "classify", "label": label, "confidence": confidence}})
}

/// The status, and each line of the answer.
fn call(gate: &Service, method: &str, path: &str, headers: &[(&str, &str)], body: impl ToString) -> (u16, Vec<Value>) {
    let (status, answer) = http_with(method, &gate.url(path), headers, &body.to_string()).expect("the gate answers");
    (status, answer.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

fn post(gate: &Service, query: &str, body: impl ToString) -> (u16, Value) {
    let (status, mut lines) = call(gate, "POST", &format!("/v1/drops/step_drop?{query}"), &[JSON], body);
    (status, lines.remove(0))
}

fn word((status, answer): &(u16, Value)) -> String {
    format!("{status} {} {}", answer["outcome"].as_str().unwrap_or_else(|| panic!("{answer}")), answer["retry_safe"])
}

#[test]
fn one_drop_is_accepted_or_refused_by_the_door_or_by_the_gate() {
    let site = site();
    site.kafka.create(&site.topic("sink"), 2, &[("max.message.bytes", "2000")]);
    let gate = site.gate();
    let accepted = post(&gate, "agent=a%20b&run_id=r&attempt=3&key=k", body("lease", 0.5));
    assert_eq!(word(&accepted), "200 accepted false");
    for (text, by, code) in [
        (body("lease", 2.0).to_string(), "door", "rule_failed"),
        ("{'not': 'JSON'}".into(), "door", "malformed"),
        (body(&noise(4000), 0.5).to_string(), "gate", "unforwardable"),
    ] {
        let refused = post(&gate, "", text);
        assert_eq!(
            (&*word(&refused), &refused.1["by"], &refused.1["violations"][0]["code"]),
            ("422 refused false", &json!(by), &json!(code))
        );
    }
    site.until_drained();
    let [read] = &site.run(&["tail"]).lines(0)[..] else { panic!() };
    let stamp = &read["record"]["stamp"];
    assert_eq!(
        json!([read["key"], stamp["agent"], stamp["run_id"], stamp["attempt"], stamp["drop_id"]]),
        json!(["k", "a b", "r", 3, accepted.1["drop_id"]])
    );
}

#[test]
fn json_lines_get_an_outcome_each_and_any_of_them_can_be_retried() {
    let site = site();
    let gate = site.gate();
    let send = |text: String| {
        call(&gate, "POST", "/v1/drops/step_drop.v1?run_id=r", &[LINES, ("idempotency-key", "batch")], text)
    };
    let (a, b) = (body("a", 0.5), body("b", 0.5));
    let (status, first) = send(format!("\u{feff}{a}\r\n{{\"broken\r\n\r\n{a}\r\n{b}"));
    let told: Vec<_> = first.iter().map(|line| json!([line["line"], line["outcome"]])).collect();
    assert_eq!(
        (status, json!(told)),
        (207, json!([[1, "accepted"], [2, "refused"], [4, "accepted"], [5, "accepted"]]))
    );
    let (status, again) = send(format!("{b}\n"));
    assert_eq!((status, &again[0]["drop_id"]), (200, &first[3]["drop_id"]));
    site.until_drained();
    assert_eq!(site.run(&["tail"]).lines(0).len(), 3);
}

#[test]
fn a_wrong_request_is_told_why_and_sends_nothing() {
    let site = site();
    site.configure("partitions = 1\n[http]\nmax_body_bytes = 50000");
    let gate = site.gate();
    let good = body("lease", 0.5).to_string();
    for (path, headers, text, status, cause) in [
        ("step_dorp", &[JSON][..], &*good, 404, "did you mean `step_drop`?"),
        ("step_drop.v0", &[JSON], &good, 404, "is retired"),
        ("door_return", &[JSON], &good, 404, "no contract `door_return`"),
        ("step_drop?route=nowhere", &[JSON], &good, 404, "no route `nowhere`"),
        ("step_drop?idempotencyKey=k", &[JSON], &good, 400, "unknown field `idempotencyKey`"),
        ("step_drop?idempotency_key=k", &[JSON], &good, 400, "needs `run_id`"),
        ("step_drop/more", &[JSON], &good, 404, "no such path"),
        ("step_drop?wait=1h", &[JSON], &good, 400, "at most 5m"),
        ("step_drop", &[("content-type", "text/plain")], &good, 415, "application/json"),
        ("step_drop", &[JSON, ("host", "rebound.example:80")], &good, 403, "Host must be localhost"),
        ("step_drop", &[LINES], "\n", 400, "holds no drop"),
        ("step_drop", &[LINES], &format!("{good}\n{}", "{}\n".repeat(10_000)), 413, "at most 10000 drops"),
        ("step_drop", &[JSON], &format!("{good}{}", " ".repeat(20_000_000)), 413, "at most 50000 bytes"),
    ] {
        let (got, answer) = call(&gate, "POST", &format!("/v1/drops/{path}"), headers, text);
        assert!(got == status && answer[0]["error"].as_str().unwrap().contains(cause), "{path}: {got} {answer:?}");
    }
    assert_eq!(site.kafka.ends(&site.topic("staging")), [0]);
}

#[test]
fn a_pending_drop_can_be_waited_on_again_and_a_stopping_gate_cancels_the_wait() {
    let site = site();
    site.configure("partitions = 1");
    let gate = site.gate();
    // No committed reader, the gate included, gets past a transaction that is open.
    let blocker = site.kafka.writer(&site.topic("staging"), &[("transactional.id", &site.name)]);
    blocker.producer.init_transactions(PATIENCE).unwrap();
    let block = || blocker.producer.begin_transaction().map(|()| blocker.write([&good()])).unwrap();
    block();
    let mut pending = post(&gate, "wait=0s&run_id=r&idempotency_key=k", body("a", 0.5));
    let again = |earlier: &(u16, Value), wait: &str| {
        let (status, mut lines) = call(
            &gate,
            "GET",
            &format!("/v1/receipts/{}?wait={wait}", earlier.1["receipt"].as_str().unwrap()),
            &[],
            "",
        );
        (status, lines.remove(0))
    };
    wait_until("it is pending", || {
        pending = again(&pending, "100ms");
        word(&pending) == "202 pending true"
    });
    blocker.producer.abort_transaction(PATIENCE).unwrap();
    assert_eq!(word(&again(&pending, "1m")), "200 accepted false");

    block();
    let staged = site.kafka.ends(&site.topic("staging"));
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| post(&gate, "wait=5m", body("b", 0.5)));
        wait_until("the drop is staged", || site.kafka.ends(&site.topic("staging")) != staged);
        gate.signal("TERM");
        assert_eq!(word(&waiter.join().unwrap()), "504 cancelled false");
    });
    assert_eq!(gate.wait().code, 0);
}

#[test]
fn a_silent_broker_gives_unknown_and_an_absent_one_unavailable() {
    let server = Server::kafka();
    let site = Site::new(BINARY, Kafka::at(&server.address()));
    site.configure("partitions = 1\n[kafka]\n'message.timeout.ms' = 3000");
    let (gate, unused) = (site.gate(), site.start_gate("b", &[]).ready());
    assert_eq!(word(&post(&gate, "", body("a", 0.5))), "200 accepted false");
    server.command("freeze");
    assert_eq!(word(&post(&gate, "wait=1s", body("a", 0.5))), "504 unknown false");
    server.command("kill");
    let gone = eventually("the door has noticed", || {
        Some(post(&gate, "wait=5s", body("a", 0.5))).filter(|(status, _)| *status != 504)
    });
    assert_eq!([word(&gone), word(&post(&unused, "", body("a", 0.5)))], ["503 unavailable true"; 2]);
}
