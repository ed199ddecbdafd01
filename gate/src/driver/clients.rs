//! A session's consumer and producer, and the calls that its worker makes on them.

use std::time::{Duration, Instant};

use dropgate_bus::{
    BusError, GroupConsumer, GroupEvent, Headers, Record, SendError, TopicHandle, TransactionalProducer,
    TransactionalRecord,
};
use dropgate_config::TopicRole;
use dropgate_records::{TopicIds, header};

use super::lane::Lane;
use super::offsets::{with_metadata, with_note};
use super::slot::Heartbeat;
use super::{history, repair};
use crate::core::{Event, KafkaCall, NotedOffset, OutputRecord, Position, TakeoverEvent, Topology, Worker};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// A gate with many routes closes a producer, with its threads, that has had no transaction for this long.
const IDLE_PRODUCER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Clients<'a> {
    lane: &'a Lane,
    heartbeat: Heartbeat<'a>,
    consumer: Option<GroupConsumer>,
    /// `None` too while the session is idle. Its next transaction then opens another.
    producer: Option<Producer>,
    producer_settings: ProducerSettings,
    /// `None` during a transaction.
    idle_since: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
struct ProducerSettings {
    batch_bytes: usize,
    with_keys_topic: bool,
}

struct Producer {
    client: TransactionalProducer,
    sink: TopicHandle,
    dead: TopicHandle,
    verdicts: TopicHandle,
    keys: Option<TopicHandle>,
}

impl<'a> Clients<'a> {
    pub fn new(lane: &'a Lane, heartbeat: Heartbeat<'a>) -> Self {
        Self {
            lane,
            heartbeat,
            consumer: None,
            producer: None,
            producer_settings: ProducerSettings::default(),
            idle_since: None,
        }
    }

    /// Makes the call, and gives its answer if it has one.
    pub fn perform(
        &mut self,
        call: KafkaCall,
        worker: &Worker<Record>,
        topology: &Topology,
    ) -> Result<Option<Event<Record>>, SendError> {
        let Self { lane, heartbeat, .. } = *self;
        let Lane { shared, route, .. } = lane;
        let mut answer = None;
        match call {
            KafkaCall::OpenProducer { batch_bytes, with_keys_topic } => {
                self.producer_settings = ProducerSettings { batch_bytes, with_keys_topic };
                self.open_producer()?;
            }
            KafkaCall::JoinGroup => {
                self.consumer = Some(GroupConsumer::join(&shared.config, route, &heartbeat.slot.member_id)?);
            }
            KafkaCall::PollGroup => answer = Some(self.poll_group()?),
            KafkaCall::RejoinGroup => self.consumer_mut().rejoin()?,
            KafkaCall::LeaveGroup => {
                if let Some(consumer) = &mut self.consumer {
                    consumer.leave();
                }
            }
            KafkaCall::CloseClients => {
                self.producer = None;
                if let Some(consumer) = self.consumer.take() {
                    consumer.close(CLOSE_TIMEOUT);
                }
            }

            KafkaCall::ReadPositions(partitions) => answer = Some(Event::Takeover(self.read_positions(&partitions)?)),
            KafkaCall::ReadHistory { partitions, with_observed } => {
                let histories = history::read(lane, heartbeat, &partitions, with_observed)?;
                answer = Some(Event::Takeover(TakeoverEvent::History(histories)));
            }
            KafkaCall::FindUnsettled => {
                let unsettled = repair::find_unsettled(lane, heartbeat, self.consumer())?;
                answer = Some(Event::Takeover(TakeoverEvent::Unsettled(unsettled)));
            }
            KafkaCall::WriteAbortMarkers(offset) => {
                repair::write_abort_markers(lane, topology, &self.transactional_id(), self.consumer(), &offset)?;
            }
            KafkaCall::FindCopies { partition, offset, copies_from } => {
                let offsets = repair::find_copies(lane, heartbeat, topology, partition, offset, copies_from)?;
                answer = Some(Event::Takeover(TakeoverEvent::Copies { partition, offsets }));
            }

            KafkaCall::Assign(offsets) => self.consumer_mut().start(&offsets)?,
            KafkaCall::Pause(partition) => self.consumer_mut().pause(partition)?,
            KafkaCall::Resume { partition, offset } => self.consumer_mut().resume(partition, offset)?,
            KafkaCall::Fetch { wait } => {
                if shared.pace.has_many_routes()
                    && self.idle_since.is_some_and(|since| since.elapsed() > IDLE_PRODUCER_TIMEOUT)
                {
                    self.producer = None;
                }
                answer = Some(self.fetch(wait));
            }

            KafkaCall::BeginTransaction => {
                if self.producer.is_none() {
                    self.open_producer()?;
                }
                self.idle_since = None;
                self.producer().client.begin()?;
            }
            KafkaCall::Send => {
                let producer = self.producer();
                worker.for_each_output(|record| producer.send(&record))?;
                answer = Some(Event::Sent);
            }
            KafkaCall::Flush { max_outstanding } => {
                self.producer().client.drain_to(max_outstanding)?;
                answer = Some(Event::Flushed);
            }
            KafkaCall::PrepareCommit { offsets, with_topic_ids } => {
                answer = Some(Event::Prepared { topic_ids: self.prepare_commit(&offsets, with_topic_ids)? });
            }
            KafkaCall::CommitTransaction => {
                self.producer().client.commit()?;
                self.idle_since = Some(Instant::now());
                answer = Some(Event::Committed);
            }
            KafkaCall::AbortTransaction => {
                self.count_abort();
                if let Some(producer) = &self.producer {
                    producer.client.abort(CLOSE_TIMEOUT);
                }
            }
            KafkaCall::CommitOffsets(offsets) => {
                self.consumer().commit(&with_metadata(&offsets))?;
                answer = Some(Event::Committed);
            }
        }
        Ok(answer)
    }

    fn count_abort(&mut self) {
        let Lane { shared, route, .. } = self.lane;
        shared.update_counts(|counts| counts.entry(route.name.clone()).or_default().aborted += 1);
        self.idle_since = Some(Instant::now());
    }

    fn consumer(&self) -> &GroupConsumer {
        self.consumer.as_ref().expect("a session joins the group first")
    }

    fn consumer_mut(&mut self) -> &mut GroupConsumer {
        self.consumer.as_mut().expect("a session joins the group first")
    }

    fn producer(&self) -> &Producer {
        self.producer.as_ref().expect("a session that writes opens its producer first")
    }

    fn transactional_id(&self) -> String {
        format!("{}.{}", self.lane.route.group, self.heartbeat.slot.member_id)
    }

    fn open_producer(&mut self) -> Result<(), BusError> {
        let ProducerSettings { batch_bytes, with_keys_topic } = self.producer_settings;
        let route = &self.lane.route;
        self.producer = None;
        let mut client = TransactionalProducer::open(&self.lane.shared.config, &self.transactional_id(), batch_bytes)?;
        self.producer = Some(Producer {
            sink: client.topic(&route.sink)?,
            dead: client.topic(&route.dead)?,
            verdicts: client.topic(&route.verdicts)?,
            keys: with_keys_topic.then(|| client.topic(&route.keys)).transpose()?,
            client,
        });
        self.idle_since = Some(Instant::now());
        Ok(())
    }

    fn poll_group(&mut self) -> Result<Event<Record>, BusError> {
        let consumer = self.consumer_mut();
        Ok(match consumer.next_event()? {
            Some(GroupEvent::Offered(partitions)) => Event::Assigned(partitions),
            Some(GroupEvent::Revoked) => Event::Revoked,
            None => Event::GroupUnchanged { error: consumer.take_error() },
        })
    }

    fn read_positions(&self, partitions: &[i32]) -> Result<TakeoverEvent, BusError> {
        let consumer = self.consumer();
        let offsets = match consumer.committed(partitions) {
            Ok(offsets) => offsets,
            Err(cause) => return Ok(TakeoverEvent::OffsetsUnreadable(cause)),
        };
        let mut positions = Vec::new();
        let mut watermarks = consumer.watermarks_together(partitions).into_iter().flatten();
        for (&partition, committed) in partitions.iter().zip(offsets) {
            self.heartbeat.beat()?;
            let committed = committed.map(|committed| with_note(partition, &committed));
            let stored = watermarks.next().map_or_else(|| consumer.watermarks(partition), Ok);
            let stored = stored.map(|(low, high)| low..high);
            positions.push(Position { partition, committed, stored });
        }
        Ok(TakeoverEvent::Positions {
            positions,
            questions: self.lane.open_questions(),
            staging_id: consumer.topic_id()?,
        })
    }

    fn fetch(&mut self, wait: Duration) -> Event<Record> {
        let consumer = self.consumer_mut();
        let items = consumer.fetch_batch(wait);
        let partitions = items.chunk_by(|a, b| a.partition() == b.partition()).map(|run| run[0].partition());
        let ends = partitions.filter_map(|partition| Some((partition, consumer.known_end(partition)?))).collect();
        Event::Fetched { items, ends }
    }

    fn prepare_commit(&self, offsets: &[NotedOffset], with_topic_ids: bool) -> Result<Option<TopicIds>, SendError> {
        let route = &self.lane.route;
        let producer = &self.producer().client;
        // The answer comes while the records are on their way.
        let request =
            with_topic_ids.then(|| producer.describe(&[&route.staging, &route.sink, &route.dead])).transpose()?;
        producer.drain_with_offsets(self.consumer(), &with_metadata(offsets))?;
        let Some(request) = request else { return Ok(None) };
        let ids = request.ids()?;
        Ok(Some(TopicIds { staging: ids[0], sink: ids[1], dead: ids[2], ledger: None }))
    }
}

/// A worker that the watchdog has replaced leaves its transaction open, and the next producer aborts it.
impl Drop for Clients<'_> {
    fn drop(&mut self) {
        if self.producer.is_some() && self.idle_since.is_none() {
            self.count_abort();
        }
    }
}

impl Producer {
    #[inline]
    fn send(&self, record: &OutputRecord<'_, Record>) -> Result<(), SendError> {
        let OutputRecord { partition, key, value, timestamp, .. } = *record;
        let topic = match record.topic {
            TopicRole::Sink => self.sink,
            TopicRole::Dead => self.dead,
            TopicRole::Verdicts => self.verdicts,
            TopicRole::Keys => self.keys.expect("a session that remembers keys opens their topic"),
            other => unreachable!("the gate does not write to the {other} topic"),
        };
        let mut headers = record.users_headers_of.map_or_else(Headers::default, Record::copy_users_headers);
        if let Some(origin) = record.origin {
            headers.add(header::ORIGIN, origin.as_bytes());
        }
        for header in record.headers {
            headers.add(header.name, &header.value);
        }
        self.client.send(TransactionalRecord { topic, partition, key, value, timestamp, headers })
    }
}
