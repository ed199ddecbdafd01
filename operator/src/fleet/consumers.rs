//! The stages and readers of a project, with the rate at which each finishes drops.

use std::sync::Arc;

use dropgate_bus::{Project, now_millis};
use foldhash::HashMap;

use super::rates::CounterRate;
use crate::AdminError;
use crate::stages::status::{Progress, measure};
use crate::stages::{Consumer, ConsumerStatus, Kind};

/// The pace of a consumer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pace {
    /// It takes two looks.
    Unknown,
    /// A stage counts its drops.
    DropsPerSecond(f64),
    /// A reader leaves only offsets, which other contracts take too. Both are offsets a second.
    Offsets { read: f64, written: f64 },
}

#[derive(Clone, Debug)]
pub struct SurveyedConsumer {
    /// Its `open_letters` is not filled in.
    pub status: ConsumerStatus,
    /// The time in milliseconds at which the look at its lag began, if there has been one.
    pub(crate) measured_at: Option<i64>,
    pub(crate) pace: Pace,
}

impl SurveyedConsumer {
    /// What the list of consumers alone says. It is there much sooner than a whole survey.
    pub fn unmeasured(consumer: &Consumer) -> Self {
        Self { status: consumer.status(Progress::default(), 0), measured_at: None, pace: Pace::Unknown }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum CounterId {
    /// The drops that a stage's member has finished, by the key of its heartbeats.
    Member(String),
    /// The offsets that a reader's group has finished, and those that its sink had meanwhile.
    Read(String),
    Written(String),
}

#[derive(Default)]
pub struct ConsumerSurvey {
    counters: HashMap<CounterId, CounterRate>,
}

impl ConsumerSurvey {
    pub fn look(
        &mut self,
        project: &Arc<Project>,
        consumers: &[Consumer],
    ) -> Result<Vec<SurveyedConsumer>, AdminError> {
        let now = now_millis();
        let all_progress = measure(project, consumers)?;
        // The counters that get no reading are dropped with this.
        let mut earlier = std::mem::take(&mut self.counters);
        let mut rate = |id: CounterId, at: i64, value: i64| {
            let mut counter = earlier.remove(&id).unwrap_or_default();
            counter.add(at, value);
            self.counters.entry(id).or_insert(counter).per_second()
        };
        let mut surveyed = Vec::new();
        for (consumer, progress) in consumers.iter().zip(all_progress) {
            let status = consumer.status(progress, 0);
            let pace = if status.kind == Kind::Stage {
                let members = Vec::from_iter(consumer.live_heartbeats(now).map(|stored| {
                    let counts = stored.heartbeat.counts;
                    rate(CounterId::Member(stored.heartbeat.key()), stored.at, (counts.done + counts.set_aside) as i64)
                }));
                members.into_iter().sum::<Option<f64>>().map(Pace::DropsPerSecond)
            } else {
                let read = rate(CounterId::Read(status.group.clone()), now, progress.sink_offsets - progress.lag);
                let written = rate(CounterId::Written(status.group.clone()), now, progress.sink_offsets);
                read.zip(written).map(|(read, written)| Pace::Offsets { read, written })
            };
            surveyed.push(SurveyedConsumer { status, measured_at: Some(now), pace: pace.unwrap_or(Pace::Unknown) });
        }
        Ok(surveyed)
    }
}
