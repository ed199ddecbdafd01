//! The listener in the sink for the replies to one asker's requests.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use dropgate_bus::{Record, RegistryError, Scan, ScanRange};
use dropgate_producer::waiters::Waiters;
use dropgate_producer::{Binding, Client, OpenError, PendingSend};
use dropgate_records::RecordView;
use dropgate_schemas::Contract;

use crate::any_question::{AnyQuestion, ReplySlot};
use crate::ending::Ending;
use crate::error::{MissingSchema, ReadError};
use crate::versions::Versions;

/// The longest that the listener's thread outlives its asker and questions, unless there is a fault.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_DEFERRED: usize = 200;
const MAX_DEFERRED_BYTES: usize = 64 << 20;

/// A handle on the thread that listens for replies.
#[doc(hidden)]
pub struct Replies(Arc<Waiters<ReplySlot>>);

impl Replies {
    /// Has its position in the sink when it returns, so it misses no reply to a later request.
    pub fn listen(client: &Client, generated: &Contract) -> Result<Self, OpenError> {
        let Binding { client, contract: reply } = &client.bind_reply(generated)?;
        // The route that was named for the request need not carry the reply.
        let unrouted = client.on_route(None);
        let route = client.route_of(reply).or_else(|_| unrouted.route_of(reply))?;
        let listener = Listener {
            scan: Scan::open(&client.project.config, &route.sink, ScanRange::New)?,
            versions: Versions::new(&client.project, route, reply.clone()),
            awaiting_registry: None,
            deferred: VecDeque::new(),
            retried_at: Instant::now(),
        };
        let waiters = Arc::default();
        let while_open = Arc::downgrade(&waiters);
        std::thread::spawn(move || listener.run(&while_open));
        Ok(Self(waiters))
    }

    /// The question for a request. Call this before the request is queued, or its reply could come first.
    pub fn expect(&self, request: &PendingSend) -> AnyQuestion {
        AnyQuestion::register(request.receipt(), &self.0)
    }
}

/// The loop that reads the sink, and hands each reply to its question.
struct Listener {
    scan: Scan,
    versions: Versions,
    /// A fetched record for which the registry has not answered.
    awaiting_registry: Option<Record>,
    /// Records whose schema is missing so far, oldest first. They do not hold up the replies behind them.
    deferred: VecDeque<Record>,
    retried_at: Instant,
}

impl Listener {
    fn run(mut self, while_open: &Weak<Waiters<ReplySlot>>) {
        while let Some(waiters) = while_open.upgrade() {
            if let Err(cause) = self.step(&waiters) {
                tracing::warn!(%cause, "cannot read the replies");
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
    }

    fn step(&mut self, waiters: &Waiters<ReplySlot>) -> Result<(), ReadError> {
        if self.retried_at.elapsed() >= RETRY_INTERVAL {
            self.deferred.retain(|record| deliver(&mut self.versions, record, waiters) != Ok(Handled::Done));
            self.retried_at = Instant::now();
        }
        if self.awaiting_registry.is_none() {
            self.awaiting_registry = self.scan.next(POLL_TIMEOUT)?;
        }
        let Some(record) = self.awaiting_registry.take() else { return Ok(()) };
        match deliver(&mut self.versions, &record, waiters) {
            Ok(Handled::Done) => {}
            Ok(Handled::Deferred(cause)) => {
                if self.deferred.is_empty() {
                    tracing::warn!(%cause, "a record that may be a reply cannot be read yet");
                }
                push_bounded(&mut self.deferred, record);
            }
            Err(cause) => {
                self.awaiting_registry = Some(record);
                return Err(cause.into());
            }
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Handled {
    Done,
    Deferred(MissingSchema),
}

/// Answers the question that `record` replies to, if there is one.
fn deliver(
    versions: &mut Versions,
    record: &impl RecordView,
    waiters: &Waiters<ReplySlot>,
) -> Result<Handled, RegistryError> {
    let mut slot = None;
    let reply = versions.select(record, |own, drop| {
        slot = own.request_id(drop).and_then(|id| waiters.take(&id.to_ascii_lowercase()));
    })?;
    if let Some(slot) = slot
        && let Some(reply) = reply
    {
        slot.fill(Ending::Answered(reply));
    }
    Ok(versions.missing_schema(record).map_or(Handled::Done, Handled::Deferred))
}

/// Adds a record, and drops the oldest ones that are past the limits.
fn push_bounded<R: RecordView>(deferred: &mut VecDeque<R>, record: R) {
    deferred.push_back(record);
    while deferred.len() > MAX_DEFERRED || deferred.iter().map(R::size).sum::<usize>() > MAX_DEFERRED_BYTES {
        deferred.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use dropgate_config::Config;
    use dropgate_devkit::reference::{ResearchReturn, ResearchStatus};
    use dropgate_records::OwnedRecord;

    use super::*;
    use crate::testing::{framed, project};

    const OWN_ID: &str = "0198a3f0-0000-7000-8000-000000000001";
    const OTHER_ID: &str = "0198a3f0-0000-7000-8000-000000000002";

    fn reply(request_id: &str, offset: i64) -> OwnedRecord {
        let body = ResearchReturn {
            request_id: request_id.parse().unwrap(),
            status: ResearchStatus::Blocked,
            findings: Vec::new(),
            unanswered: vec!["Why?".into()],
        };
        OwnedRecord { offset, value: Some(framed(&body)), ..OwnedRecord::default() }
    }

    #[test]
    fn a_question_gets_the_first_reply_that_names_it() {
        let project = project(Config::default());
        let contract = project.contracts.find("research_return").unwrap().clone();
        let mut versions = Versions::new(&project, &project.config.routes[0], contract);
        let waiters = Waiters::default();
        let slot = Arc::new(ReplySlot::default());
        waiters.insert(OWN_ID.into(), &slot);
        for record in [reply(OTHER_ID, 0), reply(OWN_ID, 1), reply(OWN_ID, 2)] {
            assert_eq!(deliver(&mut versions, &record, &waiters), Ok(Handled::Done));
        }
        slot.fill(Ending::Cancelled);
        assert!(matches!(slot.get(), Some(Ending::Answered(reply)) if reply.place.offset == 1));
    }

    #[test]
    fn the_oldest_deferred_records_give_way_by_count_and_by_bytes() {
        for (size, pushed, kept) in [(1, 205, 200), (30 << 20, 7, 2)] {
            let mut deferred = VecDeque::new();
            for offset in 0..pushed {
                push_bounded(&mut deferred, OwnedRecord { offset, value: Some(vec![0; size]), ..Default::default() });
            }
            assert_eq!(deferred.len(), kept);
            assert_eq!(deferred[0].offset, 5);
        }
    }
}
