//! Work that keeps the console's and the metrics' figures up to date. A gate that nobody watches spends nothing on it.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use dropgate_bus::now_millis;
use dropgate_operator::AdminError;
use parking_lot::Mutex;

use crate::threads::STACK_BYTES;

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// A page that opens waits this long for figures that are being read. After that it shows what there is.
const FIRST_FIGURES_TIMEOUT: Duration = Duration::from_millis(250);

/// A thread that does its job whenever it is asked to, and rests in between. It starts at the first request.
pub(crate) struct Worker {
    name: &'static str,
    /// The pause after a job is this many times as long as the job took.
    pause_factor: u32,
    requests: Mutex<Option<SyncSender<()>>>,
}

impl Worker {
    pub fn new(name: &'static str, pause_factor: u32) -> Self {
        Self { name, pause_factor, requests: Mutex::default() }
    }

    /// Only the first request's `job` is used. It returns false if it has failed.
    pub fn request(&self, job: impl FnMut() -> bool + Send + 'static) {
        let mut requests = self.requests.lock();
        if requests.is_none() {
            let (sender, receiver) = mpsc::sync_channel(1);
            let pause_factor = self.pause_factor;
            let thread = std::thread::Builder::new().name(self.name.into()).stack_size(STACK_BYTES);
            match thread.spawn(move || work_on_request(&receiver, pause_factor, job)) {
                Ok(_) => *requests = Some(sender),
                Err(error) => tracing::warn!(%error, thread = self.name, "cannot start a thread"),
            }
        }
        if let Some(requests) = &*requests {
            // A full channel means that the job has been requested already.
            let _ = requests.try_send(());
        }
    }
}

fn work_on_request(requests: &mpsc::Receiver<()>, pause_factor: u32, mut job: impl FnMut() -> bool) {
    // Under a flood the gate comes first. On Linux this is for this thread, and those that it starts.
    // If it fails, the figures are the same.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, 10);
    let mut last_took = Duration::ZERO;
    while requests.recv().is_ok() {
        let began = Instant::now();
        // A job that has failed has mostly waited for Kafka.
        let took = if job() { began.elapsed() } else { Duration::ZERO };
        // One slow job, such as the first, is no reason for a long pause.
        std::thread::sleep((pause_factor * took.min(last_took)).clamp(MIN_PAUSE, MAX_PAUSE));
        last_took = took;
    }
}

/// Asks for figures until they are ready, or for a moment.
pub(crate) fn await_figures<T>(get: impl Fn() -> T, is_ready: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let figures = get();
        if is_ready(&figures) || began.elapsed() > FIRST_FIGURES_TIMEOUT {
            return figures;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The last result of a job.
pub(crate) struct Latest<T> {
    /// It stays when a later attempt fails.
    pub value: Option<Arc<T>>,
    /// The time of the value, in milliseconds since 1970.
    pub at: i64,
    /// The cause, if the last attempt has failed.
    pub failure: Option<Arc<str>>,
}

impl<T> Latest<T> {
    /// Returns whether it is a success.
    pub fn set(&mut self, result: Result<T, AdminError>) -> bool {
        match result {
            Ok(value) => *self = Self { value: Some(value.into()), at: now_millis(), failure: None },
            Err(cause) => self.failure = Some(cause.to_string().into()),
        }
        self.failure.is_none()
    }
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self { value: None, at: 0, failure: None }
    }
}

impl<T> Clone for Latest<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), at: self.at, failure: self.failure.clone() }
    }
}
