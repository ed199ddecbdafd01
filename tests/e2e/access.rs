//! Who may use which part of the gate's HTTP.

use dropgate_testkit::{Service, Site, http_with};
use serde_json::json;

use crate::support::*;

const PRODUCER: &str = "producer-0123456789";
const OPERATOR: &str = "operator-0123456789";

/// The statuses of: metrics, health, the door, the registry, the page, its API, a change, and a path that is none.
fn statuses(gate: &Service, headers: &[(&str, &str)]) -> [u16; 8] {
    let headers = [headers, &[("content-type", "application/json")]].concat();
    let drop = json!(classified("a", 0.5)).to_string();
    [
        ("GET", "/metrics", ""),
        ("GET", "/readyz", ""),
        ("POST", "/v1/drops/step_drop", &drop),
        ("GET", "/registry/subjects", ""),
        ("GET", "/", ""),
        ("GET", "/api/letters", ""),
        ("POST", "/api/discard?agent=nobody", r#"{"why": "none", "counted": {}}"#),
        ("GET", "/elsewhere", ""),
    ]
    .map(|(method, path, body)| http_with(method, &gate.url(path), &headers, body).unwrap().0)
}

const OPEN: [u16; 8] = [200, 200, 200, 200, 200, 200, 200, 404];
const FORBIDDEN: [u16; 8] = [200, 200, 403, 403, 403, 403, 403, 403];

fn with_tokens(site: &Site, listen: &str) -> Service {
    site.configure("partitions = 1\n[http]\nproducer_token = '${PRODUCER}'\noperator_token = '${OPERATOR}'");
    let secrets = [
        ("PRODUCER", PRODUCER),
        ("OPERATOR", OPERATOR),
        ("DROPGATE_LOG", "debug,librdkafka=off,apache_avro=off,rdkafka=off"),
    ];
    Service::start(site.command(&["gate", "--listen", listen]).envs(secrets)).ready()
}

#[test]
fn a_producers_token_opens_the_door_and_the_registry_and_the_rest_needs_the_operators() {
    for listen in ["0.0.0.0:0", "127.0.0.1:0"] {
        let site = site();
        let gate = with_tokens(&site, listen);
        let showing = |shown: &str| statuses(&gate, &[("authorization", shown), ("host", "gate.example")]);
        for wrong in ["", "Bearer ", "Bearer producer-012345678", "Basic Og==", PRODUCER] {
            assert_eq!(showing(wrong), [200, 200, 401, 401, 401, 401, 401, 401], "{wrong}");
        }
        // any:producer-0123456789
        for producers in [&format!("Bearer {PRODUCER}"), "Basic YW55OnByb2R1Y2VyLTAxMjM0NTY3ODk="] {
            assert_eq!(showing(producers), [200, 200, 200, 200, 401, 401, 401, 401]);
        }
        assert_eq!(showing(&format!("Bearer {OPERATOR}")), OPEN);
        // Other commands need neither token.
        site.until_drained();
        assert_eq!(site.run(&["tail"]).lines(0).len(), 3);
    }
}

#[test]
fn a_named_token_binds_a_producer_to_its_agent_and_puts_an_operators_name_in_the_ledger() {
    let site = site();
    site.configure(&format!(
        "partitions = 1\n[http]\n[[http.producer]]\nagent = 'indexer'\ntoken = '{PRODUCER}'\n\
        [[http.operator]]\nname = 'on-call'\ntoken = '{OPERATOR}'"
    ));
    let gate = site.gate();
    let post = |token: &str, path: &str, body: serde_json::Value| {
        let authorization = format!("Bearer {token}");
        let headers = [
            ("authorization", authorization.as_str()),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        http_with("POST", &gate.url(path), &headers, &body.to_string()).unwrap()
    };
    let unstamped = || json!(classified("a", 0.5));
    let stamped_by = |agent: &str| {
        let mut drop = classify("a", 0.5);
        drop["stamp"]["agent"] = agent.into();
        drop
    };
    assert_eq!(post(PRODUCER, "/v1/drops/step_drop", unstamped()).0, 200);
    assert_eq!(post(PRODUCER, "/v1/drops/step_drop", stamped_by("indexer")).0, 200);
    assert_eq!(post(PRODUCER, "/v1/drops/step_drop?agent=other", unstamped()).0, 403);
    let (status, refusal) = post(PRODUCER, "/v1/drops/step_drop", stamped_by("other"));
    assert!(status == 422 && refusal.contains("/stamp/agent"), "{refusal}");
    let call = |arguments, meta| {
        let parameters = json!({"name": "publish_step_drop", "arguments": arguments, "_meta": meta});
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters})
    };
    assert_eq!(post(PRODUCER, "/mcp?agent=other", call(unstamped(), json!({}))).0, 403);
    for (drop, meta, answer) in [
        (unstamped(), json!({}), r#""outcome":"accepted""#),
        (unstamped(), json!({"dropgate/stamp": {"agent": "other"}}), "only as the agent `indexer`"),
        (stamped_by("other"), json!({}), "/stamp/agent"),
    ] {
        let (_, result) = post(PRODUCER, "/mcp", call(drop, meta));
        assert!(result.contains(answer), "{result}");
    }
    site.stage([&bad()]);
    site.until_drained();
    let agents = site.run(&["tail"]).lines(0).into_iter().map(|line| line["record"]["stamp"]["agent"].clone());
    assert_eq!(Vec::from_iter(agents), ["indexer"; 3]);

    let discard = format!("/api/discard?id={}", id(&site, 3));
    assert_eq!(post(PRODUCER, &discard, json!({"why": "old"})).0, 401);
    assert_eq!(post(OPERATOR, &discard, json!({"why": "old"})).0, 200);
    assert_eq!(site.run(&["dlq", "ls", "--state", "all"]).lines(0).len(), 1);
    let entry = site.read("ledger").pop().unwrap().value.unwrap();
    assert!(String::from_utf8(entry).unwrap().contains(r#""who":"on-call@a""#));
}

#[test]
fn without_its_token_a_part_is_open_only_on_loopback_and_only_while_no_token_is_set() {
    let site = site();
    assert_eq!(statuses(&site.start_gate("a", &["--listen", "0.0.0.0:0"]).ready(), &[]), FORBIDDEN);
    assert_eq!(statuses(&site.gate(), &[]), OPEN);
    site.configure(&format!("[http]\nproducer_token = '{PRODUCER}'"));
    assert_eq!(statuses(&site.gate(), &[]), [200, 200, 401, 401, 403, 403, 403, 403]);
}

#[test]
fn a_caller_behind_a_proxy_does_not_count_as_local() {
    let site = site();
    let gate = site.gate();
    for header in [("x-forwarded-for", "192.0.2.1"), ("forwarded", "for=192.0.2.1"), ("via", "1.1 proxy")] {
        assert_eq!(statuses(&gate, &[header]), FORBIDDEN, "{header:?}");
    }
}

#[test]
fn another_sites_page_cannot_drive_it() {
    let site = site();
    let gate = site.gate();
    for foreign in [
        &[("origin", "https://elsewhere.example")][..],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[("host", "rebound.example"), ("origin", "http://rebound.example"), ("sec-fetch-site", "same-origin")],
        &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "image")],
        &[("sec-fetch-site", "same-site"), ("sec-fetch-dest", "iframe")],
    ] {
        assert_eq!(statuses(&gate, foreign), FORBIDDEN, "{foreign:?}");
    }
    let link = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
    assert_eq!(statuses(&gate, &link), [200, 200, 403, 200, 200, 200, 403, 404]);
    assert_eq!(statuses(&gate, &[("origin", &gate.url(""))]), OPEN);
}

#[test]
fn no_secret_and_no_payload_reaches_the_log_or_the_open_pages() {
    let site = site();
    let gate = with_tokens(&site, "127.0.0.1:0");
    let headers = [("authorization", &*format!("Bearer {OPERATOR}")), ("content-type", "application/json")];
    let mut drop = classify("CANARY", 2.0);
    drop["stamp"]["agent"] = "CANARY".into();
    site.stage(&[
        dropgate_testkit::Record::framed(Site::STEP_DROP, &datum("step_drop", &drop)).keyed("CANARY"),
        dropgate_testkit::Record::of("CANARY"),
    ]);
    site.until_drained();
    let replay = format!("/api/replay?id={}", id(&site, 0));
    for (path, body) in [
        ("/v1/drops/step_drop", drop.to_string()),
        (&replay, json!({"record": "{CANARY"}).to_string()),
        (&replay, json!({"record": drop.to_string()}).to_string()),
    ] {
        http_with("POST", &gate.url(path), &headers, &body).unwrap();
    }
    statuses(&gate, &[("authorization", "Bearer CANARY")]);
    let seen = [gate.get("/metrics").1, gate.get("/healthz").1, gate.stop().stderr].concat();
    assert!(
        seen.contains("stopping") && ["CANARY", PRODUCER, OPERATOR].iter().all(|secret| !seen.contains(secret)),
        "{seen}"
    );

    site.configure(
        "[http]\noperator_token = 1234567890123456\n[registry]\nurl = 'http://u:1234567890@h'\ntoken = 1234567890",
    );
    let refused = site.run(&["gate"]);
    assert!(
        refused.code == 2 && refused.stderr.lines().count() == 3 && !refused.stderr.contains("1234567890"),
        "{refused:?}"
    );
}
