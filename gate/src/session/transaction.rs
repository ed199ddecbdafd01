//! The open transaction: what goes into it, and when it is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::{BusError, Member, Outbox, Record, Refusal, SendError, now_millis};
use dropgate_schemas::{Code, Verdict, Violation};

use super::CLOSE_PATIENCE;
use super::decide::Decision;
use super::render::Renderer;
use crate::metrics::Tally;
use crate::supervisor::{Pulse, RouteState};
use crate::topics::Topology;

/// A transaction is committed as soon as staging is drained. Under a backlog it grows to this age, because each commit
/// stalls the producer for some 20 ms.
const MAX_AGE: Duration = Duration::from_millis(500);

/// After writing this much, the writer waits until the broker has taken all that came before it. So a slow sink stops
/// the fetching, and the producer holds at most twice this.
const WINDOW_BYTES: usize = 12 << 20;

/// A transaction with less than this is no sign of a backlog.
const BACKLOG_BYTES: usize = 256 << 10;

/// What librdkafka holds for each record beside its bytes, and about what the gate's headers take.
const RECORD_OVERHEAD: usize = 400;

/// The broker's clock is not ours.
const CLOCK_MARGIN_MILLIS: i64 = 60_000;

struct Open {
    began: Instant,
    records: usize,
    bytes: usize,
    /// The records and bytes at the start of the current window.
    window: (usize, usize),
    tally: Tally,
}

pub(super) struct Writer<'a> {
    state: &'a RouteState,
    pulse: &'a Pulse,
    topology: Arc<Topology>,
    outbox: Outbox,
    renderer: Renderer<'a>,
    open: Option<Open>,
    /// The time between the last two transactions.
    now_millis: i64,
}

impl<'a> Writer<'a> {
    pub fn open(state: &'a RouteState, pulse: &'a Pulse, topology: Arc<Topology>) -> Result<Self, BusError> {
        pulse.beat()?;
        let id = format!("{}.{}", state.route.group, state.shared.options.id);
        let mut outbox = Outbox::open(&state.shared.project.config, &id, topology.batch_bytes())?;
        let renderer = Renderer::new(state, &mut outbox)?;
        Ok(Self { state, pulse, topology, outbox, renderer, open: None, now_millis: now_millis() })
    }

    /// Call this between transactions.
    pub fn follow(&mut self, topology: &Arc<Topology>) -> Result<(), BusError> {
        self.now_millis = now_millis();
        let shape = |of: &Topology| {
            (of.batch_bytes(), [&of.sink, &of.dead, &of.verdicts].map(|topic| topic.layout.partitions()))
        };
        let before = std::mem::replace(&mut self.topology, topology.clone());
        // A producer's batch size is fixed, and it is slow to learn of new partitions.
        if shape(&before) == shape(topology) { Ok(()) } else { self.reopen() }
    }

    fn reopen(&mut self) -> Result<(), BusError> {
        self.close();
        *self = Self::open(self.state, self.pulse, self.topology.clone())?;
        Ok(())
    }

    /// Aborts what is open. The writer is of no more use.
    pub fn close(&mut self) {
        if self.open.take().is_some() {
            self.state.shared.metrics.aborted(&self.state.route.name);
            self.outbox.abort(CLOSE_PATIENCE);
        }
    }

    #[inline]
    pub fn records(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.records)
    }

    pub fn is_large(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.bytes >= BACKLOG_BYTES)
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.began.elapsed() >= MAX_AGE)
    }

    /// Whether the destination's settings give reason to doubt that it takes the record. Only the broker can tell.
    #[inline]
    pub fn may_be_refused(&self, record: &Record, decision: &Decision) -> bool {
        let size = record.size() + RECORD_OVERHEAD;
        if !decision.verdict.passed() {
            return size + Refusal::MAX_BYTES > self.topology.dead.settings.max_bytes;
        }
        let sink = &self.topology.sink.settings;
        let (ahead, (most_behind, most_ahead)) =
            (record.timestamp().saturating_sub(self.now_millis), sink.timestamp_bounds);
        size > sink.max_bytes
            || sink.compacted && record.key().is_none()
            || !(CLOCK_MARGIN_MILLIS - most_behind..=most_ahead - CLOCK_MARGIN_MILLIS).contains(&ahead)
    }

    #[inline]
    fn begin(&mut self) -> Result<&mut Open, BusError> {
        if self.open.is_none() {
            self.outbox.begin()?;
        }
        Ok(self.open.get_or_insert_with(|| Open {
            began: Instant::now(),
            records: 0,
            bytes: 0,
            window: (0, 0),
            tally: Tally::default(),
        }))
    }

    /// Adds a record and its verdict. To be sent `alone`, it must be the transaction's first.
    #[inline]
    pub fn write(&mut self, record: &Record, mut decision: Decision, alone: bool) -> Result<(), SendError> {
        if alone {
            self.write_alone(record, &mut decision)?;
        } else {
            self.send(record, &decision)?;
        }
        if let Some((outgoing, value)) = self.renderer.verdict(record, &decision, &self.topology) {
            self.outbox.send(dropgate_bus::Outgoing { value: Some(&value), ..outgoing })?;
        }
        let open = self.begin()?;
        open.records += 1;
        open.bytes += record.size() + RECORD_OVERHEAD * (1 + decision.verdict.violations.len());
        open.tally.add(decision.contract, decision.verdict);
        if open.bytes - open.window.1 >= WINDOW_BYTES {
            let (records_before, _) = std::mem::replace(&mut open.window, (open.records, open.bytes));
            let in_window = open.records - records_before;
            self.outbox.drain_to(in_window)?;
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, record: &Record, decision: &Decision) -> Result<(), SendError> {
        self.begin()?;
        self.outbox.send(self.renderer.forwarded(record, decision, &self.topology))
    }

    /// A refusal is then this record's own, and aborting it loses no other. What the sink refuses becomes a dead
    /// letter, and a letter that does not fit goes without the record.
    #[cold]
    fn write_alone(&mut self, record: &Record, decision: &mut Decision) -> Result<(), BusError> {
        loop {
            match self.send(record, decision).and_then(|()| self.outbox.drain_to(0)) {
                Ok(()) => return Ok(()),
                Err(SendError::Refused { cause, .. }) if decision.verdict.passed() => {
                    let message = format!("is valid, but the sink's broker refuses it: {cause}");
                    decision.verdict = Verdict::refused(vec![Violation::new(Code::Unforwardable, "", message)]);
                }
                Err(SendError::Refused { .. }) if !decision.truncated => decision.truncated = true,
                Err(error) => return Err(BusError(error.to_string())),
            }
            self.reopen()?;
        }
    }

    pub fn drain(&self) -> Result<(), SendError> {
        self.outbox.drain_to(0)
    }

    pub fn repeat_commit_marker(&self, member: &Member) -> Result<(), BusError> {
        self.outbox.commit_marker(member, &self.state.route.ledger)
    }

    /// Call [`Self::drain`] first.
    pub fn commit(&mut self, member: &Member, offsets: &[(i32, i64)]) -> Result<(), BusError> {
        self.begin()?;
        self.outbox.commit(member, offsets)?;
        if let Some(open) = self.open.take() {
            self.state.shared.metrics.committed(&self.state.route.name, &self.state.contracts, open.tally);
        }
        Ok(())
    }
}
