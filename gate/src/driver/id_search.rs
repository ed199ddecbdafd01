//! Asks an external registry for the ids that an offer lacks, on a thread of its own so that heartbeats go on.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use dropgate_config::Route;

use super::publishing::Offer;
use super::shared::spawn;

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// The search for the ids of one load of the folder.
pub(super) struct IdSearch {
    answer: Option<Receiver<Offer>>,
    due: Instant,
    pause: Duration,
}

impl IdSearch {
    pub fn new() -> Self {
        Self { answer: None, due: Instant::now(), pause: MIN_PAUSE }
    }

    /// Never blocks. It gives the offer with other ids, once the registry has some.
    pub fn poll(&mut self, offer: &Offer, route: &Route) -> Option<Offer> {
        let Some(answer) = &self.answer else {
            if offer.lacks_ids() && Instant::now() >= self.due {
                self.start(offer, route);
            }
            return None;
        };
        let found = match answer.try_recv() {
            Err(TryRecvError::Empty) => return None,
            received => received.ok(),
        };
        self.answer = None;
        self.due = Instant::now() + self.pause;
        self.pause = (2 * self.pause).min(MAX_PAUSE);
        found.filter(|found| found.fingerprint != offer.fingerprint)
    }

    fn start(&mut self, offer: &Offer, route: &Route) {
        let (sender, receiver) = mpsc::channel();
        let project = Arc::clone(&offer.project);
        let route = route.clone();
        // Any failure drops the sender, and the search starts again. The gate's health tells of a registry that is away.
        let _ = spawn("id search", move || {
            if let Ok(offer) = Offer::with_ids(&project, &route) {
                let _ = sender.send(offer);
            }
        });
        self.answer = Some(receiver);
    }
}
