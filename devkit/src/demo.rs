//! The simulated fleet against the embedded pipeline, with the books kept from what is read back.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use dropgate_bus::{Project, Scan, ScanRange, SchemaIds};
use dropgate_config::Config;
use dropgate_operator::{Retries, RouteAdmin, SinkReader};
use dropgate_producer::{AnyDoor, Client, Draft, Outcome, Receipt, RefusedBy, Run, Sending};
use dropgate_schemas::{Code, Contracts, Judge, Lock, Sensitive, Violation, frame};
use serde::Serialize;

use crate::fleet::{Act, Fleet, Written};
use crate::{Pipeline, Story, story};

const DROPS_A_SECOND: f64 = 200.0;
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize)]
pub struct DemoSummary {
    pub sent: usize,
    /// As the producers were told.
    pub accepted: usize,
    pub refused_at_door: BTreeMap<Code, usize>,
    pub refused_at_gate: BTreeMap<Code, usize>,
    /// As read back: the sink by contract, and the dead letters.
    pub sink: BTreeMap<String, usize>,
    pub dead_letters: usize,
}

impl DemoSummary {
    pub fn in_sink(&self) -> usize {
        self.sink.values().sum()
    }

    /// Whether each drop is in exactly the place that its producer was told.
    pub fn balances(&self) -> bool {
        let [at_door, at_gate]: [usize; 2] =
            [&self.refused_at_door, &self.refused_at_gate].map(|counts| counts.values().sum());
        self.sent == self.accepted + at_door + at_gate
            && self.accepted == self.in_sink()
            && at_gate == self.dead_letters
    }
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
    receipts: VecDeque<Receipt>,
    summary: DemoSummary,
}

impl Demo {
    pub fn start() -> Result<Self> {
        let config = Config::default();
        let pipeline = Pipeline::start(config, &Contracts::from_files(&Contracts::REFERENCE_FILES)?, Lock::default())?;
        let fleet = Self::on(pipeline.project.clone())?;
        Ok(Self { pipeline: Some(pipeline), ..fleet })
    }

    /// The fleet alone. It takes what reaches the sink and the dead letters from now on for its own.
    pub fn on(project: Arc<Project>) -> Result<Self> {
        let route = project.route(None, None)?;
        let (client, contracts) = (Client::new(project.clone()), project.contracts_of(route));
        let doors = contracts
            .iter()
            .filter(|contract| !contract.retired)
            .map(|contract| Ok((contract.name.clone(), AnyDoor::open(&client, contract)?)));
        Ok(Self {
            doors: doors.collect::<Result<_>>()?,
            sink: SinkReader::open(project.clone(), route, ScanRange::New, Sensitive::Mask, Retries::Keep)?,
            dead: Scan::open(&project.config, &route.dead, ScanRange::New)?,

            receipts: VecDeque::new(),
            schema_ids: SchemaIds::default(),
            summary: DemoSummary::default(),
            pipeline: None,
            project: project.clone(),
        })
    }

    /// Sends drops until `time` is up or `interrupted` says so, waits for the last of them, and on the embedded broker tells the story.
    pub fn run(
        mut self,
        time: Option<Duration>,
        mut interrupted: impl FnMut() -> bool,
        mut tell: impl FnMut(DemoEvent<'_>),
    ) -> Result<(DemoSummary, Option<Story>)> {
        // Real Kafka remembers the drops of earlier runs, whose ids must not come again.
        let seed = if self.pipeline.is_some() { 7 } else { rand::random() };
        let (began, mut fleet, mut mistakes, mut seconds) = (Instant::now(), Fleet::new(seed), 0, 0);
        while !interrupted() && time.is_none_or(|time| (self.summary.sent as f64) < time.as_secs_f64() * DROPS_A_SECOND)
        {
            // Each kind of mistake comes thrice in the first second; after that they are rare.
            let one_in = if mistakes < 3 * Fleet::KINDS_OF_MISTAKE { 4 } else { 50 };
            let act = if self.summary.sent % one_in == one_in - 1 {
                mistakes += 1;
                fleet.mistake(mistakes - 1)
            } else {
                Act::Publish(fleet.good_drop(self.summary.sent))
            };
            self.perform(act)?;
            self.read_back(&mut tell)?;
            if began.elapsed().as_secs() > seconds {
                seconds = began.elapsed().as_secs();
                tell(DemoEvent::Progress(&self.summary));
            }
            std::thread::sleep(
                Duration::from_secs_f64(self.summary.sent as f64 / DROPS_A_SECOND).saturating_sub(began.elapsed()),
            );
        }
        (1..=story::BUNDLES).try_for_each(|members| self.perform(fleet.outdated_carve(story::AGENT, members)))?;
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        while !self.summary.balances() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
            self.read_back(&mut tell)?;
        }
        let Self { pipeline, doors, mut sink, dead, summary, .. } = self;
        let Some(pipeline) = pipeline else { return Ok((summary, None)) };
        let project = &pipeline.project;
        let story =
            Story::tell(&RouteAdmin::new(project.clone(), project.route(None, None)?, Sensitive::Mask), || {
                pipeline.settle()?;
                Ok(std::iter::from_fn(|| sink.next(Duration::from_millis(300)).ok()?).count() as u64)
            })?;
        drop((doors, sink, dead));
        pipeline.monitor().stop();
        pipeline.wait().map(|()| (summary, Some(story)))
    }

    fn perform(&mut self, act: Act) -> Result<()> {
        let (project, run) = (&self.project, Run::fresh("demo"));
        let door = |name: &str| self.doors.get(name).ok_or_else(|| anyhow!("no door is open for {name}"));
        // Raw bytes are the same through any door.
        let raw = |value: Option<&[u8]>| door("step_drop").map(|door| door.prepare_raw(&run, value));
        let departure = match &act {
            Act::Publish(Written(name, drop)) => {
                door(name)?.prepare(&run, Draft::Json(drop.into()), Sending::default())
            }
            Act::Bypass(Written(name, drop), damage) => {
                let contract = project.contracts.find(name)?;
                let datum = Judge::default().encode(contract, &drop.into()).map_err(|found| anyhow!("{}", found[0]))?;
                let id = self.schema_ids.of(&project.registry, contract, &project.route(None, None)?.staging)?;
                let mut framed = frame(id, &datum);
                damage(&mut framed);
                raw(Some(&framed))?
            }
            Act::Raw(value) => raw(*value)?,
        };
        let receipt = departure.finish().receipt();
        self.receipts.push_back(receipt);
        self.summary.sent += 1;
        Ok(())
    }

    fn read_back(&mut self, tell: &mut impl FnMut(DemoEvent<'_>)) -> Result<()> {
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
                        tell(DemoEvent::Refused(by, &violations[0]));
                    }
                }
                // The books will not balance.
                _ => {}
            }
        }
        while let Some(record) = self.sink.next(Duration::ZERO)? {
            *self.summary.sink.entry(record.contract.unwrap_or_default()).or_default() += 1;
        }
        while self.dead.next(Duration::ZERO)?.is_some() {
            self.summary.dead_letters += 1;
        }
        Ok(())
    }
}
