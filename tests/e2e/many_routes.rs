//! A gate with enough routes to close the clients that its idle ones can spare.

use dropgate_testkit::{Service, wait_until};

use crate::support::*;

const ROUTES: usize = 20;

/// Each of librdkafka's clients has one thread of this name.
fn kafka_clients(gate: &Service) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{}/task", gate.id())).unwrap().flatten();
    let names = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name == "rdk:main\n").count()
}

#[test]
fn an_idle_route_keeps_one_client_and_still_judges_reloads_and_restores_its_contracts_topic() {
    let site = site();
    let others = (2..ROUTES).map(|number| format!("[[route]]\nname = '{}-{number}'\npartitions = 1\n", site.name));
    site.configure(&format!("partitions = 2\n{}", String::from_iter(others)));
    let gate = site.gate();
    site.stage([&good()]);
    site.until_drained();
    // The few others are shared by all routes.
    wait_until("each route has only its consumer", || kafka_clients(&gate) <= ROUTES + 5);
    site.stage([&good(), &bad().on(1)]);
    site.until_drained();

    let first = std::fs::read_to_string(site.path("contracts/step_drop.v1.avsc")).unwrap();
    site.write("contracts/later.v1.avsc", first.replace("StepDrop", "Later"));
    let id = site.lock_new();
    let contracts = site.topic("contracts");
    let is_claimed = || {
        let has_id = |value: &[u8]| String::from_utf8_lossy(value).contains(&id.to_string());
        site.kafka.read(&contracts).iter().any(|record| record.value.as_deref().is_some_and(has_id))
    };
    wait_until("the new id is claimed", is_claimed);
    site.kafka.start_deleting(&[&contracts]);
    wait_until("the topic is created again", || gate.log().contains("created the contracts topic again"));
    wait_until("the id is claimed again", is_claimed);
    site.stage([&drop_under(id, "lease", 0.5)]);
    let (sink, dead) = site.drained();
    assert_eq!((sink.len(), dead.len()), (3, 1));
    assert_eq!(gate.metric(&["dropgate_transactions_total", "aborted"]), 0.0);
}
