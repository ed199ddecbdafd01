//! The threads that keep the counts of the routes' dead letters up to date. A gate that nobody watches spends nothing on them.

use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::threads::STACK_BYTES;

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// A thread that counts whenever it is asked to, and rests in between. It starts at the first request.
pub(crate) struct Counter {
    /// The pause after a count is this many times as long as the count took.
    pause_factor: u32,
    requests: Mutex<Option<SyncSender<()>>>,
}

impl Counter {
    pub fn new(pause_factor: u32) -> Self {
        Self { pause_factor, requests: Mutex::default() }
    }

    /// Only the first request's `count` is used.
    pub fn request(&self, count: impl Fn() + Send + 'static) {
        let mut requests = self.requests.lock();
        if requests.is_none() {
            let (sender, receiver) = mpsc::sync_channel(1);
            let pause_factor = self.pause_factor;
            let thread = std::thread::Builder::new().name("letter-counter".into()).stack_size(STACK_BYTES);
            match thread.spawn(move || count_on_request(&receiver, pause_factor, count)) {
                Ok(_) => *requests = Some(sender),
                Err(error) => tracing::warn!(%error, "cannot count the dead letters"),
            }
        }
        if let Some(requests) = &*requests {
            // A full channel means that a count has been requested already.
            let _ = requests.try_send(());
        }
    }
}

fn count_on_request(requests: &mpsc::Receiver<()>, pause_factor: u32, count: impl Fn()) {
    // Under a flood of refusals the gate comes first. On Linux this is for this thread, and those that it starts.
    // If it fails, the counts are the same.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, 10);
    while requests.recv().is_ok() {
        let began = Instant::now();
        count();
        std::thread::sleep((pause_factor * began.elapsed()).clamp(MIN_PAUSE, MAX_PAUSE));
    }
}
