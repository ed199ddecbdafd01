//! The simulated fleet against the embedded pipeline, with its outcomes compared to what is read back.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use dropgate_bus::{Project, Scan, ScanRange, SchemaIds};
use dropgate_config::Config;
use dropgate_operator::dlq::Filter;
use dropgate_operator::{Retries, RouteAdmin, SinkReader};
use dropgate_producer::{AnyDoor, Client, Draft, Outcome, Receipt, RefusedBy, Run, Sending};
use dropgate_records::RecordView;
use dropgate_schemas::{Code, Contracts, Judge, Lock, Sensitive, Violation, frame};
use serde::Serialize;

use crate::fleet::{AgentAction, Fleet, JsonDrop};
use crate::stage_demo::{OUTPUTS_PER_MEMBER, RunningStages};
use crate::{Pipeline, ReplayDemo, StageDemo, replay_demo};

const DROPS_A_SECOND: f64 = 200.0;
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, Serialize)]
pub struct DemoSummary {
    pub sent: usize,
    /// These three are the outcomes that the producers got.
    pub accepted: usize,
    pub refused_at_door: BTreeMap<Code, usize>,
    pub refused_at_gate: BTreeMap<Code, usize>,
    /// These were read back. The sink is counted by contract.
    pub sink: BTreeMap<String, usize>,
    pub dead_letters: usize,
    /// The sink's drops that the stages have made, and the number that the bundles should give.
    pub from_stages: usize,
    pub due_from_stages: usize,
    /// The stages' dead letters.
    pub set_aside: usize,
    /// The drops in the sink and the dead letters that come from an operator's replays.
    pub replayed: usize,
    pub refused_again: usize,
}

impl DemoSummary {
    pub fn in_sink(&self) -> usize {
        self.sink.values().sum()
    }

    /// Whether each drop is in exactly the place that its producer was told.
    pub fn balances(&self) -> bool {
        let at_door: usize = self.refused_at_door.values().sum();
        let at_gate: usize = self.refused_at_gate.values().sum();
        self.sent == self.accepted + at_door + at_gate
            && self.accepted + self.from_stages + self.replayed == self.in_sink()
            && at_gate + self.refused_again == self.dead_letters
            // On real Kafka the stages also finish what earlier runs have left.
            && self.from_stages >= self.due_from_stages
            && self.set_aside > 0
    }
}

pub struct DemoResult {
    pub summary: DemoSummary,
    /// These two are only on the embedded broker.
    pub stages: Option<StageDemo>,
    pub replay: Option<ReplayDemo>,
}

pub enum DemoEvent<'a> {
    /// The first refusal of its kind.
    Refused(RefusedBy, &'a Violation),
    /// Once a second.
    Progress(&'a DemoSummary),
}

pub struct Demo {
    /// `None` where the fleet runs against a gate of its own.
    pub pipeline: Option<Pipeline>,
    project: Arc<Project>,
    doors: HashMap<String, AnyDoor>,
    schema_ids: SchemaIds,
    sink: SinkReader,
    dead: Scan,
    failed: Scan,
    stages: RunningStages,
    receipts: VecDeque<Receipt>,
    summary: DemoSummary,
}

impl Demo {
    /// The fleet with a pipeline of its own, whose console has the address `listen` or else any.
    pub fn start(listen: Option<SocketAddr>) -> Result<Self> {
        let mut config = Config::default();
        if let Some(address) = listen {
            anyhow::ensure!(address.ip().is_loopback(), "the demo has no tokens, so it listens only on loopback");
            config.http.listen = address;
        }
        let pipeline = Pipeline::start(config, &Contracts::from_files(&Contracts::REFERENCE_FILES)?, Lock::default())?;
        if let Some(address) = listen.filter(|address| address.port() != 0 && *address != pipeline.http) {
            anyhow::bail!("cannot listen on {address}");
        }
        let fleet = Self::on(pipeline.project.clone())?;
        Ok(Self { pipeline: Some(pipeline), ..fleet })
    }

    /// The fleet alone, against a running gate. It counts all that reaches the sink and the dead letters from now on.
    pub fn on(project: Arc<Project>) -> Result<Self> {
        let route = project.route(None, None)?;
        let client = Client::new(project.clone());
        let contracts = project.contracts_of(route);
        let doors = contracts
            .iter()
            .filter(|contract| !contract.retired)
            .map(|contract| Ok((contract.name.clone(), AnyDoor::open(&client, contract)?)));
        Ok(Self {
            doors: doors.collect::<Result<_>>()?,
            sink: SinkReader::open(
                project.clone(),
                route,
                ScanRange::New,
                Sensitive::Mask,
                Retries::Keep,
                Filter::default(),
            )?,
            dead: Scan::open(&project.config, &route.dead, ScanRange::New)?,

            failed: Scan::open(&project.config, &route.stage_topics.failed, ScanRange::New)?,
            stages: RunningStages::start(client.clone())?,
            receipts: VecDeque::new(),
            schema_ids: SchemaIds::default(),
            summary: DemoSummary::default(),
            pipeline: None,
            project: project.clone(),
        })
    }

    /// Sends drops until `time` is up or `interrupted` says so, and waits for the last of them.
    ///
    /// On the embedded broker it then shows the stages' audits, and a replay.
    pub fn run(
        mut self,
        time: Option<Duration>,
        mut interrupted: impl FnMut() -> bool,
        mut on_event: impl FnMut(DemoEvent<'_>),
    ) -> Result<DemoResult> {
        // Real Kafka remembers the drops of earlier runs, whose ids must not come again.
        let seed = if self.pipeline.is_some() { 7 } else { rand::random() };
        let began = Instant::now();
        let mut fleet = Fleet::new(seed);
        let mut mistakes = 0;
        let mut seconds = 0;
        self.perform(AgentAction::Publish(fleet.poison()))?;
        self.summary.due_from_stages = 1;
        while !interrupted()
            && !self.stages.has_ended()
            && time.is_none_or(|time| (self.summary.sent as f64) < time.as_secs_f64() * DROPS_A_SECOND)
        {
            // Each kind of mistake comes three times in the first second; after that they are rare.
            let one_in = if mistakes < 3 * Fleet::KINDS_OF_MISTAKE { 4 } else { 50 };
            let action = if self.summary.sent % one_in == one_in - 1 {
                mistakes += 1;
                fleet.mistake(mistakes - 1)
            } else {
                let drop = fleet.good_drop(self.summary.sent);
                self.summary.due_from_stages += OUTPUTS_PER_MEMBER * drop.members();
                AgentAction::Publish(drop)
            };
            self.perform(action)?;
            self.read_back(&mut on_event)?;
            if began.elapsed().as_secs() > seconds {
                seconds = began.elapsed().as_secs();
                on_event(DemoEvent::Progress(&self.summary));
            }
            std::thread::sleep(
                Duration::from_secs_f64(self.summary.sent as f64 / DROPS_A_SECOND).saturating_sub(began.elapsed()),
            );
        }
        for members in 1..=replay_demo::DROPS {
            self.perform(fleet.outdated_carve(replay_demo::AGENT, members))?;
        }
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        while !self.summary.balances() && !self.stages.has_ended() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
            self.read_back(&mut on_event)?;
        }
        let Self { pipeline, doors, mut sink, dead, failed, stages, summary, .. } = self;
        stages.stop()?;
        let Some(pipeline) = pipeline else { return Ok(DemoResult { summary, stages: None, replay: None }) };
        let project = &pipeline.project;
        let admin = RouteAdmin::new(project.clone(), project.route(None, None)?, Sensitive::Mask);
        let stages = StageDemo::look(&admin)?;
        let replay = ReplayDemo::run(&admin, || {
            pipeline.settle()?;
            let mut landed = 0;
            while sink.next(Duration::from_millis(300))?.is_some() {
                landed += 1;
            }
            Ok(landed)
        })?;
        // The clients close while their broker still runs.
        drop((doors, sink, dead, failed));
        pipeline.monitor().stop();
        pipeline.wait()?;
        Ok(DemoResult { summary, stages: Some(stages), replay: Some(replay) })
    }

    fn perform(&mut self, action: AgentAction) -> Result<()> {
        let project = &self.project;
        let run = Run::fresh("demo");
        let door = |name: &str| self.doors.get(name).ok_or_else(|| anyhow!("no door is open for {name}"));
        // Raw bytes are the same through any door.
        let raw = |value: Option<&[u8]>| door("step_drop").map(|door| door.prepare_raw(&run, value));
        let pending = match &action {
            AgentAction::Publish(JsonDrop { contract: name, json }) => {
                door(name)?.prepare(&run, Draft::Json(json.into()), Sending::default())
            }
            AgentAction::Bypass(JsonDrop { contract: name, json }, damage) => {
                let contract = project.contracts.find(name)?;
                let datum = Judge::default().encode(contract, &json.into()).map_err(|found| anyhow!("{}", found[0]))?;
                let id = self.schema_ids.of(&project.registry, contract, &project.route(None, None)?.staging)?;
                let mut framed = frame(id, &datum);
                damage(&mut framed);
                raw(Some(&framed))?
            }
            AgentAction::Raw(value) => raw(*value)?,
        };
        let receipt = pending.finish().receipt();
        self.receipts.push_back(receipt);
        self.summary.sent += 1;
        Ok(())
    }

    fn read_back(&mut self, on_event: &mut impl FnMut(DemoEvent<'_>)) -> Result<()> {
        while let Some(outcome) = self.receipts.front().map(Receipt::outcome).filter(Outcome::is_final) {
            self.receipts.pop_front();
            match outcome {
                Outcome::Accepted { .. } => self.summary.accepted += 1,
                Outcome::Refused { by, violations, .. } => {
                    let counts = if by == RefusedBy::Door {
                        &mut self.summary.refused_at_door
                    } else {
                        &mut self.summary.refused_at_gate
                    };
                    let count = counts.entry(violations[0].code).or_default();
                    *count += 1;
                    if *count == 1 {
                        on_event(DemoEvent::Refused(by, &violations[0]));
                    }
                }
                // The summary will not balance.
                _ => {}
            }
        }
        while let Some(record) = self.sink.next(Duration::ZERO)? {
            if record.replays > 0 {
                self.summary.replayed += 1;
            } else if record.parent.is_some() {
                self.summary.from_stages += 1;
            }
            *self.summary.sink.entry(record.contract.unwrap_or_default()).or_default() += 1;
        }
        while let Some(letter) = self.dead.next(Duration::ZERO)? {
            self.summary.refused_again += usize::from(letter.refusal().is_some_and(|refusal| refusal.replays > 0));
            self.summary.dead_letters += 1;
        }
        while self.failed.next(Duration::ZERO)?.is_some() {
            self.summary.set_aside += 1;
        }
        Ok(())
    }
}
