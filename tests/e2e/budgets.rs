//! One agent that floods: the metrics that show it, and the budgets that limit it.

use dropgate_testkit::{Record, Site, drops, wait_until};
use serde_json::json;

use crate::support::*;

const BUDGET: &str = "[[route.budget]]\nper = 'agent'\ndrops = 3\nwindow = '1h'";

fn by(agent: &str, number: usize) -> Record {
    drops::numbered(Site::STEP_DROP, number, agent, drops::GOOD)
}

#[test]
fn a_flood_shows_beside_quiet_agents_with_no_setting_until_the_field_is_marked_sensitive() {
    let site = site();
    let gate = site.gate();
    site.stage(&[by("quiet", 0), by("quiet", 1), by(&"long".repeat(500), 2)]);
    site.until_drained();
    let flood = Vec::from_iter((0..110_000).map(|number| by("flood", number).on(number as i32 % 2)));
    site.stage(&flood);
    wait_until("all are counted", || gate.metric(&["dropgate_records_total"]) == 110_003.0);
    let drops_of = |agent: &str| gate.metric(&["dropgate_busiest_agent_drops", &format!("agent=\"{agent}\"")]);
    assert!((105_000.0..=110_000.0).contains(&drops_of("flood")), "{}", drops_of("flood"));
    assert_eq!([drops_of("quiet"), drops_of(&"long".repeat(25))], [2.0, 1.0]);

    edit(&site, "types/stamp.v1.avsc", r#""name": "agent","#, r#""name": "agent", "sensitive": true,"#);
    wait_until("the names are gone", || !gate.get("/metrics").1.contains("agent="));
    assert!(gate.metric(&["dropgate_busiest_run_drops", r#"run_id="run""#]) > 105_000.0);
}

#[test]
fn drops_past_a_budget_become_letters_that_can_be_replayed_and_retries_cost_nothing() {
    let site = site();
    site.configure(&format!("partitions = 2\n{BUDGET}"));
    site.set("threads = 2");
    let gate = site.gate();
    let keyed = |number| by("SECRET", number).with_header("dropgate.idempotent", Some(b""));
    let invalid = drops::numbered(Site::STEP_DROP, 9, "SECRET", drops::BAD);
    site.stage(&[keyed(1), keyed(1), invalid, keyed(2), keyed(3), keyed(4), keyed(3), keyed(4)]);
    wait_until("the commit is counted", || gate.metric(&["dropgate_violations_total", "over_budget"]) == 2.0);
    site.stage(&[by("SECRET", 5).on(1), by("quiet", 6).on(1)]);
    let in_sink = || {
        let mut numbers = Vec::from_iter(site.drained().0.iter().map(|record| drops::read(record).0));
        numbers.sort_unstable();
        numbers
    };
    assert_eq!(in_sink(), [1, 2, 3, 6]);
    let letters = site.read("dead");
    assert_eq!(reasons(&letters), ["rule_failed", "over_budget", "over_budget", "over_budget"]);
    assert_eq!(letters[1].refusal()["violations"][0]["path"], json!("/stamp/agent"));
    assert!(!letters[1].refusal().to_string().contains("SECRET"));
    assert!(site.run(&["backtest"]).lines(0).is_empty(), "no contract has changed");

    site.run(&["dlq", "replay", "--id", &id(&site, 5), "--id", &format!("{}/1/0", site.topic("staging"))]).lines(0);
    assert_eq!(in_sink(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_route_that_observes_counts_what_a_budget_would_refuse() {
    let site = site();
    site.kafka.create(&site.topic("staging"), 1, &[]);
    site.configure(&format!("mode = 'observe'\n{}", BUDGET.replace("agent", "agnet")));
    site.run(&["gate"]).failed_with("no string field of its contracts' stamps; did you mean `agent`?");
    site.edit("dropgate.toml", "agnet", "agent");
    let gate = site.gate();
    site.stage(&Vec::from_iter((0..5).map(|number| by("a", number))));
    wait_until("all are counted", || gate.metric(&["dropgate_records_total"]) == 5.0);
    assert_eq!(gate.metric(&["dropgate_violations_total", "over_budget"]), 2.0);
}
