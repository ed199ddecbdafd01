//! What the gate counts.

use dropgate_testkit::{Ran, http, wait_until};
use serde_json::json;

use crate::mock_registry::{MockRegistry, Mood};
use crate::support::*;

#[test]
fn traffic_latency_and_open_letters_are_counted_once_committed() {
    let site = site();
    let gate = site.gate();
    assert!(gate.get("/metrics").1.contains(r#"contract="step_drop",version="1",outcome="refused"} 0"#));
    site.stage(&[good(), good(), bad(), bad(), bad()]);
    let open = || gate.metric(&["dropgate_open_dead_letters", &site.name]);
    wait_until("the letters are counted", || open() == 3.0);
    let series = [
        &["dropgate_records_total", r#"contract="step_drop",version="1",outcome="accepted""#][..],
        &["dropgate_violations_total", r#"contract="step_drop",code="rule_failed",rule="confidence"#],
        &["dropgate_latency_seconds_count"],
        &["dropgate_latency_seconds_bucket", r#"le="300""#],
    ];
    wait_until("the commit is counted", || series.map(|parts| gate.metric(parts)) == [2.0, 3.0, 2.0, 2.0]);
    assert!(gate.metric(&["dropgate_latency_seconds_sum"]) > 0.0);
    site.run(&["dlq", "discard", "--id", &id(&site, 3), "--why", "none"]).lines(0);
    wait_until("a closed one is not", || open() == 2.0);
}

#[test]
fn refusals_at_doors_are_counted_by_code_and_rule_under_names_that_the_gate_knows() {
    let site = site();
    let gate = site.gate();
    let at_start = gate.get("/metrics").1;
    for name in ["dropgate_violations_total{", "dropgate_door_violations_total{"] {
        let is_rules =
            |line: &&str| line.starts_with(name) && line.contains(r#"contract="step_drop",code="rule_failed""#);
        assert!(at_start.lines().find(is_rules).is_some_and(|line| line.ends_with(" 0")), "{at_start}");
    }
    http("POST", &gate.url("/v1/drops/step_drop"), &json!(classified("a", 2.0)).to_string()).unwrap();
    let invented = |number| {
        let violations =
            json!([{"code": format!("c{number}"), "path": "", "rule": format!("r{number}"), "message": "m"}]);
        format!(
            "{}\n",
            json!({"route": format!("x{number}"), "contract": format!("y{number}"), "version": 1, "violations": violations})
        )
    };
    Ran::of(
        &mut site.command(&["send", "--contract", "door_refusal"]),
        String::from_iter((0..100).map(invented)).as_bytes(),
    )
    .lines(0);
    wait_until("all are counted", || gate.metric(&["dropgate_door_refusals_total"]) == 101.0);
    let metrics = gate.get("/metrics").1;
    assert_eq!(
        Vec::from_iter(
            metrics
                .lines()
                .filter(|line| !line.ends_with(" 0"))
                .filter_map(|line| line.strip_prefix("dropgate_door_violations_total"))
        ),
        [
            r#"{route="(unknown)",contract="(unknown)",code="(unknown)",rule="(unknown)"} 100"#,
            &format!(
                r#"{{route="{}",contract="step_drop",code="rule_failed",rule="confidence_is_a_probability"}} 1"#,
                site.name
            ),
        ]
    );
}

#[test]
fn the_lag_of_a_held_partition_keeps_growing_and_its_age_shows() {
    let site = site();
    let registry = MockRegistry::start();
    registry.turn(Mood::Answers(500));
    site.configure(&format!("partitions = 1\nretention = '1h'\n[registry]\nurl = '{}'", registry.url));
    let gate = site.gate();
    site.stage([&good()]);
    gate.until_troubled_by("answered 500");
    site.stage(&vec![good(); 9]);
    wait_until("both show", || gate.metric(&["dropgate_lag{"]) == 10.0 && gate.metric(&["dropgate_lag_seconds"]) > 4.0);
    assert_eq!(gate.metric(&["dropgate_staging_retention_seconds"]), 3600.0);
    registry.add(5, json!({"schema": step_drop_text()}));
    registry.turn(Mood::Well);
    wait_until("both end", || gate.metric(&["dropgate_lag"]) == 0.0);
}
