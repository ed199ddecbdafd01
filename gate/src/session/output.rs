//! The producer of a session, and what each destination takes.

use std::time::{Duration, Instant};

use dropgate_bus::{
    BusError, Describing, GroupConsumer, OffsetAndMetadata, Record, SendError, TransactionalProducer,
    TransactionalRecord, now_millis,
};
use dropgate_records::RecordView;
use dropgate_records::{Refusal, TopicId, TopicIds};
use dropgate_schemas::{Code, Verdict, Violation};

use super::CLOSE_TIMEOUT;
use super::decide::Decision;
use super::render::Renderer;
use crate::edition::Edition;
use crate::lane::{Lane, Pulse};
use crate::topology::Outlets;

/// What librdkafka holds for each record beside its bytes, and about what the gate's headers take.
pub(super) const RECORD_OVERHEAD: usize = 400;

/// No topic is deleted, created again, filled and fetched from in this time.
const IDS_HOLD_FOR: Duration = Duration::from_millis(200);

/// The broker's clock is not ours.
const CLOCK_MARGIN_MILLIS: i64 = 60_000;

pub(super) struct Output<'a> {
    lane: &'a Lane,
    pulse: &'a Pulse,
    outlets: Outlets,
    pub outbox: TransactionalProducer,
    renderer: Renderer<'a>,
    is_open: bool,
    ids_checked: Option<Instant>,
    /// The time between the last two transactions.
    now_millis: i64,
}

impl<'a> Output<'a> {
    pub fn open(lane: &'a Lane, pulse: &'a Pulse, outlets: &Outlets) -> Result<Self, BusError> {
        pulse.beat()?;
        let id = pulse.transactional_id(&lane.route);
        let mut outbox = TransactionalProducer::open(&lane.shared.config, &id, outlets.batch_bytes())?;
        let renderer = Renderer::new(lane, &mut outbox)?;
        Ok(Self {
            lane,
            pulse,
            outlets: outlets.clone(),
            outbox,
            renderer,
            is_open: false,
            ids_checked: None,
            now_millis: now_millis(),
        })
    }

    /// Call this between transactions.
    pub fn follow(&mut self, outlets: &Outlets) -> Result<(), BusError> {
        self.now_millis = now_millis();
        if *outlets == self.outlets {
            return Ok(());
        }
        let shape = |of: &Outlets| {
            (of.batch_bytes(), [&of.sink, &of.dead, &of.verdicts].map(|topic| topic.layout.partitions()))
        };
        let before = std::mem::replace(&mut self.outlets, outlets.clone());
        // A producer's batch size is fixed, and it is slow to learn of new partitions.
        if shape(&before) == shape(outlets) { Ok(()) } else { self.reopen() }
    }

    fn reopen(&mut self) -> Result<(), BusError> {
        self.close();
        *self = Self::open(self.lane, self.pulse, &self.outlets)?;
        Ok(())
    }

    /// Aborts what is open. It is of no more use.
    pub fn close(&mut self) {
        if std::mem::take(&mut self.is_open) {
            self.lane.shared.counts().entry(self.lane.route.name.clone()).or_default().aborted += 1;
            self.outbox.abort(CLOSE_TIMEOUT);
        }
    }

    /// Whether the destination's settings give reason to doubt that it takes the record. Only the broker can tell.
    #[inline]
    pub fn may_be_refused(&self, record: &Record, decision: &Decision) -> bool {
        let size = record.size() + RECORD_OVERHEAD;
        if !decision.verdict.passed() {
            return size + Refusal::MAX_BYTES > self.outlets.dead.settings.max_bytes;
        }
        let sink = &self.outlets.sink.settings;
        let (ahead, (most_behind, most_ahead)) =
            (record.timestamp().saturating_sub(self.now_millis), sink.timestamp_bounds);
        size > sink.max_bytes
            || sink.compacted && record.key().is_none()
            || !(CLOCK_MARGIN_MILLIS - most_behind..=most_ahead - CLOCK_MARGIN_MILLIS).contains(&ahead)
    }

    #[inline]
    fn begin(&mut self) -> Result<(), BusError> {
        if !self.is_open {
            self.outbox.begin()?;
            self.is_open = true;
        }
        Ok(())
    }

    /// Sends a record and its verdict. To be sent `alone`, it must be the transaction's first.
    #[inline]
    pub fn write(
        &mut self,
        record: &Record,
        decision: &mut Decision,
        edition: &Edition,
        alone: bool,
    ) -> Result<(), SendError> {
        if alone {
            self.write_alone(record, decision, edition)?;
        } else {
            self.send(record, decision, edition)?;
        }
        if let Some((outgoing, value)) = self.renderer.verdict(record, decision, edition, &self.outlets) {
            self.outbox.send(TransactionalRecord { value: Some(&value), ..outgoing })?;
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, record: &Record, decision: &Decision, edition: &Edition) -> Result<(), SendError> {
        self.begin()?;
        self.outbox.send(self.renderer.forwarded(record, decision, edition, &self.outlets))
    }

    /// A refusal is then this record's own, and aborting it loses no other. What the sink refuses becomes a dead
    /// letter, and a letter that does not fit goes without the record.
    #[cold]
    fn write_alone(&mut self, record: &Record, decision: &mut Decision, edition: &Edition) -> Result<(), BusError> {
        loop {
            match self.send(record, decision, edition).and_then(|()| self.outbox.drain_to(0)) {
                Ok(()) => return Ok(()),
                Err(SendError::Refused { cause, .. }) if decision.verdict.passed() => {
                    let message = format!("is valid, but the sink's broker refuses it: {cause}");
                    decision.verdict = Verdict::refused(vec![Violation::new(Code::Unforwardable, "", message)]);
                }
                Err(SendError::Refused { .. }) if !decision.truncated => decision.truncated = true,
                Err(error) => return Err(BusError::failed("go on", error.to_string())),
            }
            self.reopen()?;
        }
    }

    /// Commits only if the topics are still those with these ids. A client takes a topic that was created again for the
    /// old one, and keeps its position in it.
    pub fn commit(
        &mut self,
        member: &GroupConsumer,
        offsets: &[(i32, OffsetAndMetadata)],
        ids: TopicIds,
    ) -> Result<(), SendError> {
        self.begin()?;
        let route = &self.lane.route;
        let topics = [route.staging.as_str(), &route.sink, &route.dead];
        // The answer comes while the records are on their way. The embedded broker has no ids.
        let is_due = self.lane.shared.config.backend.has_admin_api
            && self.ids_checked.is_none_or(|last| last.elapsed() > IDS_HOLD_FOR);
        let described = is_due.then(|| self.outbox.describe(&topics)).transpose()?;
        if is_due {
            self.ids_checked = Some(Instant::now());
        }
        self.outbox.drain_to(0)?;
        self.outbox.send_offsets(member, offsets)?;
        let found = described.map(Describing::ids).transpose()?.unwrap_or_default();
        for ((topic, expected), found) in topics.into_iter().zip([ids.staging, ids.sink, ids.dead]).zip(found) {
            if found.is_none() || TopicId::differ(expected, found) {
                return Err(BusError::failed("go on", format!("the topic {topic} was deleted")).into());
            }
        }
        self.outbox.commit()?;
        self.is_open = false;
        Ok(())
    }
}
