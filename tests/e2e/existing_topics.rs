//! Observing a topic, and keeping replays out of it.

use dropgate_testkit::{Record, Site, wait_until};
use serde_json::json;

use crate::mock_registry::MockRegistry;
use crate::support::*;

#[test]
fn an_observing_route_judges_and_counts_and_writes_nothing_and_enforcing_asks_where_to_start() {
    let site = site();
    site.kafka.create(&site.topic("staging"), 1, &[]);
    site.stage(&[good(), bad(), good()]);
    site.configure("mode = 'observe'");
    let gate = site.gate();
    let counted = |outcome| gate.metric(&["dropgate_records_total", outcome]);
    wait_until("all are counted", || [counted("accepted"), counted("refused")] == [2.0, 1.0]);
    assert_eq!(gate.metric(&["dropgate_route_observing"]), 1.0);
    gate.stop();
    assert_eq!(site.read("staging").len(), 3);
    // Each of these fails if the topic exists.
    for role in ["sink", "dead", "verdicts", "ledger"] {
        site.kafka.create(&site.topic(role), 1, &[]);
    }

    site.configure("mode = 'enforce'");
    site.stage(&[good(), bad()]);
    site.run(&["gate"]).failed_with("only been observed so far, up to offset 3");
    let _gate = site.start_gate("a", &["--start-from", "resume"]);
    let (sink, dead) = site.drained();
    assert_eq!([offsets(&sink), offsets(&dead)], [[3], [4]]);
}

#[test]
fn with_a_topic_for_replays_staging_gets_nothing_twice_and_the_audit_balances() {
    let site = site();
    let replays = site.topic("replays");
    site.configure(&format!("partitions = 2\nreplays = '{replays}'"));
    let gate = site.gate();
    site.kafka.grow(&site.topic("staging"), 3);
    wait_until("the replay topic follows", || site.kafka.partitions(&replays) == 3);
    site.stage(&[good(), bad().on(2)]);
    site.until_drained();

    site.run(&["dlq", "replay", "--all", "--force"]).lines(0);
    wait_until("it is refused again", || listed(&site, "--state open") == [format!("{replays}/2/0")]);
    site.write("fix.json", r#"[{"op": "replace", "path": "/payload/confidence", "value": 1}]"#);
    site.run(&["dlq", "replay", "--all", "--patch", "fix.json"]).lines(0);
    wait_until("it lands", || site.read("sink").len() == 2);
    assert!(site.read("sink").iter().any(|record| record.partition == 2 && record.origin().0 == replays));
    assert_eq!(
        (site.read("staging").len(), gate.json("/healthz")["routes"][0]["replays"]["topic"].take()),
        (2, json!(replays))
    );
    let totals = audit(&site, 0);
    assert_eq!(json!([totals["staged"], totals["in_sink"], totals["dead_letters"]]), json!([4, 2, 2]));

    let twin = site.read("sink").into_iter().find(|record| record.partition == 2).unwrap();
    site.kafka.writer(&site.topic("sink"), &[]).write(&[twin, Record::of("stray")]);
    assert_eq!(audit(&site, 1)["flaws"], json!({"duplicated": 1, "bypass": 1}));
}

#[test]
fn a_route_that_another_feeds_can_be_replayed_through_its_own_replay_topic() {
    let site = site();
    let name = &site.name;
    let first = site.topic("sink");
    let chain =
        format!("partitions = 1\n[[route]]\nname = '{name}-b'\nstaging = '{first}'\ncontracts = ['research_*']\n");
    site.configure(&format!("{chain}replays = '{name}-b.replays'"));
    let _gate = site.gate();
    site.stage([&drop_under(Site::STEP_DROP, "lease", 0.5)]);
    let letters = || site.kafka.read(&format!("{name}-b.dead")).len();
    wait_until("the second route refuses it", || letters() == 1);
    site.run(&["dlq", "replay", "--route", &format!("{name}-b"), "--all", "--force"]).lines(0);
    wait_until("and again", || letters() == 2);
    assert_eq!(site.read("sink").len(), 1);
}

#[test]
fn letters_at_one_offset_of_staging_and_of_the_replay_topic_are_both_replayed() {
    let site = site();
    site.configure(&format!("partitions = 1\nreplays = '{}'", site.topic("replays")));
    let _gate = site.gate();
    site.stage(&[bad(), bad()]);
    site.until_drained();
    site.run(&["dlq", "replay", "--force", "--id", &id(&site, 1)]).lines(0);
    wait_until("both have a letter at offset 0", || listed(&site, "--state open").len() == 2);
    assert_eq!(results(&site.run(&["dlq", "replay", "--all", "--force"]).lines(0)), ["replayed"; 2]);
}

#[test]
fn an_audit_can_leave_out_what_came_before_the_gate() {
    let site = one_partition();
    site.gate().stop();
    site.stage(&[good(), good()]);
    site.configure(&format!("group = '{}-later'", site.name));
    site.kafka
        .writer(&site.topic("sink"), &[])
        .write(&[good().with_header("dropgate.origin", Some(id(&site, 0).as_bytes()))]);
    let _gate = site.start_gate("a", &["--start-from", "latest"]).ready();
    site.stage(&[good()]);
    wait_until("the new record is judged", || audit(&site, 1)["staged"] == 3);
    let totals = site.run(&["audit", "--from", &id(&site, 2)]).lines(0).remove(0);
    assert_eq!([&totals["staged"], &totals["in_sink"]], [1, 1]);
    site.run(&["audit", "--from", "other/0/2"]).failed_with("no staging topic");
}

#[test]
fn a_topic_whose_schema_is_a_union_is_pulled_judged_by_branch_shown_and_replayed_as_that_union() {
    const UNION: u32 = 7;
    let site = site();
    let registry = MockRegistry::start();
    let event = |name| json!({"type": "record", "name": name, "namespace": "eu-west", "fields": [{"name": "n", "type": "int"}]});
    registry.add(UNION, json!({"schema": json!([event("Placed"), event("Paid")]).to_string()}));
    registry.state.lock().subjects.insert(format!("{}-value", site.topic("staging")), UNION);
    site.configure(&format!("partitions = 1\n[registry]\nurl = '{}'", registry.url));
    assert_eq!(site.run(&["schemas", "pull"]).lines(0).len(), 2);
    site.edit("contracts/paid.v1.avsc", r#""type": "int""#, r#""type": "int", "minimum": 1"#);
    let _gate = site.gate();

    // Each datum is the branch's index and `n`, both doubled as Avro writes them.
    site.stage(&[[0, 0], [2, 2], [2, 0], [4, 0]].map(|datum| Record::framed(UNION, &datum)));
    let (sink, dead) = site.drained();
    assert_eq!((offsets(&sink), reasons(&dead)), (vec![0, 1], vec!["invalid_value", "malformed"]));
    assert_eq!(dead[0].refusal()["contract"], "paid");

    site.write("fix.json", r#"[{"op": "replace", "path": "/n", "value": 5}]"#);
    site.run(&["dlq", "replay", "--id", &id(&site, 2), "--patch", "fix.json"]).lines(0);
    wait_until("it lands", || site.read("sink").len() == 3);
    assert_eq!(site.read("sink")[2].value, Record::framed(UNION, &[2, 10]).value);
    let shown = site.run(&["tail", "--contract", "paid", "--limit", "2"]).lines(0);
    assert_eq!(Vec::from_iter(shown.iter().map(|line| &line["record"]["n"])), [1, 5]);
    audit(&site, 0);
}
