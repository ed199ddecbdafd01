//! The thread that keeps a stage's time: its timeouts, its heartbeats, a driver that hangs, and its end.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use dropgate_bus::{Delivery, Detached, ProducerRecord, Sender, TopicSettings, now_millis};
use dropgate_records::stage::Heartbeat;

use super::member_id::MemberId;
use crate::stage::error::StageError;
use crate::stage::heartbeats::{erase_heartbeats, read_heartbeats};
use crate::stage::shared::{Shared, State};

pub(in crate::stage) const OUTAGE_NOTICE: &str =
    "nearly all drops fail, so the stage only probes, and sets none aside until one succeeds";

const TICK: Duration = Duration::from_millis(20);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// The least time between two heartbeats, for one that has news.
const NEWS_INTERVAL: Duration = Duration::from_secs(1);
/// The time that the driver has for its last commit, after the last handler.
const LAST_COMMIT_TIMEOUT: Duration = Duration::from_secs(7);
const LAST_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(1);
/// Longer than a transaction may last, and than any call that has a time limit.
const HANG_TIMEOUT: Duration = Duration::from_secs(30);
/// The age at which the heartbeat of another member is erased.
const GONE_AFTER: Duration = Duration::from_hours(1);

pub(super) fn run(shared: &Arc<Shared>, member: MemberId, start_driver: impl Fn(&mut State)) {
    let mut heartbeats = HeartbeatWriter::new(shared);
    let mut closing_since = None;
    let mut state = shared.state.lock();
    start_driver(&mut state);
    let result = loop {
        if let Some(result) = state.driver_result.take() {
            break result;
        }
        if state.engine.is_closing() && closing_since.get_or_insert_with(Instant::now).elapsed() > LAST_COMMIT_TIMEOUT {
            let cause = state.problem.clone().unwrap_or("Kafka does not answer".into());
            break if state.engine.has_outcomes() { Err(StageError::Uncommitted { cause }) } else { Ok(()) };
        }
        let now = shared.now();
        if now.saturating_sub(state.driver_seen_at) > HANG_TIMEOUT {
            state.engine.suspend();
            state.set_problem(
                &shared.identity.name,
                Some("a call to Kafka hangs; starting again with new clients".into()),
            );
            start_driver(&mut state);
        }
        state.engine.tick(now);
        state.wake_face_if_due(now);
        if heartbeats.update(&state) {
            parking_lot::MutexGuard::unlocked(&mut state, || heartbeats.send());
        }
        shared.driver_ended.wait_for(&mut state, TICK);
    };
    heartbeats.update(&state);
    drop(state);
    heartbeats.send_last();
    drop(member);

    let mut state = shared.state.lock();
    state.end = Some(result);
    state.has_ended = true;
    state.wake_face_if_due(shared.now());
}

struct HeartbeatWriter<'a> {
    shared: &'a Arc<Shared>,
    heartbeat: Heartbeat,
    sender: Option<Detached<Sender>>,
    sent_at: Option<Instant>,
    /// Whether more than the counts have changed since then.
    has_news: bool,
}

impl<'a> HeartbeatWriter<'a> {
    fn new(shared: &'a Arc<Shared>) -> Self {
        let identity = &shared.identity;
        let heartbeat = Heartbeat {
            v: Heartbeat::FORMAT,
            stage: identity.name.clone(),
            contract: identity.contract.clone(),
            group: identity.group.clone(),
            member: identity.member.clone(),
            concurrency: shared.options.settings.concurrency,
            ..Heartbeat::default()
        };
        // The driver reports a producer that cannot be created.
        let sender = Sender::open(shared.config(), TopicSettings::default().batch_bytes()).ok().map(Detached::new);
        Self { shared, heartbeat, sender, sent_at: None, has_news: false }
    }

    /// True if a heartbeat is due.
    fn update(&mut self, state: &State) -> bool {
        let heartbeat = &mut self.heartbeat;
        let engine = &state.engine;
        if engine.is_in_outage() && !heartbeat.in_outage {
            tracing::warn!(stage = heartbeat.stage, "{OUTAGE_NOTICE}");
        }
        self.has_news |= engine.is_in_outage() != heartbeat.in_outage || state.problem != heartbeat.problem;
        heartbeat.in_outage = engine.is_in_outage();
        heartbeat.problem.clone_from(&state.problem);
        heartbeat.counts = engine.counts();
        if heartbeat.outputs != state.output_topics {
            heartbeat.outputs = state.output_topics.clone();
            self.has_news = true;
        }
        let was_new = heartbeat.partitions.is_empty();
        for (partition, checkpoint) in engine.checkpoints() {
            if std::mem::replace(&mut heartbeat.sink_id, checkpoint.sink_id) != checkpoint.sink_id {
                heartbeat.partitions.clear();
            }
            self.has_news |= heartbeat.partitions.insert(partition);
        }
        let requeued = engine.checkpoints().filter_map(|(_, checkpoint)| checkpoint.requeued.as_ref());
        heartbeat.requeued = requeued.map(|requeued| requeued.log.first_unfinished()).min().or(heartbeat.requeued);
        if was_new && !heartbeat.partitions.is_empty() {
            erase_gone_members(self.shared.clone());
        }
        // Until then, it would replace the heartbeat by which lost offsets are noticed.
        let has_begun = engine.is_assigned() || self.sent_at.is_some() || !heartbeat.partitions.is_empty();
        let interval = if self.has_news { NEWS_INTERVAL } else { HEARTBEAT_INTERVAL };
        has_begun && self.sent_at.is_none_or(|sent_at| sent_at.elapsed() >= interval)
    }

    /// The receiver gets the delivery report.
    fn send(&mut self) -> mpsc::Receiver<Delivery> {
        self.sent_at = Some(Instant::now());
        self.has_news = false;
        let (report, reports) = mpsc::channel();
        let (key, value) = (self.heartbeat.key(), self.heartbeat.to_value());
        let topic = &self.shared.route.stage_topics.stages;
        let record =
            ProducerRecord { topic, key: Some(key.as_bytes()), value: Some(&value), ..ProducerRecord::default() };
        if let Some(sender) = &self.sender {
            // A heartbeat that is lost is replaced by the next, and mostly nobody waits for its report.
            sender.try_send(&record, move |delivery| _ = report.send(delivery));
        }
        reports
    }

    fn send_last(&mut self) {
        if self.sent_at.is_some() || !self.heartbeat.partitions.is_empty() {
            self.heartbeat.stopped = true;
            // Without it, the member counts as gone a little later.
            let _ = self.send().recv_timeout(LAST_HEARTBEAT_TIMEOUT);
        }
    }
}

/// Members whose ids do not come again would otherwise fill the topic.
fn erase_gone_members(shared: Arc<Shared>) {
    std::thread::spawn(move || {
        let erased = read_heartbeats(shared.config(), &shared.route).and_then(|all| {
            let gone = all.iter().filter(|stored| {
                stored.heartbeat.group == shared.identity.group
                    && stored.heartbeat.member != shared.identity.member
                    && stored.at < now_millis() - GONE_AFTER.as_millis() as i64
            });
            erase_heartbeats(shared.config(), &shared.route, gone)
        });
        if let Err(cause) = erased {
            tracing::debug!(%cause, "the heartbeats of earlier members stay");
        }
    });
}
