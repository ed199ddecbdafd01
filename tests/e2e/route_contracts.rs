//! The route's contracts on the cluster: ids that conflict, versions that roll out, and programs without a folder.

use std::fs;

use dropgate_consumer::{AnyReader, Asker, Ending, Item, Reader, aio};
use dropgate_devkit::reference::{ResearchRequest, ResearchReturn, ResearchStatus, StepDrop};
use dropgate_producer::{AnyDoor, Client, Door, Draft, Outcome, Overrides, Receipt, Run, Sending};
use dropgate_schemas::Json;
use dropgate_testkit::{Ran, Record, Service, Site, TIMEOUT, eventually, http, wait_until};
use serde_json::{Value, json};

use crate::mock_registry::MockRegistry;
use crate::support::*;

const CARD: &str = "4111-1111";

/// Adds a contract of one string to a folder, and locks it as id 77. Either one's bytes decode as the other.
fn lock_as_77(site: &Site, folder: &str, name: &str) {
    let field = json!({"name": format!("{name}_text"), "type": "string", "sensitive": name == "refund"});
    let contract = json!({"type": "record", "name": name, "stamped": false, "fields": [field]});
    site.write(&format!("{folder}/{name}.v1.avsc"), contract.to_string());
    let id = &site.run(&["schemas", "lock", "--contracts", folder]).lines(0)[0]["id"];
    site.edit(&format!("{folder}/registry.lock"), &format!(r#""id": {id},"#), r#""id": 77,"#);
}

/// A site with the folders `charge` and `refund`, as on two branches.
fn two_branches() -> Site {
    let site = one_partition();
    for name in ["charge", "refund"] {
        copy_contracts(&site, name);
        lock_as_77(&site, name, name);
    }
    site
}

fn send(site: &Site, name: &str, more: &[&str]) -> Ran {
    let mut command = site.command(&["send", "--contracts", name, "--contract", name]);
    Ran::of(command.args(more), json!({format!("{name}_text"): CARD}).to_string().as_bytes())
}

fn client_with(site: &Site, folder: &str) -> Client {
    let file = Some(site.path("dropgate.toml"));
    Client::connect_with(&Overrides { file, contracts: Some(site.path(folder)), ..Overrides::default() }).unwrap()
}

/// The offset of the first record that a reader of the folder's contract of the same name gets.
fn first_read(site: &Site, name: &str) -> i64 {
    let client = client_with(site, name);
    let mut reader = AnyReader::open(&client, client.project.contracts.find(name).unwrap(), &site.name).unwrap();
    reader.next(TIMEOUT).unwrap().unwrap().place.offset
}

#[track_caller]
fn assert_names_both(text: &str) {
    assert!(["id 77", "charge.v1", "refund.v1"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn of_two_gates_that_start_at_once_with_one_id_for_two_shapes_exactly_one_runs() {
    let site = two_branches();
    let mut gates = ["charge", "refund"].map(|name| site.start_gate(name, &["--contracts", name]));
    let loser = eventually("a gate stops", || gates.iter_mut().position(Service::has_ended));
    gates.swap(0, loser);
    let [loser, winner] = gates;
    let ran = loser.wait();
    ran.failed_with("--renumber");
    assert_names_both(&ran.stderr);
    let took_over = |line: &str| line.contains("took over") && line.contains(&site.name);
    assert!(!ran.stderr.lines().any(took_over), "{ran:?}");
    winner.ready().stop();
}

#[test]
fn a_branch_whose_id_is_taken_writes_nothing_and_misreads_nothing_until_it_is_renumbered() {
    let site = two_branches();
    let plain = site.gate();
    let _refunds = site.start_gate("refunds", &["--contracts", "refund"]).ready();
    send(&site, "refund", &[]).lines(0);

    assert_names_both(&send(&site, "charge", &[]).stderr);
    assert_eq!(site.read("staging").len(), 1);
    assert_names_both(&site.run(&["doctor", "--contracts", "charge"]).stdout);
    let audit = site.run(&["audit", "--contracts", "charge"]).lines(1);
    assert_eq!(audit[0]["flaw"], "id_conflict");
    assert_names_both(&audit[0].to_string());
    let shown = site.run(&["tail", "--contracts", "charge"]).lines(0);
    assert_eq!(shown[0]["record"], json!({"refund_text": "<masked>"}));

    lock_as_77(&site, "contracts", "charge");
    let problem = || plain.json("/healthz")["contracts"]["problem"].take();
    wait_until("the reload is refused", || problem().as_str().is_some_and(|problem| problem.contains("id 77")));
    assert_names_both(&problem().to_string());

    for folder in ["contracts", "charge"] {
        site.run(&["schemas", "lock", "--renumber", "charge.v1", "--contracts", folder]).lines(0);
    }
    wait_until("the gate takes the new id up", || problem().is_null());
    send(&site, "charge", &[]).lines(0);
    assert_eq!(first_read(&site, "charge"), site.drained().0[1].offset);
    site.run(&["audit", "--contracts", "charge"]).lines(0);
}

#[test]
fn two_projects_that_share_a_sink_and_an_id_read_each_record_as_its_own_route_meant_it() {
    let site = two_branches();
    let _charges = site.start_gate("a", &["--contracts", "charge"]).ready();
    let other = two_branches();
    other.configure(&format!("partitions = 1\nsink = '{}'", site.topic("sink")));
    let _refunds = other.start_gate("a", &["--contracts", "refund", "--start-from", "earliest"]).ready();
    send(&other, "refund", &[]).lines(0);
    send(&site, "charge", &[]).lines(0);

    let sink = site.drained().0;
    let shown = site.run(&["tail", "--contracts", "charge"]).lines(0);
    assert_eq!(shown[0]["record"], json!({"refund_text": "<masked>"}));
    assert_eq!(shown[1]["record"], json!({"charge_text": CARD}));
    assert_eq!(first_read(&site, "charge"), sink[1].offset);
}

#[test]
fn an_external_registrys_ids_are_the_routes_and_a_program_without_a_folder_needs_no_registry() {
    let site = two_branches();
    fs::copy(site.path("dropgate.toml"), site.path("built-in.toml")).unwrap();
    let registry = MockRegistry::start();
    registry.add(77, json!({"schema": step_drop_text()}));
    registry.state.lock().subjects.insert(format!("{}-value", site.topic("staging")), 77);
    site.configure(&format!("partitions = 1\n[registry]\nurl = '{}'", registry.url));
    let _gate = site.gate();

    let client = Client::connect_to(&site.kafka.brokers).unwrap().on_route(Some(&site.name));
    let door = Door::<StepDrop>::open(&client, Run::new("bare")).unwrap();
    assert!(matches!(door.publish(&classified("lease", 0.5)).unwrap().wait(TIMEOUT), Outcome::Accepted { .. }));
    assert!(matches!(Reader::<StepDrop>::open(&client, &site.name).unwrap().next(TIMEOUT), Ok(Some(Item::Drop(_)))));

    let other = site.start_gate("b", &["--config", "built-in.toml", "--contracts", "charge"]).wait();
    other.failed_with("id 77 is charge.v1 here");
    other.failed_with("it is step_drop.v1");
}

fn post(gate: &Service, contract: &str) -> u16 {
    http("POST", &gate.url(&format!("/v1/drops/{contract}")), &json!(request("posted")).to_string()).unwrap().0
}

fn publish(door: &AnyDoor, question: &str) -> Receipt {
    let run = Run::new("ahead");
    door.prepare(&run, Draft::Json(Json::from(&json!(request(question)))), Sending::default()).finish().receipt()
}

#[test]
fn a_version_reaches_a_door_then_one_gate_and_no_valid_drop_is_refused_or_skipped() {
    let site = site();
    copy_contracts(&site, "newer");
    let mut second: Value =
        serde_json::from_slice(&fs::read(site.path("contracts/research_request.v1.avsc")).unwrap()).unwrap();
    second["fields"].as_array_mut().unwrap().push(json!({"name": "added", "type": "int", "default": 0}));
    site.write("newer/research_request.v2.avsc", second.to_string());
    site.run(&["schemas", "lock", "--contracts", "newer"]).lines(0);
    let behind = site.gate();

    let newer = client_with(&site, "newer");
    let door = AnyDoor::open(&newer, newer.project.contracts.find("research_request.v2").unwrap()).unwrap();
    let mut receipts: Vec<Receipt> = (0..20).map(|_| publish(&door, "early")).collect();
    assert!(matches!(receipts[0].outcome(), Outcome::Unknown { cause, .. } if cause.contains("no gate has it")));
    site.stage([&Record::framed(999, b"stray")]);
    assert_eq!(reasons(&site.drained().1), ["unknown_schema"]);
    assert_eq!(post(&behind, "research_request.v2"), 404);

    let ahead = site.start_gate("b", &["--contracts", "newer"]).ready();
    wait_until("each gate has a partition", || behind.partitions().len() == 1 && ahead.partitions().len() == 1);
    receipts.extend((0..30).map(|_| publish(&door, "late")));
    for receipt in &receipts {
        assert!(matches!(receipt.wait(TIMEOUT), Outcome::Accepted { .. }), "{:?}", receipt.outcome());
    }
    assert!(behind.metric(&["dropgate_records_total", "research_request", "version=\"2\"", "accepted"]) > 0.0);
    assert_eq!([post(&ahead, "research_request"), post(&behind, "research_request.v2")], [200, 200]);
    let doctor = site.run(&["doctor"]).stdout;
    assert!(doctor.contains("the gate b has the contracts"), "{doctor}");

    let mut reader = Reader::<ResearchRequest>::open(&client(&site), &site.name).unwrap();
    let mut next_version = || {
        let Some(Item::Drop(read)) = reader.next(TIMEOUT).unwrap() else { panic!("a drop comes") };
        reader.finish().unwrap();
        read.place.version.unwrap()
    };
    let mut versions: Vec<u32> = (0..52).map(|_| next_version()).collect();
    versions.sort_unstable();
    assert_eq!(versions, [&[1][..], &[2; 51]].concat());

    behind.stop();
    wait_until("the bare name means the new version", || {
        assert_eq!(post(&ahead, "research_request"), 200);
        next_version() == 2
    });
    assert_eq!(site.drained().1.len(), 1);
}

#[test]
fn a_program_without_a_folder_follows_the_gates_rules_also_through_the_loss_of_the_topic() {
    let site = one_partition();
    // More than a broker takes in one record by default.
    for number in 0..3 {
        let large = json!({"type": "record", "name": format!("Large{number}"), "doc": noise(1_200_000), "stamped": false, "fields": []});
        site.write(&format!("contracts/large_{number}.v1.avsc"), large.to_string());
    }
    site.run(&["schemas", "lock"]).lines(0);
    let _gate = site.gate();
    let connect = || Client::connect_to(&site.kafka.brokers).unwrap().on_route(Some(&site.name));
    let client = connect();
    let door = Door::<StepDrop>::open(&client, Run::new("bare")).unwrap();
    door.publish(&classified("lease", 2.0)).unwrap_err();

    site.kafka.start_deleting(&[&site.topic("contracts")]);
    loosen(&site);
    let receipt = eventually("the door follows the gate", || door.publish(&classified("lease", 2.0)).ok());
    assert!(matches!(receipt.wait(TIMEOUT), Outcome::Accepted { .. }));
    assert_eq!(site.kafka.setting(&site.topic("contracts"), "cleanup.policy"), "compact");

    let asker = Asker::<ResearchRequest>::open(&connect(), Run::new("bare")).unwrap();
    let question = asker.ask(&request("Why?"));
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let mut reader = aio::Reader::<ResearchRequest>::open(&client, &site.name).await.unwrap();
        let Item::Drop(asked) = reader.recv().await.unwrap() else { panic!("it decodes") };
        let reply = ResearchReturn {
            request_id: asked.stamp.drop_id,
            status: ResearchStatus::Complete,
            findings: Vec::new(),
            unanswered: Vec::new(),
        };
        let replies = dropgate_producer::aio::Door::open(&client, Run::new("bare")).await.unwrap();
        assert!(matches!(replies.publish(&reply).await.unwrap().await, Outcome::Accepted { .. }));
    });
    assert!(matches!(question.wait(TIMEOUT), Ending::Answered(_)));
}
