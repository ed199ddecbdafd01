//! The built-in registry with stock clients, and the client against a real Apicurio.

use std::process::Command;

use dropgate_testkit::{Ran, Record, Server, http, repository};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn stock_python_serializers_work_against_the_built_in_registry() {
    let site = site();
    let gate = site.gate();
    let tools = std::env::var_os("DROPGATE_CACHE").map_or(repository().join("target/tools"), Into::into);
    let mut python = Command::new(tools.join("venv/bin/python"));
    python
        .arg(repository().join("tests/stock/client.py"))
        .args([&site.kafka.brokers, &gate.url("/registry"), &site.name])
        .current_dir(site.path(""));
    let told = Ran::of(&mut python, b"").lines(0).remove(0);
    assert_eq!(told["labels"], json!(["registered", "looked up", "latest", "in a header"]));
    let refusal = told["refusal"].as_str().unwrap();
    assert!(refusal.contains("step_drop.v1") && refusal.contains("/payload/confidence"), "{refusal}");
    assert_eq!(reasons(&settle(&site, |record| record.offset == 4).1), ["rule_failed"]);
}

#[test]
fn the_built_in_registry_is_read_only_and_remembers_a_contract_whose_file_is_gone() {
    let site = site();
    std::fs::remove_file(site.path("contracts/step_drop.v0.avsc")).unwrap();
    let gate = site.gate();
    let call = |method: &str, path: &str| {
        let (status, body) = http(method, &gate.url(&format!("/registry{path}")), "").unwrap();
        (status, serde_json::from_str::<Value>(&body).unwrap())
    };
    assert!(call("GET", "/schemas/ids/4").1["schema"].as_str().unwrap().contains("no family manifest"));
    assert_eq!(call("GET", &format!("/subjects/{}-value/versions", site.topic("sink"))), (200, json!([1, 2, 3, 4, 5])));
    let codes = [
        ("GET", "/schemas/ids/99"),
        ("GET", "/subjects/other/versions"),
        ("DELETE", "/subjects/other"),
        ("PUT", "/config"),
    ];
    assert_eq!(codes.map(|(method, path)| call(method, path).1["error_code"].take()), [40403, 40401, 42205, 42205]);

    let old = json!({"stamp": stamp(), "document_id": "secret", "payload": {"kind": "carve", "members": []}});
    site.stage(&[Record::framed(4, &datum("step_drop.v0", &old))]);
    assert_eq!(reasons(&settle(&site, |_| true).1), ["schema_not_admitted"]);
    assert_eq!(site.run(&["dlq", "ls"]).lines(0)[0]["record"], "<masked>", "no contract says what is sensitive");
    assert_eq!(site.run(&["dlq", "ls", "--reveal"]).lines(0)[0]["record"]["document_id"], "secret");
}

#[test]
fn the_gate_wants_every_contract_locked_and_unchanged() {
    let site = site();
    let note = |kind: &str| {
        json!({"type": "record", "name": "Note", "stamped": false, "fields": [{"name": "x", "type": kind}]}).to_string()
    };
    site.write("contracts/note.v1.avsc", note("int"));
    site.run(&["gate"]).failed_with("run `dropgate schemas lock`");
    assert_eq!(site.run(&["schemas", "lock", "--check"]).lines(1).len(), 1);
    // Branches that use different releases must still agree on it.
    const NOTE_ID: u32 = 1_034_595_614;
    assert_eq!(site.run(&["schemas", "lock"]).lines(0), [json!({"contract": "note", "version": 1, "id": NOTE_ID})]);
    site.write("contracts/note.v1.avsc", note("long"));
    site.run(&["gate"]).failed_with("differs at `/x`");
    for command in ["lock", "lint"] {
        assert!(site.run(&["schemas", command]).lines(1)[0]["error"].as_str().unwrap().contains("differs at `/x`"));
    }
}

#[test]
fn contracts_are_registered_in_apicurio_and_records_are_matched_by_shape() {
    let site = site();
    let apicurio = Server::apicurio();
    let url = format!("http://{}/apis/ccompat/v6", apicurio.address());
    let money = |scale: u8| {
        let amount = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale});
        json!({"type": "record", "name": "Payment", "stamped": false, "fields": [{"name": "amount", "type": amount}]})
            .to_string()
    };
    site.write("contracts/payment.v1.avsc", money(2));
    site.configure(&format!("partitions = 1\n[registry]\nurl = '{url}'"));
    let _gate = site.gate();
    let send = || {
        Ran::of(&mut site.command(&["send", "--contract", "step_drop"]), classify("ours", 0.5).to_string().as_bytes())
    };
    send().failed_with("run `dropgate schemas register`");

    let registered = site.run(&["schemas", "register"]).lines(0);
    let under =
        |subject: String| registered.iter().filter(|line| line["subject"] == subject && line["added"] == true).count();
    let subjects = [
        site.topic("staging"),
        site.topic("sink"),
        format!("{}-own.staging", site.name),
        format!("{}-own.sink", site.name),
    ];
    assert_eq!(subjects.map(|topic| under(format!("{topic}-value"))), [6, 6, 3, 3]);
    assert!(site.run(&["schemas", "register"]).lines(0).iter().all(|line| line["added"] == false));
    assert_eq!(send().lines(0)[0]["outcome"], "accepted");

    let register = |subject: &str, body: Value| {
        let (_, answer) = http("POST", &format!("{url}/subjects/{subject}/versions"), &body.to_string()).unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["id"].as_u64().expect(&answer) as u32
    };
    let java = register(
        "java",
        json!({"schema": step_drop_text().replace(r#""type":"string"}"#, r#""type":{"type":"string","avro.java.string":"String"}}"#)}),
    );
    let file = |name: &str| std::fs::read_to_string(site.path("contracts").join(name)).unwrap();
    register("stamp", json!({"schema": file("types/stamp.v1.avsc")}));
    let references = json!([{"name": "fleet.Stamp", "subject": "stamp", "version": 1}]);
    let referring = register(
        "referring",
        json!({"schema": file("step_drop.v1.avsc").replace("<= 1.0", "<= 9.0"), "references": references}),
    );
    let rescaled = register("rescaled", json!({"schema": money(4)}));
    site.stage(&[
        drop_under(java, "java", 0.5),
        drop_under(referring, "referring", 0.5),
        drop_under(java, "no rules of its own", 2.0),
        drop_under(referring, "laxer rules of its own", 2.0),
        Record::framed(rescaled, &[2, 1]),
        drop_under(9999, "never registered", 0.5),
        Record::of([]).with_header("__value_schema_id", Some(&[1; 17])),
    ]);
    let (_, dead) = settle(&site, |record| record.offset >= 3);
    assert_eq!(
        reasons(&dead),
        ["rule_failed", "rule_failed", "schema_not_admitted", "unknown_schema", "unknown_schema"]
    );
    assert_eq!(dead[2].refusal()["violations"][0]["path"], "/amount");
    let labels: Vec<_> =
        site.run(&["tail"]).lines(0).iter().map(|line| line["record"]["payload"]["label"].clone()).collect();
    assert_eq!(labels, ["ours", "java", "referring"]);
}
