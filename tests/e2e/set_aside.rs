//! A record for whose schema id the registry never gives an answer.

use dropgate_testkit::wait_until;
use serde_json::json;

use crate::mock_registry::{MockRegistry, Mood};
use crate::support::*;

#[test]
fn an_operator_sets_aside_the_records_of_an_id_that_holds_their_partition() {
    let site = site();
    let registry = MockRegistry::start();
    registry.add(1, json!({"schema": step_drop_text()}));
    site.configure(&format!("partitions = 1\n[registry]\nurl = '{}'", registry.url));
    let gate = site.gate();
    let under = |id| drop_under(id, "lease", 0.5);
    site.stage([&under(1)]);
    site.until_drained();
    registry.turn(Mood::Answers(500));
    site.stage(&[under(7), under(1), under(7), under(8)]);
    gate.until_troubled_by(&format!("dropgate dlq set-aside {}", id(&site, 1)));

    let set_aside =
        |offset| site.run(&["dlq", "set-aside", &id(&site, offset), "--why", "no such id", "--who", "oncall"]);
    set_aside(0).failed_with("has been judged already");
    set_aside(9).failed_with("is not a record that staging holds");
    set_aside(1).lines(0);
    gate.until_troubled_by(&format!("dropgate dlq set-aside {}", id(&site, 4)));
    wait_until("both are letters", || offsets(&site.read("dead")) == [1, 3]);
    assert!(site.read("dead")[0].header("dropgate.refusal").unwrap().contains("oncall set it aside"));

    for id in [7, 8] {
        registry.add(id, json!({"schema": step_drop_text()}));
    }
    registry.turn(Mood::Well);
    assert_eq!(results(&site.run(&["dlq", "replay", "--all"]).lines(0)), ["replayed"; 2]);
    wait_until("all arrive", || site.read("sink").len() == 5);
}
