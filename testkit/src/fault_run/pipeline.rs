//! Three Python stages on a route of their own, under a supervisor that starts each member again when it ends.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::trails::{self, PipelineTotals};
use crate::{Flaws, Record, Service, Site, TIMEOUT, Writer, drops, repository, wait_until};

/// Each stage, and the contract that it reads.
const STAGES: [(&str, &str); 3] = [("split", "document"), ("examine", "section"), ("annotate", "finding")];
pub(super) const MEMBERS: [&str; 4] = ["split", "split", "examine", "annotate"];
const PARTITIONS: usize = 4;
const KEYS: usize = 1000;
/// It keeps the documents' `drop_id`s apart from those on the other route.
const FIRST_DROP_NUMBER: usize = 777_000_000_000;
/// Many times what three attempts at a drop take.
const OUTAGE: Duration = Duration::from_secs(5);

pub(super) struct Pipeline<'a> {
    site: &'a Site,
    documents: usize,
    /// The ids of the four contracts, from the first stage's input to the last one's output.
    schema_ids: [u32; 4],
    writer: Writer,
    members: Mutex<Vec<Service>>,
}

fn route(site: &Site) -> String {
    format!("{}-docs", site.name)
}

impl<'a> Pipeline<'a> {
    /// Writes the contracts, and gives the route's table for the config.
    pub fn prepare(site: &Site) -> String {
        let records = ["Document", "Section", "Finding", "Note"];
        for record in records {
            let fields = json!([{"name": "stamp", "type": "fleet.Stamp"}, {"name": "trail", "type": "string"}]);
            let schema =
                json!({"type": "record", "name": record, "imports": ["types/stamp.v1.avsc"], "fields": fields});
            site.write(&format!("contracts/{}.v1.avsc", record.to_lowercase()), schema.to_string());
        }
        let contracts = records.map(str::to_lowercase);
        format!("[[route]]\nname = '{}'\npartitions = {PARTITIONS}\ncontracts = {contracts:?}\n", route(site))
    }

    /// `registered` is the output of `schemas register`.
    pub fn start(site: &'a Site, registered: &[Value], documents: usize) -> Self {
        site.run(&["schemas", "gen", "python"]).lines(0);
        let schema_ids = ["document", "section", "finding", "note"].map(|contract| {
            registered.iter().find(|line| line["contract"] == contract).unwrap()["id"].as_u64().unwrap() as u32
        });
        // A steady trickle would make each stage and gate commit for every few drops, and starve brokers on the same cores.
        let in_bursts = [("max.in.flight", "1"), ("linger.ms", "2000")];
        let writer = site.kafka.writer(&format!("{}.staging", route(site)), &in_bursts);
        let pipeline = Self { site, documents, schema_ids, writer, members: Mutex::default() };
        pipeline.members.lock().extend((0..MEMBERS.len()).map(|at| pipeline.start_member(at)));
        pipeline
    }

    /// The documents whose handlers throw, hang and end the process.
    fn poison(&self) -> [usize; 3] {
        [1, 2, 3].map(|fifth| self.documents * fifth / 5)
    }

    fn start_member(&self, at: usize) -> Service {
        let cache = std::env::var_os("DROPGATE_CACHE").map_or_else(|| repository().join("target/tools"), PathBuf::from);
        let mut python = Command::new(cache.join("venv/bin/python"));
        python.arg(repository().join("testkit/src/fault_run/stages.py"));
        python.args([MEMBERS[at], &format!("member-{at}")]).args(self.poison().map(|number| number.to_string()));
        Service::start(python.current_dir(self.site.path("")).env("PYTHONPATH", self.site.path("")))
    }

    /// Starts the members that have ended. None may have ended with an error of its own.
    pub fn supervise(&self) {
        for (at, member) in self.members.lock().iter_mut().enumerate() {
            if member.has_ended() {
                assert!(!member.log().contains("Traceback"), "the stage {} has failed", MEMBERS[at]);
                *member = self.start_member(at);
            }
        }
    }

    pub fn send_document(&self, number: usize) {
        let key = number % KEYS;
        let record = drops::with_text(self.schema_ids[0], FIRST_DROP_NUMBER + number, &format!("#{number}"));
        self.writer.send(&record.keyed(key.to_string()).on((key % PARTITIONS) as i32));
    }

    pub fn kill(&self, at: usize) {
        self.members.lock()[at].signal("KILL");
    }

    /// Sends a signal to a member, and gives the time until its stage has moved on in each partition.
    pub fn signal(&self, at: usize, signal: &str) -> Duration {
        self.members.lock()[at].signal(signal);
        self.until_flowing(MEMBERS[at])
    }

    pub fn take_model_down(&self) -> Duration {
        self.site.write("model-down", "");
        std::thread::sleep(OUTAGE);
        std::fs::remove_file(self.site.path("model-down")).unwrap();
        self.until_flowing("examine")
    }

    fn until_flowing(&self, stage: &str) -> Duration {
        let began = Instant::now();
        let (_, contract) = STAGES.iter().find(|(name, _)| *name == stage).unwrap();
        let ends = self.site.kafka.ends(&self.topic("sink"));
        let committed = self.site.kafka.progress(&format!("{stage}.{contract}"), &self.topic("sink"));
        let lag = || committed().iter().zip(&ends).map(|(next, end)| (end - next).max(0)).sum::<i64>();
        crate::wait_for_progress("the stage moves on", lag);
        began.elapsed()
    }

    fn topic(&self, role: &str) -> String {
        format!("{}.{role}", route(self.site))
    }

    fn run(&self, command: &[&str], code: i32) -> Vec<Value> {
        self.site.run(&[command, &["--route", &route(self.site)]].concat()).lines(code)
    }

    fn until_judged(&self) {
        let committed = self.site.kafka.progress(&format!("dropgate.{}", route(self.site)), &self.topic("staging"));
        wait_until("staging is drained", || committed() == self.site.kafka.ends(&self.topic("staging")));
        wait_until("the markers are written", || self.site.kafka.in_open_transaction(&self.topic("sink")).is_empty());
    }

    fn until_drained(&self) {
        for (stage, _) in STAGES {
            self.until_judged();
            // A backlog may take long, so the time limit is on each step forward.
            let mut least_lag = u64::MAX;
            while least_lag > 0 {
                let deadline = Instant::now() + TIMEOUT;
                least_lag = loop {
                    self.supervise();
                    let status = self.site.run(&["stages"]).lines(0).into_iter().find(|line| line["name"] == stage);
                    match status.as_ref().and_then(|status| status["lag"].as_u64()) {
                        Some(lag) if lag < least_lag => break lag,
                        _ => assert!(Instant::now() < deadline, "the stage does not get on: {status:?}"),
                    }
                    std::thread::sleep(Duration::from_millis(500));
                };
            }
        }
        self.until_judged();
    }

    fn check_trails(&self, isolation: &str) -> (PipelineTotals, Flaws) {
        let mut records = Vec::new();
        self.site.kafka.visit(&self.topic("sink"), isolation, |record| records.push(trails::Trailed::of(&record)));
        trails::check(&records, self.documents, &self.poison())
    }

    /// Checks the letters, replays them once, and checks the sink. The second flaws are those without transactions.
    pub fn finish(&self) -> (PipelineTotals, Flaws, Flaws) {
        self.writer.write([]);
        self.until_drained();
        let describe = |letter: &Record| (trails::Trailed::of(letter).document(), letter.reason().to_owned());
        let mut letters = Vec::from_iter(self.site.kafka.read(&self.topic("failed")).iter().map(describe));
        letters.sort();
        let reasons = ["handler_failed", "handler_timed_out", "handler_crashed"].map(String::from);
        assert_eq!(letters, Vec::from_iter(self.poison().into_iter().zip(reasons)));
        assert_eq!(self.site.kafka.read(&self.topic("dead")).len(), 0);
        assert_eq!(self.check_trails("read_committed").1.count("without outputs"), letters.len());

        self.site.write("mended", "");
        let of_each_stage = STAGES.map(|(stage, _)| ["--stage", stage]);
        assert_eq!(self.run(&[&["dlq", "replay"], of_each_stage.as_flattened()].concat(), 0).len(), letters.len());
        self.until_drained();
        for (stage, _) in STAGES {
            let audit = self.run(&["audit", "--stage", stage], 0).pop().unwrap();
            assert_eq!(audit["waiting"], 0, "{audit}");
        }
        self.check_trace(self.poison()[0]);
        let (totals, flaws) = self.check_trails("read_committed");
        (totals, flaws, self.check_trails("read_uncommitted").1)
    }

    /// `trace` shows each record of a document, and its letter.
    fn check_trace(&self, document: usize) {
        let mut in_sink = Vec::new();
        self.site.kafka.visit(&self.topic("sink"), "read_committed", |record| {
            if trails::Trailed::of(&record).document() == document {
                in_sink.push(record.header("dropgate.origin").unwrap().to_owned());
            }
        });
        let nodes = self.site.run(&["trace", "--drop", &drops::drop_id(FIRST_DROP_NUMBER + document)]).lines(0);
        let of_kind = |kind: &'static str| nodes.iter().filter(move |node| node["kind"] == kind);
        let mut shown = Vec::from_iter(of_kind("drop").map(|node| node["id"].as_str().unwrap()));
        shown.sort();
        in_sink.sort();
        assert_eq!(shown, in_sink);
        assert_eq!(of_kind("set_aside").count(), 1);
    }
}
