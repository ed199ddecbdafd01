//! Replays with a fix, on real Kafka.

use dropgate_testkit::{Ran, Record, Site};
use serde_json::{Value, json};

use crate::support::*;

fn stage_unchecked(site: &Site, contract: &str, drops: &[Value]) {
    let lines: String = drops.iter().map(|drop| format!("{drop}\n")).collect();
    Ran::of(&mut site.command(&["send", "--unchecked", "--contract", contract]), lines.as_bytes()).lines(1);
    site.until_drained();
}

fn sink(site: &Site) -> Vec<Value> {
    site.until_drained();
    site.run(&["tail", "--reveal", "--retries"]).lines(0).into_iter().map(|mut line| line["record"].take()).collect()
}

#[test]
fn five_carves_without_their_manifest_land_with_one_replay_and_a_second_sends_nothing() {
    let site = site();
    let _gate = site.gate();
    let carve = |count: i32| {
        let members =
            Value::from_iter((1..=count).map(|n| json!({"number": n, "title": "t", "first_page": n, "last_page": n})));
        let drop = json!({"stamp": stamp(), "document_id": format!("doc-{count}"), "payload": {"kind": "carve", "members": members}});
        Record::framed(Site::STEP_DROP - 1, &datum("step_drop.v0", &drop)).on(count % 2)
    };
    site.stage(&Vec::from_iter((1..=5).map(carve)));
    site.until_drained();
    let [group] = &site.run(&["dlq", "summary"]).lines(0)[..] else { panic!() };
    assert_eq!(
        json!([group["count"], group["contract"], group["reason"], group["path"]]),
        json!([5, "step_drop.v0", "schema_not_admitted", "/payload/family"])
    );

    let fix = "jq '.payload.family = {family_id: .document_id, member_count: (.payload.members | length)}'";
    let replay = |more: &[&str]| site.run(&[&["dlq", "replay", "--contract", "step_drop.v0"], more].concat());
    assert_eq!(results(&replay(&[]).lines(1)), ["left"; 5]);
    assert!(replay(&["--exec", fix]).lines(1)[0]["why"].as_str().unwrap().contains("--as"));
    assert_eq!(replay(&["--as", "step_drop", "--force"]).lines(1)[0]["violations"][0]["path"], "/payload/family");
    let tried = replay(&["--as", "step_drop", "--exec", fix, "--dry-run"]).lines(0);
    assert!(
        tried.iter().any(|one| one["diff"]
            == json!([{"path": "/payload/family", "after": {"family_id": "doc-3", "member_count": 3}}])),
        "{tried:?}"
    );
    assert_eq!((site.read("staging").len(), site.read("ledger").len()), (5, 0));

    assert_eq!(results(&replay(&["--as", "step_drop", "--exec", fix]).lines(0)), ["replayed"; 5]);
    let ledger = site.read("ledger");
    assert!(replay(&["--as", "step_drop", "--exec", fix, "--state", "all"]).lines(0).is_empty());
    let counts = Value::from_iter(sink(&site).iter().map(|drop| drop["payload"]["family"]["member_count"].clone()));
    let mut counts: Vec<i64> = serde_json::from_value(counts).unwrap();
    counts.sort();
    assert_eq!((counts, site.read("staging").len(), site.read("ledger")), (vec![1, 2, 3, 4, 5], 10, ledger));
    let closed = &site.run(&["dlq", "ls", "--state", "replayed"]).lines(0)[4]["closed"];
    assert!(
        closed["fix"].as_str().unwrap().starts_with("sha256:")
            && closed["as"] == "step_drop.v1"
            && closed["who"].is_string()
    );
    let report = audit(&site, 0);
    assert_eq!(
        json!([report["balances"], report["staged"], report["in_sink"], report["dead_letters"]]),
        json!([true, 10, 5, 5])
    );
}

/// Its rule refuses the note "bad".
fn with_people(site: &Site) {
    let person = json!({"type": "record", "name": "Person", "fields": [{"name": "name", "type": "string"}, {"name": "ssn", "type": "bytes", "sensitive": true}]});
    let twin = |name: &str| json!({"type": "record", "name": name, "fields": [{"name": "pin", "type": "int", "sensitive": true}]});
    let contract = json!({"type": "record", "name": "People", "stamped": false, "rules": [{"name": "r", "check": "this.note != 'bad'", "message": "m"}], "fields": [
        {"name": "note", "type": "string"}, {"name": "people", "type": {"type": "array", "items": person}, "default": []},
        {"name": "owner", "type": ["null", "Person", {"type": "map", "values": "int"}], "default": null},
        {"name": "twin", "type": ["null", twin("Left"), twin("Right")], "default": null}, {"name": "big", "type": "long", "default": 0}]});
    site.write("contracts/people.v1.avsc", contract.to_string());
    site.run(&["schemas", "lock"]).lines(0);
}

#[test]
fn a_masked_field_keeps_its_value_and_a_look_alike_branch_its_name_whichever_way_it_is_mended() {
    let site = one_partition();
    with_people(&site);
    let _gate = site.gate();
    let [ann, bob] =
        [("ann", "U0VDUkVUMQ=="), ("bob", "U0VDUkVUMg==")].map(|(name, ssn)| json!({"name": name, "ssn": ssn}));
    let drop = |note: &str, people: [&Value; 2]| json!({"note": note, "people": people, "owner": people[0], "twin": {"Right": {"pin": 7}}, "big": 0});
    stage_unchecked(&site, "people", &vec![drop("bad", [&ann, &bob]); 3]);
    let replay = |offset, more: &[&str]| site.run(&[&["dlq", "replay", "--id", &id(&site, offset)], more].concat());

    site.write("fix.json", "\u{feff}[{\"op\": \"replace\", \"path\": \"/note\", \"value\": \"patched\"}]\r\n");
    let tried = replay(0, &["--patch", "fix.json", "--dry-run"]);
    assert_eq!(tried.lines(0)[0]["diff"], json!([{"path": "/note", "before": "bad", "after": "patched"}]));
    replay(0, &["--patch", "fix.json"]).lines(0);

    let moved = replay(1, &["--exec", "jq '.note = .people[0].ssn[0:7] + \">\"'"]).lines(1);
    assert!(moved[0]["why"].as_str().unwrap().contains("a mask is never staged"), "{moved:?}");
    assert_eq!(
        replay(1, &["--exec", "jq '.owner.ssn += \"!\"'"]).lines(1)[0]["why"],
        moved[0]["why"].as_str().unwrap().replace("/note", "/owner/ssn")
    );
    assert!(
        replay(1, &["--exec", "jq '.owner.ssn |= .[0:4]'"]).lines(1)[0]["why"]
            .as_str()
            .unwrap()
            .contains("a mask is never staged")
    );
    site.write("copy.json", r#"[{"op": "copy", "from": "/owner/ssn", "path": "/note"}]"#);
    site.write("short.json", r#"[{"op": "copy", "from": "/twin/Right/pin", "path": "/big"}]"#);
    for more in [
        &["--patch", "copy.json"][..],
        &["--patch", "short.json"],
        &["--exec", "jq '.big = .twin.Right.pin'"],
        &["--patch", "copy.json", "--dry-run"],
        &["--exec", "jq '.note = .owner.ssn'"],
    ] {
        let ran = replay(1, more);
        assert!(
            ran.lines(1)[0]["why"].as_str().unwrap().contains("a field that is not")
                && !ran.stdout.contains("U0VDUkVU")
        );
    }
    let changed = replay(1, &["--exec", "jq '.owner.ssn = \"AAAA\"'", "--dry-run"]).lines(1);
    assert_eq!(changed[0]["diff"], json!([{"path": "/owner/ssn", "before": "<masked>", "after": "<masked>"}]));
    replay(1, &["--exec", "tee seen | jq '.note = \"reversed\" | .people |= reverse | .owner = .people[0]'"]).lines(0);

    let exported = site.run(&["dlq", "export"]).stdout;
    site.write("mended.jsonl", exported.replace("\"note\":\"bad\"", "\"note\":\"by hand\""));
    assert_eq!(results(&site.run(&["dlq", "replay", "--from", "mended.jsonl"]).lines(0)), ["replayed"]);

    assert_eq!(
        sink(&site),
        [drop("patched", [&ann, &bob]), drop("reversed", [&bob, &ann]), drop("by hand", [&ann, &bob])]
    );
    let shown = [tried.stdout, std::fs::read_to_string(site.path("seen")).unwrap(), exported].concat();
    assert!(shown.contains("<masked") && !shown.contains("U0VDUkVU") && !shown.contains("\"pin\":7"), "{shown}");
}

#[test]
fn a_fix_that_goes_wrong_says_how_and_sends_nothing() {
    let site = one_partition();
    with_people(&site);
    let _gate = site.gate();
    stage_unchecked(&site, "step_drop", &[classify("a", 2.0), classify("b", 2.0)]);
    stage_unchecked(&site, "people", &[json!({"note": "bad", "big": (1i64 << 53) + 1})]);
    let replay = |more: &[&str]| site.run(&[&["dlq", "replay", "--all", "--force"], more].concat());
    for (command, cause) in [
        ("exit 3", "exit status: 3"),
        ("head -1", "wrote 1 records for 3"),
        ("yes '{}'", "more than the 3 records"),
        ("echo nonsense", "needs valid JSON"),
        ("tac", "changed the order"),
    ] {
        replay(&["--exec", command]).failed_with(cause);
    }
    let left = replay(&["--exec", "sed -e '1,2s/.*/null/' -e s/740993/740992/"]).lines(1);
    assert!(
        left[0]["why"] == "the command left it" && left[2]["why"].as_str().unwrap().contains("rounded"),
        "{left:?}"
    );
    for (option, text, cause) in [
        ("--patch", r#"{"op": "remove", "path": "/a"}"#, "is a list such as"),
        ("--patch", r#"[{"op": "delete", "path": "/a"}]"#, "needs to be a JSON Patch"),
        ("--from", r#"{"record": {}}"#, "line 1 has none"),
        ("--from", r#"{"origin": "elsewhere/0/9", "record": {}}"#, "holds no letter elsewhere/0/9"),
    ] {
        site.write("fix.json", text);
        replay(&[option, "fix.json"]).failed_with(cause);
    }
    site.write("fix.json", r#"[{"op": "remove", "path": "/nothing"}]"#);
    assert_eq!(
        replay(&["--patch", "fix.json"]).lines(1)[0]["why"],
        "operation 1 of the patch does not apply at `/nothing`"
    );
    site.run(&["dlq", "replay"]).failed_with("--all");
    assert_eq!(site.read("staging").len(), 3);
}

#[test]
fn plain_json_a_bad_uuid_a_header_frame_and_bytes_that_do_not_decode_can_all_be_mended() {
    let site = one_partition();
    let _gate = site.gate();
    let mut bad_uuid = good();
    let mut cut_short = good();
    bad_uuid.value.as_mut().unwrap()[6] = b'?';
    cut_short.value.as_mut().unwrap().truncate(20);
    let by_header = Record::of(datum("step_drop", &classify("header", 2.0)))
        .with_header("__value_schema_id", Some(&[0, 0, 0, 0, Site::STEP_DROP as u8]));
    site.stage(&[Record::of(classify("plain", 0.5).to_string()), bad_uuid, by_header, cut_short]);
    site.until_drained();
    let replay =
        |offset, more: &[&str]| site.run(&[&["dlq", "replay", "--id", &id(&site, offset)], more].concat()).lines(0);
    replay(0, &["--as", "step_drop"]);
    replay(1, &["--exec", "sed 's/\"?/\"0/'"]);
    replay(2, &["--exec", "jq '.payload.confidence = 1'"]);
    site.write(
        "anew.json",
        format!("{:#}", json!({"origin": id(&site, 3), "key": "new", "record": classify("anew", 0.5)})),
    );
    assert_eq!(
        replay(3, &["--from", "anew.json", "--dry-run"])[0]["diff"][0],
        json!({"path": "key", "before": {"key": null}, "after": {"key": "new"}})
    );
    replay(3, &["--from", "anew.json"]);
    assert_eq!(
        Value::from_iter(sink(&site).iter().map(|drop| drop["payload"]["label"].clone())),
        json!(["plain", "lease", "header", "anew"])
    );
    assert_eq!(site.read("sink")[3].key.as_deref(), Some(&b"new"[..]));
}

/// `patient` marks `age` and `hiv`, `visit` marks only `age`, and `listing` marks nothing.
fn with_patients(site: &Site) {
    for (name, marked) in [("patient", &["age", "hiv"][..]), ("visit", &["age"]), ("listing", &[])] {
        let field = |name: &str, kind: &str, default: Value| json!({"name": name, "type": kind, "default": default, "sensitive": marked.contains(&name)});
        let contract = json!({"type": "record", "name": name, "stamped": false,
            "rules": [{"name": "r", "check": "this.ward > 0", "message": "m"}],
            "fields": [field("ward", "int", json!(1)), field("age", "int", json!(0)), field("hiv", "boolean", json!(false))]});
        site.write(&format!("contracts/{name}.v1.avsc"), contract.to_string());
    }
    site.run(&["schemas", "lock"]).lines(0);
}

/// A dry run of the first letter with a patch.
fn try_patch(site: &Site, patch: Value, more: &[&str]) -> Ran {
    site.write("fix.json", patch.to_string());
    site.run(&[&["dlq", "replay", "--id", &id(site, 0), "--dry-run", "--patch", "fix.json"], more].concat())
}

#[track_caller]
fn assert_left_for(ran: &Ran, cause: &str) {
    assert!(ran.lines(1).iter().all(|line| line["why"].as_str().unwrap().contains(cause)), "{ran:?}");
}

#[test]
fn a_sensitive_field_is_never_written_anew_as_a_plain_one_whatever_its_value() {
    let site = one_partition();
    with_patients(&site);
    let _gate = site.gate();
    let patients = [json!({"ward": 0, "age": 47, "hiv": true}), json!({"ward": 0, "age": 0, "hiv": false})];
    stage_unchecked(&site, "patient", &patients);
    let replay = |more: &[&str]| site.run(&[&["dlq", "replay", "--all", "--force"], more].concat());
    site.write("revealed.jsonl", site.run(&["dlq", "export", "--reveal"]).stdout);
    for more in [
        &["--as", "listing"][..],
        &["--as", "visit"],
        &["--as", "visit", "--dry-run"],
        &["--as", "visit", "--exec", "jq '.ward = 1'"],
        &["--as", "visit", "--from", "revealed.jsonl"],
    ] {
        assert_left_for(&replay(more), "a field that is not");
    }
    assert_eq!(site.read("staging").len(), 2);
    replay(&["--as", "listing", "--reveal", "--dry-run"]).lines(0);

    // A plain field may happen to equal a sensitive one.
    replay(&["--as", "visit", "--exec", "jq 'del(.hiv) | .ward = 47'"]).lines(0);
    assert_eq!(sink(&site), [47, 0].map(|age| json!({"ward": 47, "age": age, "hiv": false})));
}

#[test]
fn a_patch_cannot_move_a_sensitive_value_over_an_equal_one_or_test_it() {
    let site = one_partition();
    with_patients(&site);
    let _gate = site.gate();
    stage_unchecked(&site, "patient", &[json!({"ward": -1, "age": -1, "hiv": true})]);
    let copy = json!([{"op": "copy", "from": "/age", "path": "/ward"}, {"op": "replace", "path": "/age", "value": 5}]);
    assert_left_for(&try_patch(&site, copy, &["--force"]), "a field that is not");
    let test = json!([{"op": "test", "path": "/hiv", "value": true}, {"op": "replace", "path": "/ward", "value": 9}]);
    assert_left_for(&try_patch(&site, test.clone(), &[]), "tests a sensitive field");
    try_patch(&site, test, &["--reveal"]).lines(0);
}

#[test]
fn a_record_with_no_contract_has_the_sensitive_fields_of_the_one_that_it_is_written_as() {
    let site = one_partition();
    with_patients(&site);
    let _gate = site.gate();
    site.stage([&Record::of(r#"{"room": 3, "age": 47}"#).keyed("k")]);
    site.until_drained();
    let rename = json!({"op": "move", "from": "/room", "path": "/ward"});
    try_patch(&site, json!([rename]), &["--as", "patient"]).lines(0);
    let copy = json!([rename, {"op": "copy", "from": "/age", "path": "/ward"}]);
    assert_left_for(&try_patch(&site, copy, &["--as", "patient"]), "a field that is not");
}

#[test]
fn a_masked_key_stays_masked_and_whole_through_a_replay() {
    let site = one_partition();
    with_patients(&site);
    let _gate = site.gate();
    let mut send = site.command(&["send", "--unchecked", "--contract", "patient", "--key", "SECRET"]);
    Ran::of(&mut send, br#"{"ward": 0, "age": 47}"#).lines(1);
    site.until_drained();
    let strip = json!([{"op": "replace", "path": "", "value": {"ward": 1}}]);
    assert_left_for(&try_patch(&site, strip, &["--as", "listing"]), "its masked key would be shown");

    let mut letter = site.run(&["dlq", "export"]).lines(0).remove(0);
    letter["record"]["ward"] = 1.into();
    let mut replay = |key: &str, more: &[&str]| {
        letter["key"] = key.into();
        site.write("mended.jsonl", letter.to_string());
        site.run(&[&["dlq", "replay", "--from", "mended.jsonl"], more].concat())
    };
    assert_left_for(&replay("eu-<masked>", &[]), "a mask is never staged");
    let changed = replay("SECRET-2", &["--dry-run"]);
    assert!(changed.lines(0)[0]["diff"][0]["path"] == "key" && !changed.stdout.contains("SECRET"), "{changed:?}");
    replay("<masked>", &[]).lines(0);
    assert_eq!(site.drained().0[0].key.as_deref(), Some(&b"SECRET"[..]));
}

#[test]
fn a_fix_that_gives_different_drops_one_drop_id_sends_nothing() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage(&["a", "b"].map(|label| Record::of(json!(classified(label, 0.5)).to_string())));
    site.until_drained();
    site.write("fix.json", json!([{"op": "add", "path": "/stamp", "value": stamp()}]).to_string());
    let replay = |more: &[&str]| site.run(&[&["dlq", "replay", "--all", "--as", "step_drop"], more].concat());
    replay(&["--patch", "fix.json", "--dry-run"]).failed_with("the same drop_id");
    replay(&["--patch", "fix.json"]).failed_with("the same drop_id");
    assert_eq!(site.read("staging").len(), 2);

    let by_label = format!(r#"jq '.stamp = {} | .stamp.drop_id = .payload.label + .stamp.drop_id[1:]'"#, stamp());
    replay(&["--exec", &by_label, "--reveal"]).lines(0);
    site.until_drained();
    assert_eq!(site.run(&["tail"]).lines(0).len(), 2);
}
