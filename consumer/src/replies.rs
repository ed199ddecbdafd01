//! Listens in the sink for the replies to one asker's requests.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use dropgate_bus::{Record, RegistryError, Scan, ScanRange};
use dropgate_producer::waiting::{Expected, Watched};
use dropgate_producer::{Client, OpenError, Outcome, PendingSend, Receipt};
use dropgate_records::RecordView;
use dropgate_schemas::Contract;

use crate::versions::Versions;
use crate::{Ending, ReadError, Selected};

const PAUSE: Duration = Duration::from_millis(100);
const MAX_DEFERRED: usize = 200;
const MAX_DEFERRED_BYTES: usize = 64 << 20;

/// `None` while the question is open.
type Answer = Watched<Option<Ending<Selected>>>;

pub struct Replies(Arc<Expected<Answer>>);

impl Replies {
    /// Has found its place in the sink when it returns, so it misses no reply to a later request.
    pub fn listen(client: &Client, reply: &Arc<Contract>) -> Result<Self, OpenError> {
        // The route that was named for the request need not carry the reply.
        let unrouted = client.on_route(None);
        let route = client.route_of(reply).or_else(|_| unrouted.route_of(reply))?;
        let scan = Scan::open(&client.project.config, &route.sink, ScanRange::New)?;
        let (versions, expected) = (Versions::new(&client.project, route, reply.clone()), Arc::default());
        let while_open = Arc::downgrade(&expected);
        let listener =
            Listener { scan, versions, unselected: None, deferred: VecDeque::new(), retried: Instant::now() };
        std::thread::spawn(move || listener.run(&while_open));
        Ok(Self(expected))
    }

    /// Call this before the request leaves.
    pub fn expect(&self, request: &PendingSend) -> AnyQuestion {
        let question = AnyQuestion { request: request.receipt(), answer: Arc::default(), _listener: self.0.clone() };
        if let Some(drop_id) = question.request.drop_id() {
            self.0.insert(drop_id.into(), &question.answer);
        }
        question
    }
}

/// Reads the sink, and hands each reply to its question.
struct Listener {
    scan: Scan,
    versions: Versions,
    /// Fetched, and waiting for the registry to answer.
    unselected: Option<Record>,
    /// Records whose schema is missing so far, oldest first. They do not hold up the replies behind them.
    deferred: VecDeque<Record>,
    retried: Instant,
}

impl Listener {
    fn run(mut self, while_open: &Weak<Expected<Answer>>) {
        while let Some(expected) = while_open.upgrade() {
            if let Err(cause) = self.step(&expected) {
                tracing::warn!(%cause, "cannot read the replies");
                std::thread::sleep(10 * PAUSE);
            }
        }
    }

    fn step(&mut self, expected: &Expected<Answer>) -> Result<(), ReadError> {
        if self.retried.elapsed() >= 10 * PAUSE {
            self.deferred.retain(|record| !matches!(deliver(&mut self.versions, record, expected), Ok(None)));
            self.retried = Instant::now();
        }
        if self.unselected.is_none() {
            self.unselected = self.scan.next(PAUSE)?;
        }
        let Some(record) = &self.unselected else { return Ok(()) };
        let awaited = deliver(&mut self.versions, record, expected)?;
        if let (Some(record), Some(cause)) = (self.unselected.take(), awaited) {
            self.defer(record, &cause);
        }
        Ok(())
    }

    fn defer(&mut self, record: Record, cause: &RegistryError) {
        if self.deferred.is_empty() {
            tracing::warn!(%cause, "a record that may be a reply cannot be read yet");
        }
        self.deferred.push_back(record);
        while self.deferred.len() > MAX_DEFERRED
            || self.deferred.iter().map(Record::size).sum::<usize>() > MAX_DEFERRED_BYTES
        {
            self.deferred.pop_front();
        }
    }
}

/// Answers the question that `record` replies to, if there is one. Gives the cause if its schema is missing.
fn deliver(
    versions: &mut Versions,
    record: &Record,
    expected: &Expected<Answer>,
) -> Result<Option<RegistryError>, RegistryError> {
    let mut answer = None;
    let reply = versions.select(record, |own, drop| {
        answer = own.request_id(drop).and_then(|id| expected.take(&id.to_ascii_lowercase()));
    })?;
    if let (Some(answer), Some(reply)) = (answer, reply) {
        answer.change(|ending| *ending = ending.take().or(Some(Ending::Answered(reply))));
    }
    Ok(versions.awaited_schema(record))
}

/// A request on its way, whose reply is left as a datum.
#[derive(Clone)]
pub struct AnyQuestion {
    request: Receipt,
    answer: Arc<Answer>,
    _listener: Arc<Expected<Answer>>,
}

impl AnyQuestion {
    pub fn request_id(&self) -> Option<&str> {
        self.request.drop_id()
    }

    /// Whether waiting longer is pointless. If not, `waker` is woken at the next news.
    pub fn has_ended(&self, waker: &Waker) -> bool {
        self.answer.poll(waker, |ending| ending.as_ref().map(drop)).is_some()
            || self.request.is_final(waker) && !matches!(self.request.outcome(), Outcome::Accepted { .. })
    }

    /// How it ends if the wait ends now.
    pub fn ending(&self) -> Ending<Selected> {
        match (self.answer.with(|ending| ending.clone()), self.request.outcome()) {
            (Some(ending), _) => ending,
            (None, Outcome::Refused { by, origin, violations }) => Ending::Refused { by, origin, violations },
            (None, request) => Ending::TimedOut { request },
        }
    }

    /// Ends every wait as cancelled, unless it is answered or refused. It does not call the request back.
    pub fn cancel(&self) {
        if !matches!(self.request.outcome(), Outcome::Refused { .. }) {
            self.answer.change(|ending| *ending = ending.take().or(Some(Ending::Cancelled)));
        }
    }
}
