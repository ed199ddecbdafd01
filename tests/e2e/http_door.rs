//! The HTTP door, on real Kafka.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use dropgate_testkit::{Kafka, Server, Service, Site, TIMEOUT, eventually, http_with, wait_until};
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
    let a = body("a", 0.5);
    let b = body("b", 0.5);
    let (status, first) = send(format!("\u{feff}{a}\r\n{{\"broken\r\n\r\n{a}\r\n{b}"));
    let told: Vec<_> = first.iter().map(|line| json!([line["line"], line["outcome"]])).collect();
    assert_eq!(
        (status, json!(told)),
        (207, json!([[1, "accepted"], [2, "refused"], [4, "accepted"], [5, "accepted"]]))
    );
    let (status, again) = send(format!("{b}\n"));
    assert_eq!((status, &again[0]["drop_id"]), (200, &first[3]["drop_id"]));
    assert_eq!(json!([first[3]["duplicate"], again[0]["duplicate"]]), json!([false, true]));
    assert_eq!(labels_in_sink(&site), ["a", "a", "b"]);
}

#[test]
fn an_idempotency_key_repeats_the_first_answer_and_refuses_another_body() {
    let site = site();
    let gate = site.gate();
    let send = |key, label| {
        let headers = [JSON, ("idempotency-key", key)];
        let (status, mut lines) = call(&gate, "POST", "/v1/drops/step_drop", &headers, body(label, 0.5));
        (status, lines.remove(0))
    };
    let (status, mut first) = send("\"k\"", "one");
    assert_eq!((status, &first["duplicate"]), (200, &json!(false)));
    first["duplicate"] = true.into();
    assert_eq!(send("k", "one"), (200, first));
    let (status, reused) = send("\"k\"", "two");
    assert_eq!((status, &reused["violations"][0]["code"]), (422, &json!("key_reused")));

    let stamp = stamp();
    for (agent, expected) in [("first agent", 200), ("second agent", 422)] {
        let mut drop = body(agent, 0.5);
        drop["stamp"] = stamp.clone();
        drop["stamp"]["agent"] = agent.into();
        assert_eq!(post(&gate, "", drop).0, expected);
    }
    assert_eq!(labels_in_sink(&site), ["first agent", "one"]);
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
        ("step_drop", &[JSON, ("idempotency-key", "\"open")], &good, 400, "between double quotes"),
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
    blocker.producer.init_transactions(TIMEOUT).unwrap();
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
    blocker.producer.abort_transaction(TIMEOUT).unwrap();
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
    let gate = site.gate();
    let unused = site.start_gate("b", &[]).ready();
    assert_eq!(word(&post(&gate, "", body("a", 0.5))), "200 accepted false");
    server.command("freeze");
    assert_eq!(word(&post(&gate, "wait=1s", body("a", 0.5))), "504 unknown false");
    server.command("kill");
    let gone = eventually("the door has noticed", || {
        Some(post(&gate, "wait=5s", body("a", 0.5))).filter(|(status, _)| *status != 504)
    });
    assert_eq!([word(&gone), word(&post(&unused, "", body("a", 0.5)))], ["503 unavailable true"; 2]);
}

/// A caller that sends `text` and then nothing.
fn paused_caller(gate: &Service, text: &str) -> TcpStream {
    let address = gate.url("").replace("http://", "").parse().unwrap();
    let mut stream = TcpStream::connect_timeout(&address, Duration::from_secs(20)).expect("the gate takes connections");
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn request_head(path: &str, framing: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n{framing}\r\n\r\n")
}

/// A drop with this many spaces after it.
fn padded(spaces: usize) -> String {
    format!("{}{}", body("lease", 0.5), " ".repeat(spaces))
}

const MAX_OPEN_FILES: usize = 400;

fn gate_with_few_files(site: &Site) -> Service {
    let script = format!("ulimit -n {MAX_OPEN_FILES} && exec \"$0\" --output json gate");
    Service::start(Command::new("sh").args(["-c", &script, BINARY]).current_dir(site.path(""))).ready()
}

#[test]
fn paused_uploads_hold_up_no_other_drop() {
    let site = site();
    site.configure("partitions = 1\n[http]\nmax_body_bytes = 300000");
    let gate = site.gate();
    let mut paused = Vec::new();
    for (framing, start) in [
        ("transfer-encoding: chunked", "1\r\n{\r\n".to_owned()),
        ("content-length: 300000", String::new()),
        ("content-length: 300000", " ".repeat(299_999)),
    ] {
        let text = request_head("/v1/drops/step_drop", framing) + &start;
        paused.extend((0..6).map(|_| paused_caller(&gate, &text)));
        for spaces in [0, 290_000] {
            assert_eq!(word(&post(&gate, "", padded(spaces))), "200 accepted false", "{framing}");
        }
    }
    let began = Instant::now();
    gate.stop();
    assert!(began.elapsed() < Duration::from_millis(4900), "the gate waited for them before it stopped");
}

#[test]
fn large_uploads_that_do_not_fit_in_memory_together_take_turns() {
    let site = site();
    site.configure("partitions = 1\n[http]\nmax_body_bytes = 2000000");
    let gate = site.gate();
    std::thread::scope(|scope| {
        for caller in [(); 16].map(|()| scope.spawn(|| post(&gate, "", padded(1_990_000)))) {
            assert_eq!(word(&caller.join().unwrap()), "200 accepted false");
        }
    });
}

#[test]
fn a_connection_that_never_finishes_a_request_head_is_closed() {
    let site = one_partition();
    let gate = site.gate();
    for mut caller in ["", "GET /metrics HTTP/1.1\r\n"].map(|text| paused_caller(&gate, text)) {
        assert_eq!(caller.read(&mut [0]).map_err(|error| error.kind()), Ok(0));
    }
}

#[test]
fn a_request_head_past_64_kib_is_refused() {
    let site = one_partition();
    let gate = site.gate();
    let status = |bytes| http_with("GET", &gate.url("/healthz"), &[("padding", &"a".repeat(bytes))], "").unwrap().0;
    assert_eq!([status(60_000), status(66_000)], [200, 431]);
}

#[test]
fn idle_connections_leave_the_gate_its_files_and_its_other_callers() {
    let site = one_partition();
    let gate = gate_with_few_files(&site);
    let ways_to_idle = [
        String::new(),
        "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n".into(),
        request_head("/v1/drops/step_drop", "content-length: 10"),
        request_head("/registry/subjects/s", "content-length: 10"),
        request_head("/api/discard", "content-length: 10"),
    ];
    for text in ways_to_idle {
        let _idle = Vec::from_iter((0..MAX_OPEN_FILES).map(|_| paused_caller(&gate, &text)));
        assert_eq!(gate.get("/readyz").0, 200, "{text}");
        // Each of these may open new connections to Kafka.
        assert_eq!(word(&post(&gate, "", body("lease", 0.5))), "200 accepted false", "{text}");
        assert_eq!(gate.get("/api/letters").0, 200, "{text}");
    }
}

#[test]
fn callers_that_wait_for_verdicts_leave_room_for_health_checks() {
    let site = one_partition();
    let gate = gate_with_few_files(&site);
    let blocker = site.kafka.writer(&site.topic("staging"), &[("transactional.id", &site.name)]);
    blocker.producer.init_transactions(TIMEOUT).unwrap();
    blocker.producer.begin_transaction().unwrap();
    blocker.write([&good()]);
    let (_, pending) = post(&gate, "wait=0s", body("a", 0.5));
    let receipt = pending["receipt"].as_str().unwrap();
    let text = format!("GET /v1/receipts/{receipt}?wait=5m HTTP/1.1\r\nhost: localhost\r\n\r\n");
    let mut waiting = Vec::from_iter((0..MAX_OPEN_FILES).map(|_| paused_caller(&gate, &text)));
    assert_eq!(gate.get("/healthz").0, 200);

    blocker.producer.abort_transaction(TIMEOUT).unwrap();
    let statuses = Vec::from_iter(waiting.iter_mut().map(|caller| {
        let mut start = [0; 12];
        caller.read_exact(&mut start).expect("every caller is answered");
        String::from_utf8_lossy(&start[9..]).into_owned()
    }));
    let accepted = statuses.iter().filter(|status| *status == "200").count();
    let pending = statuses.iter().filter(|status| *status == "202").count();
    assert!(accepted >= MAX_OPEN_FILES / 4 && accepted + pending == MAX_OPEN_FILES, "{statuses:?}");
}
