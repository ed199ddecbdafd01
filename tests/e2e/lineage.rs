//! Who has changed a record: shown where it is true, and nowhere else.

use dropgate_consumer::{Item, Reader};
use dropgate_devkit::reference::StepDrop;
use dropgate_testkit::{Record, TIMEOUT, wait_until};
use serde_json::{Value, json};

use crate::support::*;

fn lineage(record: &Record) -> Value {
    record.header("dropgate.replay").map_or(Value::Null, |json| serde_json::from_str(json).unwrap())
}

#[test]
fn a_mended_record_names_who_changed_it_through_every_replay() {
    let site = one_partition();
    let gate = site.gate();
    site.stage(&[bad(), bad()]);
    site.until_drained();
    site.write("fix.json", r#"[{"op": "replace", "path": "/payload/confidence", "value": 1.5}]"#);
    site.run(&["dlq", "replay", "--id", &id(&site, 0), "--patch", "fix.json", "--force", "--who", "first"]).lines(0);
    wait_until("it is refused again", || site.read("dead").len() == 3);
    assert_eq!(site.read("dead")[2].refusal()["mended_by"], json!(["first"]));

    loosen(&site);
    gate.stop();
    let _gate = site.gate();
    site.run(&["dlq", "replay", "--all", "--who", "second"]).lines(0);
    wait_until("both land", || site.read("sink").len() == 2);
    assert_eq!(
        Value::from_iter(site.read("sink").iter().map(lineage)),
        json!([
            {"first_origin": id(&site, 1), "replays": 1},
            {"first_origin": id(&site, 0), "replays": 2, "mended_by": ["first"]}
        ])
    );
    let shown = site.run(&["tail"]).lines(0);
    assert_eq!(json!([shown[0]["mended_by"], shown[1]["mended_by"]]), json!([[], ["first"]]));
    let mut reader = Reader::<StepDrop>::open(&client(&site), &site.name).unwrap();
    for expected in [&[][..], &["first"]] {
        let Some(Item::Drop(drop)) = reader.next(TIMEOUT).unwrap() else { panic!("a drop") };
        assert_eq!(drop.place.mended_by, expected);
        reader.finish().unwrap();
    }
}

#[test]
fn a_producer_cannot_pass_its_record_off_as_a_replay() {
    let site = one_partition();
    let _gate = site.gate();
    site.stage([&bad()]);
    site.until_drained();
    site.run(&["dlq", "replay", "--all", "--force"]).lines(0);
    wait_until("it is refused again", || site.read("dead").len() == 2);
    let real = site.read("staging").remove(1);
    let claim = json!({"first_origin": id(&site, 0), "replays": 7, "mended_by": ["oncall"]}).to_string();
    let claims = |record: Record| record.with_header("dropgate.replay", Some(claim.as_bytes()));
    let signed = |record: Record, proof: &str| claims(record).with_header("dropgate.proof", Some(proof.as_bytes()));
    let forged = [good, bad].map(|record| {
        let stolen = Record { headers: real.headers.clone(), ..record() };
        [claims(record()), signed(record(), &"0".repeat(80)), stolen]
    });
    site.stage(forged.as_flattened());
    let (sink, dead) = site.drained();
    assert_eq!(Vec::from_iter(sink.iter().map(lineage)), [Value::Null, Value::Null, Value::Null]);
    assert_eq!(Value::from_iter(dead.iter().map(|letter| letter.refusal()["replays"].clone())), json!([0, 1, 0, 0, 0]));
}
