//! What goes on during the faults: a stock producer with keyed drops and documents among its records, producers that
//! wait for verdicts, and replays.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use super::FaultRun;
use super::keyed::{KeyedDrops, Version};
use super::pipeline::Pipeline;
use crate::drops::{self, BAD, GOOD};
use crate::{Ran, Server, Service, Site, TIMEOUT, Writer, http, wait_until};

const TICK: Duration = Duration::from_millis(20);
/// Until the faults have shown their own pace.
const GUESSED_SECONDS_A_FAULT: f64 = 20.0;
/// While more than this part of all records waits in staging, they come at a trickle. Otherwise a slow machine would spend
/// each fault on its backlog.
const MAX_BACKLOG_SHARE: f64 = 0.005;
const TRICKLE_PER_SECOND: f64 = 20.0;
const RECORDS_A_KEYED_DROP: usize = 10;
const WAITING_DROPS_A_COMMAND: usize = 300;

/// What `dropgate send` said of each drop, by its number.
pub(super) type Told = HashMap<usize, Value>;

/// One in about fifty, spread over all partitions.
pub(super) fn confidence(number: usize) -> f64 {
    if number.is_multiple_of(53) { BAD } else { GOOD }
}

pub(super) struct Traffic<'a> {
    site: &'a Site,
    pipeline: &'a Pipeline<'a>,
    plan: &'a FaultRun,
    registry: String,
    writer: Writer,
    schema_id: AtomicU32,
    /// The version that keyed drops are written with.
    version: Mutex<Version>,
    partitions: AtomicI32,
    faults_done: AtomicUsize,
    is_over: AtomicBool,
    has_backlog: AtomicBool,
    replaying: Mutex<Option<Service>>,
}

impl<'a> Traffic<'a> {
    pub fn new(site: &'a Site, apicurio: &Server, pipeline: &'a Pipeline<'a>, plan: &'a FaultRun) -> Self {
        site.write("fix.json", json!([{"op": "replace", "path": "/payload/confidence", "value": GOOD}]).to_string());
        site.run(&["schemas", "gen", "avsc"]).lines(0);
        let traffic = Self {
            site,
            pipeline,
            plan,
            registry: format!("http://{}/apis/ccompat/v6", apicurio.address()),
            // A request for every record or two would keep three brokers on two cores busy by itself.
            writer: site.kafka.writer(&site.topic("staging"), &[("max.in.flight", "1"), ("linger.ms", "400")]),
            schema_id: 0.into(),
            version: Mutex::new(Version { number: 1, schema_id: 0 }),
            partitions: site.kafka.partitions(&site.topic("staging")).into(),
            faults_done: 0.into(),
            is_over: false.into(),
            has_backlog: false.into(),
            replaying: Mutex::default(),
        };
        traffic.use_new_schema_id();
        traffic.use_version(1);
        traffic
    }

    /// Registers the same shape in other words, so that the gates have to ask the registry.
    pub fn use_new_schema_id(&self) {
        let before = self.schema_id.load(SeqCst);
        self.schema_id.store(self.register(1, &format!("after-{before}")), SeqCst);
    }

    pub fn version(&self) -> usize {
        self.version.lock().number
    }

    /// Keyed drops and their retries are written with this version from now on.
    pub fn use_version(&self, number: usize) {
        let schema_id = self.register(number, &format!("version-{number}"));
        *self.version.lock() = Version { number, schema_id };
    }

    /// Gives the new id of a version of `step_drop`.
    fn register(&self, version: usize, subject: &str) -> u32 {
        let text = std::fs::read(self.site.path("step_drop.v1.avsc")).unwrap();
        let mut schema = drops::later_version(&text, version);
        schema["doc"] = format!("It is in {subject}.").into();
        let url = format!("{}/subjects/{subject}/versions", self.registry);
        let body = json!({"schema": schema.to_string()});
        let answer: Value = serde_json::from_str(&http("POST", &url, &body.to_string()).unwrap().1).unwrap();
        answer["id"].as_u64().unwrap() as u32
    }

    pub fn add_partition(&self) {
        let staging = self.site.topic("staging");
        let count = self.partitions.load(SeqCst) + 1;
        self.site.kafka.grow(&staging, count);
        // A broker that has not heard of it yet would make the producer forget it again.
        std::thread::sleep(Duration::from_secs(1));
        wait_until("the producer knows the new partition", || {
            let metadata = self.writer.producer.client().fetch_metadata(Some(&staging), TIMEOUT);
            metadata.is_ok_and(|metadata| metadata.topics()[0].partitions().len() == count as usize)
        });
        self.partitions.store(count, SeqCst);
    }

    pub fn note_progress(&self, faults_done: usize) {
        self.faults_done.store(faults_done, SeqCst);
    }

    /// It mends every open letter.
    pub fn replay(&self) -> Service {
        Service::start(&mut self.site.command(&[
            "dlq",
            "replay",
            "--route",
            &self.site.name,
            "--all",
            "--patch",
            "fix.json",
        ]))
    }

    /// Starts a replay, which fences any that runs, and kills it once it writes to staging or the ledger.
    pub fn kill_replay(&self) {
        let _running = self.replaying.lock();
        let kafka = &self.site.kafka;
        wait_until("a replay is caught with an open transaction", || {
            let mut replay = self.replay();
            while !replay.has_ended() {
                if !kafka.in_open_transaction(&self.site.topic("ledger")).is_empty() {
                    return true;
                }
                std::thread::sleep(Duration::from_millis(2));
            }
            false
        });
    }

    pub fn flow_during(&self, faults: impl FnOnce()) -> Told {
        std::thread::scope(|scope| {
            scope.spawn(|| self.produce());
            scope.spawn(|| self.watch_backlog());
            scope.spawn(|| self.replay_again_and_again());
            scope.spawn(|| self.supervise_stages());
            let waiting = scope.spawn(|| self.send_and_wait());
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(faults));
            self.is_over.store(true, SeqCst);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            waiting.join().unwrap()
        })
    }

    /// Spreads the records over the time that the remaining faults are likely to take.
    fn produce(&self) {
        let began = Instant::now();
        let mut numbers = 0..self.plan.records;
        let mut keyed = KeyedDrops::new(self.plan.seed);
        let mut due = 0.0;
        let mut last_tick = Instant::now();
        while !numbers.is_empty() {
            if self.is_over.load(SeqCst) {
                due = numbers.len() as f64;
            } else {
                std::thread::sleep(TICK);
                let done = self.faults_done.load(SeqCst);
                let a_fault = (began.elapsed().as_secs_f64() + 3.0 * GUESSED_SECONDS_A_FAULT) / (done + 3) as f64;
                let seconds_left = (self.plan.faults - done + 2) as f64 * a_fault;
                let tick = std::mem::replace(&mut last_tick, Instant::now()).elapsed();
                let mut per_second = numbers.len() as f64 / seconds_left;
                if self.has_backlog.load(SeqCst) {
                    per_second = per_second.min(TRICKLE_PER_SECOND);
                }
                due += per_second * tick.as_secs_f64();
            }
            for number in numbers.by_ref().take(due as usize) {
                let record = drops::numbered(self.schema_id.load(SeqCst), number, "stock", confidence(number));
                let record = record.keyed(number.to_string()).with_header("trace", Some(&number.to_be_bytes()));
                self.writer.send(&record.on(number as i32 % self.partitions.load(SeqCst)));
                let documents_by = |records: usize| records * self.plan.documents / self.plan.records;
                (documents_by(number)..documents_by(number + 1)).for_each(|one| self.pipeline.send_document(one));
                if number.is_multiple_of(RECORDS_A_KEYED_DROP) {
                    self.writer.send(&keyed.next(*self.version.lock(), self.partitions.load(SeqCst)));
                }
            }
            due = due.fract();
        }
        self.writer.write([]);
    }

    fn watch_backlog(&self) {
        let staging = self.site.topic("staging");
        let committed = self.site.kafka.progress(&self.site.group(), &staging);
        while !self.is_over.load(SeqCst) {
            let waiting: i64 =
                self.site.kafka.ends(&staging).iter().zip(committed()).map(|(end, next)| end - next).sum();
            self.has_backlog.store(waiting as f64 > MAX_BACKLOG_SHARE * self.plan.records as f64, SeqCst);
            self.rest(Duration::from_secs(1));
        }
    }

    fn supervise_stages(&self) {
        while !self.is_over.load(SeqCst) {
            std::thread::sleep(TICK);
            self.pipeline.supervise();
        }
    }

    /// These drops are numbered after the stock producer's.
    fn send_and_wait(&self) -> Told {
        let mut told = Told::new();
        let mut numbers = self.plan.records..;
        while !self.is_over.load(SeqCst) {
            let batch = Vec::from_iter(numbers.by_ref().take(WAITING_DROPS_A_COMMAND));
            let line = |&number: &usize| {
                let stamp =
                    json!({"drop_id": drops::drop_id(number), "run_id": "run", "agent": "waiting", "produced_at": 0});
                let payload = json!({"kind": "classify", "label": "lease", "confidence": confidence(number)});
                format!("{}\n", json!({"stamp": stamp, "document_id": "doc", "payload": payload}))
            };
            let mut send =
                self.site.command(&["send", "--contract", "step_drop.v1", "--unchecked", "--timeout", "30s"]);
            let began = Instant::now();
            let ran = Ran::of(&mut send, String::from_iter(batch.iter().map(line)).as_bytes());
            assert!((0..=2).contains(&ran.code), "{ran:?}");
            told.extend(batch.into_iter().zip(ran.lines(ran.code)));
            self.rest(Duration::from_millis(500).max(began.elapsed()));
        }
        told
    }

    /// Sleeps, unless the faults are over. Commands rest for longer the longer they ran, so that a slow machine gets fewer.
    fn rest(&self, time: Duration) {
        let until = Instant::now() + time;
        while Instant::now() < until && !self.is_over.load(SeqCst) {
            std::thread::sleep(5 * TICK);
        }
    }

    /// A replay that a fault ends is finished by the next.
    fn replay_again_and_again(&self) {
        let mut took = Duration::ZERO;
        while !self.is_over.load(SeqCst) {
            self.rest(Duration::from_secs(4).max(2 * took));
            *self.replaying.lock() = Some(self.replay());
            let began = Instant::now();
            while !self.is_over.load(SeqCst) && !self.replaying.lock().as_mut().is_none_or(Service::has_ended) {
                std::thread::sleep(5 * TICK);
            }
            took = began.elapsed();
        }
        self.replaying.lock().take().map(Service::wait);
    }
}
