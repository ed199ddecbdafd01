//! The console's pages and counts agree with the command line's.

use std::collections::BTreeSet;

use dropgate_schemas::{Contracts, Lock};
use dropgate_testkit::{Record, Service, Site, http, wait_until};
use serde_json::{Value, json};

use crate::support::*;

fn paged(gate: &Service, filter: &str) -> Vec<String> {
    let mut ids = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = gate.json(&format!("/api/letters?{filter}{cursor}"));
        ids.extend(
            page["letters"].as_array().unwrap().iter().map(|letter| letter["origin"].as_str().unwrap().to_owned()),
        );
        if page["next"].is_null() {
            return ids;
        }
        cursor = format!("&before={}", page["next"].to_string().replace('"', "%22"));
    }
}

#[test]
fn pages_and_counts_follow_the_letters_through_discards_and_purges() {
    let site = site();
    let gate = site.gate();
    let common = bad();
    let mut rare = classify("lease", 2.0);
    rare["stamp"]["agent"] = "rare".into();
    let rare = Record::framed(Site::STEP_DROP, &datum("step_drop", &rare));
    let record = |number: i32| match number {
        _ if number % 97 == 0 && number < 12_000 => rare.clone(),
        3 | 17_000 => Record::of("text"),
        _ => common.clone(),
    };
    site.stage(&Vec::from_iter((0..20_000).map(|number| record(number).on(number % 2))));
    site.until_drained();
    site.stage([&common.clone().on(1)]);
    site.until_drained();
    assert_eq!(gate.json("/api/letters")["letters"][0]["origin"], format!("{}/1/10000", site.topic("staging")));

    let listed_by_command = |filters: &[(&'static str, usize)]| {
        Vec::from_iter(filters.iter().map(|&(filter, count)| {
            let ids = BTreeSet::from_iter(listed(&site, &format!("--{}", filter.replace('&', " --"))));
            assert_eq!(ids.len(), count, "{filter}");
            (filter, ids)
        }))
    };
    let agree = |listings: &[(&str, BTreeSet<String>)]| {
        for (filter, ids) in listings {
            let found = paged(&gate, filter);
            assert_eq!((found.len(), &BTreeSet::from_iter(found)), (ids.len(), ids), "{filter}");
        }
    };
    let counted = |open: u64, agents| {
        wait_until("the count is current", || {
            let letters = gate.json("/api/overview")["letters"].take();
            letters["total"] == open && letters["facets"]["agent"]["named"] == agents
        });
    };
    // Before any count, and then with one that lets it skip.
    let rare_ones =
        listed_by_command(&[("agent=rare", 124), ("reason=bad_frame", 2), ("state=discarded", 0), ("agent=nobody", 0)]);
    agree(&rare_ones);
    counted(20_001, json!([["reader", 19_875], ["rare", 124]]));
    agree(&rare_ones);

    let post = |query: &str, body: Value| {
        http("POST", &gate.url(&format!("/api/discard?{query}")), &body.to_string()).unwrap()
    };
    let discard = |query: &str| {
        let dry_run: Value = serde_json::from_str(&post(query, json!({"dry_run": true})).1).unwrap();
        post(query, json!({"why": "old", "counted": dry_run["counted"]}))
    };
    let uncounted = ["", "agent=reader"].map(|query| post(query, json!({"why": "old"})).0);
    assert_eq!((uncounted, post("contract=step_drip", json!({"dry_run": true})).0), ([400, 400], 400));
    assert_eq!(discard("agent=reader"), (200, r#"{"discarded":19875}"#.into()));
    agree(&listed_by_command(&[("state=open", 126)]));
    counted(126, json!([["rare", 124]]));
    discard("agent=rare");
    site.run(&["dlq", "purge", "--before", "0s"]).lines(1);
    counted(2, json!([]));
    let kept = listed(&site, "--state all --agent rare").len();
    assert!((1..124).contains(&kept));
    agree(&listed_by_command(&[("state=open", 2), ("state=discarded&agent=rare", kept)]));
}

#[test]
fn a_letter_is_found_by_its_agent_once_its_contract_has_come() {
    let site = one_partition();
    let gate = site.gate();
    let file = std::fs::read_to_string(site.path("contracts/step_drop.v1.avsc")).unwrap();
    site.write("contracts/later.v1.avsc", file.replace("StepDrop", "Later"));
    let later = Lock::default().extend(&Contracts::load(&site.path("contracts")).unwrap()).unwrap().remove(0);
    site.stage([&drop_under(later.id, "early", 0.5)]);
    wait_until("the letter is counted", || gate.json("/api/overview")["letters"]["total"] == 1);
    assert_eq!(site.lock_new(), later.id);
    wait_until("it is found", || paged(&gate, "agent=reader") == [id(&site, 0)]);
}
