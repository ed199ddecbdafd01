//! What the doors put on the topic is what fastavro wrote. The Python and TypeScript doors have the same test.

use dropgate_devkit::reference::{Stamp, StepDrop};
use dropgate_producer::{Door, Outcome, Run};
use dropgate_testkit::{Ran, Site, TIMEOUT, http};
use serde_json::Value;

use crate::support::*;

#[test]
fn the_rust_door_the_http_door_and_send_write_the_golden_bytes() {
    let site = site();
    site.configure("partitions = 1");
    let gate = site.gate();
    let door = Door::<StepDrop>::open(&client(&site), Run::new("unused")).unwrap();
    let mut wanted = Vec::new();
    for line in include_str!("../golden/step_drop.jsonl").lines() {
        let golden: Value = serde_json::from_str(line).unwrap();
        let text = golden["drop"].to_string();
        let mut body = golden["drop"].clone();
        let stamp: Stamp = serde_json::from_value(body.as_object_mut().unwrap().remove("stamp").unwrap()).unwrap();
        let receipt = door.prepare(&serde_json::from_value(body).unwrap()).stamp(&stamp).publish().unwrap();
        assert!(matches!(receipt.wait(TIMEOUT), Outcome::Accepted { .. }));
        assert_eq!(http("POST", &gate.url("/v1/drops/step_drop"), &text).unwrap().0, 200);
        Ran::of(&mut site.command(&["send", "--contract", "step_drop"]), text.as_bytes()).lines(0);
        wanted.extend(vec![format!("00{:08x}{}", Site::STEP_DROP, golden["hex"].as_str().unwrap()); 3]);
    }
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let staged: Vec<_> = site.read("staging").into_iter().map(|record| hex(record.value.unwrap())).collect();
    assert_eq!((staged, wanted.len()), (wanted, 12));
}
