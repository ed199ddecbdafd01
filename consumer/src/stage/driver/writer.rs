//! Writing one commit: the outputs, the letters and the checkpoints, in one transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use dropgate_bus::{
    Admin, BusError, GroupConsumer, Headers, SendError, TopicHandle, TopicSettings, TransactionalProducer,
    TransactionalRecord,
};
use dropgate_config::Config;
use dropgate_producer::{Destination, OutputDoor};
use dropgate_records::{StageOutput, header};

use super::fault::Fault;
use crate::letter::FailedDrop;
use crate::stage::core::{Commit, Failure, Finished, Outcome};
use crate::stage::shared::{Input, Output, Shared};

const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

/// A topic's limits. The embedded broker has none.
pub(crate) fn settings_for_writing(admin: &Admin, config: &Config, topic: &str) -> Result<TopicSettings, BusError> {
    if config.backend.has_admin_api {
        admin.settings(topic)
    } else {
        Ok(TopicSettings { max_bytes: usize::MAX, ..TopicSettings::default() })
    }
}

pub(super) struct Writer<'a> {
    shared: &'a Shared,
    producer: TransactionalProducer,
    batch_bytes: usize,
    settings: HashMap<String, TopicSettings>,
    handles: HashMap<String, TopicHandle>,
}

/// A door that a commit uses.
struct OpenDoor<'c> {
    door: &'c Arc<OutputDoor>,
    staging: &'c str,
    schema_id: u32,
}

pub(super) enum Written {
    /// With the number of drops whose handlers had returned, and which became letters since an output was too large.
    Committed { oversized: u64 },
    /// Nothing was written, for this reason.
    Held(Arc<str>),
}

impl<'a> Writer<'a> {
    /// Fences every earlier producer of this member, and aborts what that has left open.
    pub fn open(shared: &'a Shared) -> Result<Self, BusError> {
        let batch_bytes = TopicSettings::default().batch_bytes();
        let producer = open_producer(shared, batch_bytes)?;
        Ok(Self { shared, producer, batch_bytes, settings: HashMap::new(), handles: HashMap::new() })
    }

    pub fn write(&mut self, consumer: &GroupConsumer, commit: &Commit<Input, Output>) -> Result<Written, Fault> {
        let mut doors: Vec<OpenDoor<'_>> = Vec::new();
        for Output { door, .. } in commit.finished.iter().flat_map(outputs_of) {
            if doors.iter().all(|open| !Arc::ptr_eq(open.door, door)) {
                match door.destination()? {
                    Destination::Open { staging, schema_id } => doors.push(OpenDoor { door, staging, schema_id }),
                    Destination::Held(cause) => return Ok(Written::Held(cause)),
                }
            }
        }
        self.open_topics(&doors)?;
        let oversized = self.transact(consumer, commit, &doors).inspect_err(|_| self.producer.abort(ABORT_TIMEOUT))?;
        Ok(Written::Committed { oversized })
    }

    /// All that waits for anything but a broker's answer comes before the transaction.
    fn open_topics(&mut self, doors: &[OpenDoor<'_>]) -> Result<(), BusError> {
        let shared = self.shared;
        let topics = || doors.iter().map(|open| open.staging).chain([shared.route.stage_topics.failed.as_str()]);
        for topic in topics() {
            if !self.settings.contains_key(topic) {
                let settings = settings_for_writing(&Admin::connect(shared.config())?, shared.config(), topic)?;
                if settings.batch_bytes() < self.batch_bytes {
                    self.batch_bytes = settings.batch_bytes();
                    self.producer = open_producer(shared, self.batch_bytes)?;
                    self.handles.clear();
                }
                self.settings.insert(topic.into(), settings);
            }
        }
        for topic in topics() {
            if !self.handles.contains_key(topic) {
                self.handles.insert(topic.into(), self.producer.topic(topic)?);
                shared.state.lock().output_topics.extend(doors.iter().map(|open| open.staging.into()));
            }
        }
        for open in doors {
            open.door.set_staging_settings(&self.settings[open.staging]);
        }
        Ok(())
    }

    fn transact(
        &self,
        consumer: &GroupConsumer,
        commit: &Commit<Input, Output>,
        doors: &[OpenDoor<'_>],
    ) -> Result<u64, SendError> {
        self.producer.begin()?;
        let mut oversized = 0;
        let handles = Vec::from_iter(doors.iter().map(|open| self.handles[open.staging]));
        let mut parent = String::new();
        for finished in &commit.finished {
            let outputs = match &*finished.outcome {
                Outcome::Done(outputs) => outputs,
                Outcome::SetAside { failure, attempts } => {
                    self.send_letter(&finished.input, failure, *attempts)?;
                    continue;
                }
            };
            // The handler may have run before the topic's limit was known, or lowered.
            if let Err(violation) = outputs.iter().try_for_each(|output| output.door.check_size(&output.record)) {
                self.send_letter(&finished.input, &Failure::of_refusal(vec![violation], String::new()), 1)?;
                oversized += 1;
                continue;
            }
            for (index, Output { door, record }) in (0..).zip(outputs) {
                let at = doors.iter().position(|open| Arc::ptr_eq(open.door, door)).expect("each door was opened");
                let input = &finished.input.record;
                parent.clear();
                parent.push_str(record.parent.as_deref().unwrap_or_default());
                StageOutput {
                    group: &self.shared.identity.group,
                    epoch: finished.epoch,
                    partition: input.partition,
                    offset: input.offset,
                    index,
                    count: outputs.len() as u32,
                }
                .append_to(&mut parent);
                let mut headers = Headers::default();
                headers.add(header::PARENT, parent.as_bytes());
                if let Some(traceparent) = &record.traceparent {
                    headers.add(header::TRACEPARENT, traceparent.as_bytes());
                }
                let record = record.under_id(doors[at].schema_id);
                self.producer.send(TransactionalRecord {
                    topic: handles[at],
                    partition: TransactionalRecord::BY_KEY,
                    key: record.key.as_deref(),
                    value: record.value.as_deref(),
                    timestamp: None,
                    headers,
                })?;
            }
        }
        let offsets =
            Vec::from_iter(commit.checkpoints.iter().map(|(partition, checkpoint)| (*partition, checkpoint.into())));
        self.producer.drain_with_offsets(consumer, &offsets)?;
        self.producer.commit()?;
        Ok(oversized)
    }

    fn send_letter(&self, input: &Input, failure: &Failure, attempts: u32) -> Result<(), SendError> {
        let Shared { identity, route, .. } = self.shared;
        let topic = &route.stage_topics.failed;
        let drop = FailedDrop { record: &input.record, version: input.selected.place.version, failure, attempts };
        let letter = identity.letter(&drop, &self.settings[topic], Utc::now());
        let mut headers = Headers::default();
        for (name, value) in &letter.headers {
            headers.add_raw(name.as_bytes(), value.as_deref());
        }
        self.producer.send(TransactionalRecord {
            topic: self.handles[topic],
            partition: 0,
            key: letter.key.as_deref(),
            value: letter.value.as_deref(),
            timestamp: None,
            headers,
        })
    }
}

fn open_producer(shared: &Shared, batch_bytes: usize) -> Result<TransactionalProducer, BusError> {
    let id = shared.route.stage_transactional_id(&shared.identity.group, &shared.identity.member);
    TransactionalProducer::open(shared.config(), &id, batch_bytes)
}

fn outputs_of(finished: &Finished<Input, Output>) -> &[Output] {
    match &*finished.outcome {
        Outcome::Done(outputs) => outputs,
        Outcome::SetAside { .. } => &[],
    }
}
